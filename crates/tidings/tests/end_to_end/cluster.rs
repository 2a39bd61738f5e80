//! Several nodes on one MongoDB database are one Tidings.

use std::collections::HashSet;
use std::fs;
use std::io::Read;
use std::time::Duration;

use futures_util::future::join_all;
use reqwest::{Method, Url};
use rustix::process::Signal;
use serde_json::{Value, json};
use tidings_client::Client;
use tidings_core::job::SLICE;

use crate::calls::{LONG_WAIT, counts, list, pulled_ids, text};
use crate::database::Database;
use crate::first_start::{KEY_FILE, LOG_FILE, refusal, serve};
use crate::rabbitmq_peer::{Peer, got, shared_url, source};
use crate::server::{Process, Server, answer, tidings};
use crate::services::{Private, unique};
use crate::webhook_mock::{Endpoint, closed_port, http};

pub fn nodes<const COUNT: usize>(toml: &str) -> (Database, [Server; COUNT]) {
    let database = Database::new();
    let nodes = [(); COUNT].map(|()| Server::on_store(&database.url, toml));
    (database, nodes)
}

/// A call whose [`LONG_WAIT`] runs out looks once more, which would hide that nobody woke it.
async fn woken<T>(call: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(20), call).await.expect("it was not woken")
}

/// Lets a call that was just made reach its wait.
async fn let_it_wait(node: &Server) {
    assert!(node.pull("idle", json!({"wait": "200ms"})).await.is_empty());
}

#[tokio::test]
#[ignore = "needs MongoDB: run scripts/test-services"]
async fn a_send_on_one_node_ends_a_long_poll_on_another_and_a_third_takes_the_ack() {
    let (_database, [sending, pulling, settling]) = nodes("");
    let (pulled, ()) = tokio::join!(woken(pulling.take("jobs")), async {
        let_it_wait(&pulling).await;
        sending.send(json!({"id": "a", "to": "queue:jobs"})).await;
    });
    assert_eq!(pulled_ids(&pulled), ["a"]);

    let (message, ()) = tokio::join!(woken(sending.ended("a")), async {
        let_it_wait(&sending).await;
        settling.ack("jobs", &pulled).await;
    });
    assert_eq!(message["deliveries"][0]["status"], "delivered");
}

#[tokio::test]
#[ignore = "needs MongoDB: run scripts/test-services"]
async fn a_stream_shows_what_happens_on_another_node() {
    let (_database, [changing, streaming]) = nodes("");
    let mut events = streaming.stream("alice").await;
    events.expect("snapshot").await;
    for (total, to) in [(1, "inbox:alice"), (2, "broadcast")] {
        changing.send(json!({"id": to, "to": to})).await;
        let event = events.expect("item").await;
        assert_eq!(event["item"]["id"], to);
        assert_eq!(event["counts"], counts(total, total, total));
    }
    changing.delete("/v1/inboxes/alice/items/broadcast").await.ok();
    assert_eq!(events.expect("removed").await["counts"], counts(1, 1, 1));
}

#[tokio::test]
#[ignore = "needs MongoDB: run scripts/test-services"]
async fn a_token_from_one_node_opens_its_inbox_on_another_and_in_no_other_cluster() {
    let ((_database, [signing, other]), (_elsewhere, [stranger])) = (nodes(""), nodes(""));
    let made = signing.post("/v1/inboxes/alice/token", json!({})).await.ok();
    for (node, status) in [(other, 200), (stranger, 401)] {
        let call = node.request_without_key(Method::GET, "/v1/inboxes/alice/counts");
        assert_eq!(answer(call.bearer_auth(text(&made["token"]))).await.status, status);
    }
}

#[tokio::test]
#[ignore = "needs MongoDB: run scripts/test-services"]
async fn nodes_that_start_together_without_a_key_make_the_same_one() {
    let database = Database::new();
    let start = || {
        let folder = tempfile::tempdir().unwrap();
        let node = Process::start(serve(folder.path()).args(["--store", &database.url]));
        (node, fs::read_to_string(folder.path().join(KEY_FILE)).unwrap(), folder)
    };
    let started = std::thread::scope(|scope| {
        [(); 3].map(|()| scope.spawn(start)).map(|thread| thread.join().unwrap())
    });
    let (_, first_key, _) = &started[0];
    for (node, key, _) in &started {
        assert_eq!(key, first_key);
        Client::new(&node.url, first_key.trim()).unwrap().destinations().await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs MongoDB: run scripts/test-services"]
async fn a_delayed_message_comes_due_though_the_node_that_took_it_is_dead() {
    let (_database, [mut taking, survivor]) = nodes("");
    taking.send(json!({"id": "later", "to": ["queue:jobs", "inbox:alice"], "delay": "2s"})).await;
    taking.process.end(Signal::KILL);
    survivor.ack("jobs", &survivor.take("jobs").await).await;
    survivor.ended("later").await;
    assert_eq!(survivor.inbox("alice", "").await, ["later"]);
}

#[tokio::test]
#[ignore = "needs MongoDB: run scripts/test-services"]
async fn another_node_finishes_the_replay_of_one_that_was_killed() {
    const SLICES: usize = 10;
    let (database, [mut taking]) = nodes("");
    for _ in 0..SLICES {
        taking.send_all(vec![json!({"to": "queue:jobs"}); SLICE]).await;
        let pulled = taking.pull("jobs", json!({"max": SLICE})).await;
        let reject = pulled.iter().map(|one| json!({"token": one["token"], "error": "no"}));
        taking.settle("jobs", json!({"reject": Vec::from_iter(reject)})).await;
    }
    let replay = taking.request(Method::POST, "/v1/deliveries/replay");
    tokio::spawn(replay.json(&json!({"to": "queue:jobs"})).send());
    let first = taking.pull("jobs", json!({"max": 1, "wait": LONG_WAIT, "lease": "1h"})).await;
    taking.process.end(Signal::KILL);
    let left = database.run("print(db.deliveries.count_documents({'status': 'dead'}))");
    assert_ne!(left, "0", "the replay was over before the kill");

    let survivor = Server::on_store(&database.url, "");
    let mut replayed: HashSet<_> = pulled_ids(&first).into_iter().collect();
    while replayed.len() < SLICES * SLICE {
        let options = json!({"max": 1_000, "wait": LONG_WAIT, "lease": "1h"});
        let pulled = survivor.pull("jobs", options).await;
        assert!(!pulled.is_empty(), "the replay stopped after {}", replayed.len());
        assert!(pulled_ids(&pulled).into_iter().all(|id| replayed.insert(id)));
    }
    assert_eq!(survivor.logged("status=dead").await, [""; 0]);
}

#[tokio::test]
#[ignore = "needs MongoDB: run scripts/test-services"]
async fn two_nodes_with_one_webhook_post_each_message_once() {
    let endpoint = Endpoint::start(|_, _| http("200 OK", ""));
    let url = format!("http://{}/", endpoint.address);
    let (_database, nodes) =
        nodes::<2>(&format!("[destinations.hook]\nkind = 'webhook'\nurl = '{url}'"));
    let ids = Vec::from_iter((0..200).map(|number| format!("{number:03}")));
    let sending = nodes.iter().zip(ids.chunks(100)).map(async |(node, ids)| {
        for id in ids {
            node.send(json!({"id": id, "to": "hook"})).await;
        }
    });
    join_all(sending).await;
    for id in &ids {
        let message = nodes[0].ended(id).await;
        let [delivery] = list(&message["deliveries"]) else { panic!("{message}") };
        assert_eq!([&delivery["status"], &delivery["attempts"]], [&json!("delivered"), &json!(1)]);
    }
    let requests = endpoint.requests(ids.len()).await;
    let mut posted = Vec::from_iter(requests.iter().map(|one| one.headers["webhook-id"].clone()));
    posted.sort();
    assert_eq!(posted, ids);
}

#[tokio::test]
#[ignore = "needs MongoDB and RabbitMQ: run scripts/test-services"]
async fn two_nodes_on_one_rabbitmq_queue_store_each_id_once() {
    let (peer, queue) = (Peer::connect(&shared_url()).await, unique("in"));
    peer.declare_queue(&queue, &[]).await;
    let (_database, mut nodes) = nodes::<2>(&source(&shared_url(), &queue, "format = 'data'"));
    let ids = Vec::from_iter((0..200).map(|number| format!("{number:03}")));
    // The broker deals in turn, so each node gets a copy.
    for id in ids.iter().flat_map(|id| [id, id]) {
        peer.publish(&queue, Some(id), b"1").await;
    }
    let mut stored = got(&nodes[0], ids.len()).await;
    stored.sort();
    assert_eq!(stored, Vec::from_iter(ids.iter().map(|id| format!("in:{id}"))));
    assert!(nodes[0].process.end(Signal::TERM).success());
    assert_eq!(nodes[1].pull("got", json!({"wait": "500ms"})).await, [] as [Value; 0]);
    assert_eq!(nodes[1].logged("limit=1000").await.len(), ids.len());
    peer.delete_queue(&queue).await;
}

#[test]
#[ignore = "needs MongoDB: run scripts/test-services"]
fn a_standalone_server_is_refused_with_the_commands_that_make_it_a_replica_set() {
    let (mongodb, folder) = (Private::start(&["mongodb-standalone"]), tempfile::tempdir().unwrap());
    let url = mongodb.setting("TIDINGS_TEST_MONGODB");
    let reason = refusal(serve(folder.path()).args(["--store", &url]));
    for words in ["standalone", "--replSet", "rs.initiate()"] {
        assert!(reason.contains(words), "{words:?} is not in {reason}");
    }
}

#[tokio::test]
#[ignore = "needs MongoDB: run scripts/test-services"]
async fn a_store_that_cannot_be_opened_is_explained_without_its_password() {
    let (database, folder, port) = (Database::new(), tempfile::tempdir().unwrap(), closed_port());
    let right = Url::parse(&database.url).unwrap();
    let closed = port.local_addr().unwrap().to_string();
    let on_closed = |password| format!("mongodb://tidings:{password}@{closed}/");
    for (url, words) in [
        (database.url.replace(right.password().unwrap(), "opensesame"), "Authentication"),
        (on_closed("opensesame") + "?serverSelectionTimeoutMS=200", &closed),
        (on_closed("opensesame") + "?colour=red", "URL"),
        (on_closed("sesame/sesame"), "percent-encoded"),
        (on_closed("sesame@sesame"), "percent-encoded"),
        (on_closed("sesame?sesame"), "percent-encoded"),
        (on_closed("sesame:sesame%"), "percent-encoded"),
        (on_closed("opensesame").replace("mongodb:", "mongo:"), "mongodb://"),
        (on_closed("opensesame").replace("://", ":/"), "mongodb://"),
    ] {
        let reason = refusal(serve(folder.path()).args(["--log", "debug", "--store", &url]));
        assert!(reason.contains(words) && !reason.contains("sesame"), "{url}: {reason}");
        for line in [["check"].as_slice(), &["serve", "--help"]] {
            let output = tidings(folder.path()).env("TIDINGS_STORE", &url).args(line).output();
            let output = output.unwrap();
            let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
            assert!(!printed.contains("sesame"), "{url}: {printed}");
        }
    }
}

#[test]
#[ignore = "needs MongoDB: run scripts/test-services"]
fn a_running_node_prints_no_password() {
    let (database, folder) = (Database::new(), tempfile::tempdir().unwrap());
    let mut node =
        Process::start(serve(folder.path()).args(["--log", "debug", "--store", &database.url]));
    node.end(Signal::TERM);
    let mut printed = fs::read_to_string(folder.path().join(LOG_FILE)).unwrap();
    node.output.read_to_string(&mut printed).unwrap();
    let url = Url::parse(&database.url).unwrap();
    assert!(!printed.contains(&format!(":{}@", url.password().unwrap())), "{printed}");
}
