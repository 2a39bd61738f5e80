//! The Rust client's worker, against a server and against the embedded engine.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};
use tidings_client::embedded::{Options, OrderBy, Policies, Policy};
use tidings_client::{Backend, Client, Embedded, Error, Failed, Message, Sender, Span, Worker};
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::server::Server;

pub const QUICK_RETRIES: &str = r#"queues.q.retry = ["10ms", "10ms", "10ms"]"#;

struct Working {
    stop: CancellationToken,
    task: JoinHandle<Result<(), Error>>,
}

fn start(worker: Worker<impl Backend>) -> Working {
    let stop = CancellationToken::new();
    Working { task: tokio::spawn(worker.run_until(stop.clone().cancelled_owned())), stop }
}

impl Working {
    async fn stop(self) {
        self.stop.cancel();
        in_time(self.task).await.unwrap().unwrap();
    }
}

pub async fn in_time<T>(event: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(30), event).await.expect("it never happened")
}

async fn next<T>(events: &mut mpsc::UnboundedReceiver<T>) -> T {
    in_time(events.recv()).await.unwrap()
}

pub async fn outcome(server: &Server, id: &str) -> (String, u64) {
    let delivery = server.ended(id).await["deliveries"][0].take();
    (delivery["status"].as_str().unwrap().to_owned(), delivery["attempts"].as_u64().unwrap())
}

pub fn plain(id: impl ToString) -> Value {
    json!({"to": "queue:q", "id": id.to_string()})
}

/// The queue must be one lane, with quick retries.
async fn three_one_two_with_one_failing_twice(backend: impl Backend) {
    let sender = Sender::new(backend.clone());
    for timestamp in [0, 3, 1, 2] {
        let message = json!({"to": "queue:q", "text": "hi", "timestamp": 10 + timestamp});
        sender.send(serde_json::from_str(&message.to_string()).unwrap()).await.unwrap();
    }
    let (report, mut calls) = mpsc::unbounded_channel();
    let working = start(Worker::new(backend, "q").handle("text", 8, move |delivery| {
        let call = (delivery.message.timestamp - 10, delivery.attempt);
        report.send(call).unwrap();
        async move { if matches!(call, (1, 1 | 2)) { Err("not yet".into()) } else { Ok(()) } }
    }));
    for expected in [(0, 1), (1, 1), (1, 2), (1, 3), (2, 1), (3, 1)] {
        assert_eq!(next(&mut calls).await, expected);
    }
    working.stop().await;
    assert_eq!(calls.recv().await, None);
}

#[tokio::test]
async fn a_lane_keeps_its_order_through_failures_on_a_server() {
    let server = Server::with_config(&format!("{QUICK_RETRIES}\nqueues.q.order_by = \"queue\""));
    three_one_two_with_one_failing_twice(server.client.clone()).await;
}

#[tokio::test]
async fn a_lane_keeps_its_order_through_failures_when_embedded() {
    let folder = tempfile::tempdir().unwrap();
    let policy = Policy { retry: vec![Span(10); 3], order_by: OrderBy::Queue, ..Policy::default() };
    let policies = Policies::new(BTreeMap::from([("q".into(), policy)]));
    let embedded =
        Embedded::open_with(&folder, Options { policies, ..Options::default() }).unwrap();
    three_one_two_with_one_failing_twice(embedded.clone()).await;
    let kept = embedded.send(Message::to("queue:q")).await.unwrap();
    embedded.stop().await;

    let embedded = Embedded::open(&folder).unwrap();
    let pulled = embedded.pull("q", &Default::default()).await.unwrap();
    assert_eq!(Vec::from_iter(pulled.iter().map(|one| &*one.message.id)), [&*kept.id]);
    embedded.stop().await;
}

#[tokio::test]
async fn failures_and_panics_are_tried_four_times_and_a_reject_once() {
    let server = Server::with_config(QUICK_RETRIES);
    let in_lane = |id| json!({"to": "queue:q", "id": id, "order_key": "k"});
    server.send_all(["fails", "panics", "rejects", "works"].map(in_lane)).await;
    let working = start(Worker::new(server.client.clone(), "q").handle_all(4, async |delivery| {
        match delivery.message.id.as_str() {
            "fails" => Err(std::io::Error::other("disk full").into()),
            "panics" => panic!("attempt {}", delivery.attempt),
            "rejects" => Err(Failed::reject("nonsense")),
            _ => Ok(()),
        }
    }));
    for (id, attempts, error) in [
        ("fails", 4, "disk full"),
        ("panics", 4, "the handler panicked: attempt 4"),
        ("rejects", 1, "nonsense"),
    ] {
        assert_eq!(outcome(&server, id).await, ("dead".into(), attempts));
        assert_eq!(server.delivery(id).await["last_error"], error);
    }
    assert_eq!(outcome(&server, "works").await, ("delivered".into(), 1));
    working.stop().await;
}

#[tokio::test]
async fn hanging_image_handlers_hold_up_no_text_and_hoard_no_images() {
    let server = Server::start();
    let typed = |kind, id| json!({"to": "queue:q", "type": kind, "id": format!("{kind}-{id}")});
    server.send_all((0..200).map(|id| typed("image", id))).await;
    let (report, mut hanging) = mpsc::unbounded_channel();
    let worker = Worker::new(server.client.clone(), "q")
        .handle("text", 2, async |_| Ok(()))
        .handle("image", 2, move |delivery| {
            // The first few are quick, so that the worker pulls ahead.
            let hangs = delivery.message.id.len() > "image-9".len();
            let report = report.clone();
            async move {
                if hangs {
                    report.send(()).unwrap();
                    std::future::pending::<()>().await;
                }
                Ok(())
            }
        });
    let working = start(worker);
    next(&mut hanging).await;
    next(&mut hanging).await;

    server.send_all((0..200).map(|id| typed("text", id))).await;
    for id in 0..200 {
        assert_eq!(outcome(&server, &format!("text-{id}")).await, ("delivered".into(), 1));
    }
    let mut left = 188;
    while left > 0 {
        let pulled = server.take("q").await;
        assert!(pulled.iter().all(|one| one["attempt"] == 1));
        left -= pulled.len();
    }
    assert!(hanging.is_empty());
    working.task.abort();
}

#[tokio::test]
async fn leases_are_renewed_and_a_stop_finishes_only_what_has_started() {
    let server = Server::start();
    let in_lane = |id| json!({"to": "queue:q", "id": id, "order_key": "k"});
    server.send_all(["slow", "behind"].map(in_lane)).await;
    let (gate, (report, mut started)) = (Arc::new(Semaphore::new(0)), mpsc::unbounded_channel());
    let worker = Worker::new(server.client.clone(), "q").lease(Span::seconds(2));
    let handlers_gate = gate.clone();
    let working = start(worker.handle_all(2, move |delivery| {
        report.send(delivery.message.id).unwrap();
        let gate = handlers_gate.clone();
        async move { Ok(gate.acquire().await.map(drop)?) }
    }));
    assert_eq!(next(&mut started).await, "slow");
    working.stop.cancel();
    // Longer than the lease and the first retry's wait together.
    assert_eq!(server.pull("q", json!({"wait": "4s"})).await, [] as [Value; 0]);

    gate.add_permits(1);
    working.stop().await;
    assert_eq!(server.delivery("slow").await["status"], "delivered");
    let behind = server.pull("q", json!({})).await;
    assert_eq!((&behind[0]["message"]["id"], &behind[0]["attempt"]), (&json!("behind"), &json!(1)));
}

#[tokio::test]
async fn every_message_is_handled_though_the_server_is_killed() {
    let mut server = Server::with_config(QUICK_RETRIES);
    server.send_all((0..300).map(plain)).await;
    let (gate, (report, mut started)) = (Arc::new(Semaphore::new(100)), mpsc::unbounded_channel());
    let seen = Arc::new(Mutex::new(HashSet::new()));
    let (handlers_gate, handlers_seen) = (gate.clone(), seen.clone());
    let worker = Worker::new(server.client.clone(), "q").lease(Span::seconds(2));
    let working = start(worker.handle_all(4, move |delivery| {
        report.send(()).unwrap();
        handlers_seen.lock().unwrap().insert(delivery.message.id);
        let gate = handlers_gate.clone();
        async move { Ok(gate.acquire().await.map(|permit| permit.forget())?) }
    }));
    for _ in 0..101 {
        next(&mut started).await;
    }
    server.process.end(Signal::KILL);
    gate.add_permits(10_000);
    // The outage, in which the answers have nowhere to go.
    tokio::time::sleep(Duration::from_millis(300)).await;
    server.start_on_same_port();

    for id in 0..300 {
        assert_eq!(outcome(&server, &id.to_string()).await.0, "delivered");
    }
    assert_eq!(seen.lock().unwrap().len(), 300);
    working.stop().await;
}

#[tokio::test]
async fn a_worker_that_could_never_work_says_so() {
    let server = Server::start();
    let run = |worker: Worker<Client>| in_time(worker.run_until(std::future::pending::<()>()));
    let texts = |client| Worker::new(client, "q").handle("text", 1, async |_| Ok(()));

    let stranger = Client::new(&server.process.url, "wrong").unwrap();
    let refused = run(texts(stranger)).await;
    assert!(matches!(&refused, Err(Error::Refused(problem)) if problem.status == 401));
    for worker in [
        Worker::new(server.client.clone(), "q"),
        texts(server.client.clone()).handle("text", 1, async |_| Ok(())),
        texts(server.client.clone()).handle("image", 0, async |_| Ok(())),
        texts(server.client.clone()).handle_all(1, async |_| Ok(())),
    ] {
        assert!(matches!(run(worker).await, Err(Error::Setup(_))));
    }
}
