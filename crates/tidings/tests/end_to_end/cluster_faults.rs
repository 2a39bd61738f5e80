//! The primary and the nodes die or freeze, and the cluster keeps every promise that it made.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};
use tidings_client::{Client, Error};
use tokio::sync::watch;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::{sleep, timeout};

use crate::calls::{list, pulled_ids};
use crate::database::{pymongo, with_database};
use crate::load::{LEASE, PATIENCE, Sender, Workers, assert_promises_kept, config};
use crate::server::{Answer, Server, answer};
use crate::services::Private;

const SEED: u64 = 6;
const NODES: usize = 3;
const SENDERS: usize = 6;
const WORKERS: usize = 4;
/// How soon after a fault sends are promised to succeed again.
const RECOVERY_MAX: Duration = Duration::from_secs(15);
/// A caller then tries another node.
const ANSWER_WAIT: Duration = Duration::from_secs(2);
/// Between a caller's calls, which bounds the load.
const PACE: Duration = Duration::from_millis(50);
/// Past every lease, and past the silence after which a node counts as dead.
const FREEZE: Duration = Duration::from_secs(6);

fn store_on(mongodb: &Private) -> String {
    with_database(&mongodb.setting("TIDINGS_TEST_MONGODB"), "tidings")
}

/// `None` if the node is gone, silent, or cannot store now. No other failure is allowed.
async fn answered<T>(call: impl Future<Output = Result<T, Error>>) -> Option<T> {
    match timeout(ANSWER_WAIT, call).await.ok()? {
        Ok(value) => Some(value),
        Err(Error::Unreachable(_)) => None,
        Err(Error::Refused(problem)) if problem.status == 503 => None,
        Err(error) => panic!("{error:?}"),
    }
}

#[derive(Default)]
struct Progress {
    sends: [usize; SENDERS],
    acks: usize,
}

struct Load {
    nodes: RefCell<[Client; NODES]>,
    workers: Workers,
    progress: watch::Sender<Progress>,
    /// Each stage deals the senders out to the nodes anew.
    stage: Cell<usize>,
    /// The longest that a send took in this stage, with all its tries.
    gap: Cell<Duration>,
}

impl Load {
    fn node(&self, index: usize) -> Client {
        self.nodes.borrow()[index % NODES].clone()
    }

    async fn keep_sending(&self, name: usize, sender: &mut Sender) {
        let (mut stage, mut node) = (0, name);
        loop {
            if stage != self.stage.get() {
                (stage, node) = (self.stage.get(), name);
            }
            let started = Instant::now();
            while answered(sender.send(&self.node(node))).await.is_none() {
                node += 1;
                sleep(PACE).await;
            }
            self.gap.set(self.gap.get().max(started.elapsed()));
            self.progress.send_modify(|progress| progress.sends[name] += 1);
            sleep(PACE).await;
        }
    }

    /// Pulls on any node and settles on any node, now and then after the lease has run out.
    async fn keep_working(&self, mut random: fastrand::Rng) {
        loop {
            let [pulling, settling] = [(); 2].map(|()| self.node(random.usize(..NODES)));
            let pulled = answered(self.workers.pull(&pulling)).await.unwrap_or_default();
            sleep(if random.u8(..20) == 0 { Duration::from(LEASE) * 2 } else { PACE }).await;
            if answered(self.workers.ack(&settling, &pulled)).await == Some(true) {
                self.progress.send_modify(|progress| progress.acks += 1);
            }
        }
    }

    /// Lasts until the event is over, and each sender and the workers have got on since.
    async fn stage(&self, name: &str, event: impl Future<Output = ()>) {
        event.await;
        self.progress.send_replace(Progress::default());
        let is_enough = |now: &Progress| now.acks >= 5 && now.sends.iter().all(|&sends| sends >= 5);
        let mut progress = self.progress.subscribe();
        timeout(PATIENCE, progress.wait_for(is_enough)).await.expect(name).unwrap();
        let gap = self.gap.take();
        println!("{name}: the longest send took {gap:.1?}");
        assert!(gap < RECOVERY_MAX, "{name}: no send for {gap:?}");
        self.stage.set(self.stage.get() + 1);
    }
}

async fn make_faults(load: &Load, mongodb: &Arc<Private>, nodes: &mut [Server; NODES]) {
    let on_mongodb = async |action: fn(&Private)| {
        let mongodb = mongodb.clone();
        spawn_blocking(move || action(&mongodb)).await.unwrap();
    };
    load.stage("no fault", async {}).await;
    load.stage("the primary is killed", on_mongodb(Private::kill_primary)).await;
    load.stage("it comes back", on_mongodb(|mongodb| mongodb.start_again("mongodb-set"))).await;

    load.stage("a node is killed", async { nodes[0].process.signal(Signal::KILL) }).await;
    let restart = async {
        nodes[0].kill_and_restart();
        load.nodes.borrow_mut()[0] = nodes[0].client.clone();
    };
    load.stage("it starts again", restart).await;

    nodes[1].process.signal(Signal::STOP);
    load.stage("a node is frozen", sleep(FREEZE)).await;
    load.stage("it is thawed", async { nodes[1].process.signal(Signal::CONT) }).await;
}

#[tokio::test]
#[ignore = "needs MongoDB: run scripts/test-services"]
async fn faults_under_load_lose_nothing_double_nothing_and_keep_lanes_in_order() {
    let mongodb = Arc::new(Private::start(&["mongodb-set"]));
    let mut nodes = [(); NODES].map(|()| Server::on_store(&store_on(&mongodb), &config()));
    let load = Load {
        nodes: RefCell::new(nodes.each_ref().map(|node| node.client.clone())),
        workers: Workers::default(),
        progress: watch::Sender::default(),
        stage: Cell::default(),
        gap: Cell::default(),
    };
    let mut random = fastrand::Rng::with_seed(SEED);
    let mut senders = Vec::from_iter((0..SENDERS).map(|name| Sender::new(name, random.fork())));
    let sending = senders.iter_mut().enumerate().map(|(name, one)| load.keep_sending(name, one));
    tokio::select! {
        _ = join_all(sending) => {}
        _ = join_all((0..WORKERS).map(|_| load.keep_working(random.fork()))) => {}
        () = make_faults(&load, &mongodb, &mut nodes) => {}
    }
    assert_promises_kept(&nodes[1], &mut senders, &load.workers).await;
}

fn in_lane(id: &str) -> Value {
    json!({"id": id, "to": "queue:jobs", "order_key": "k"})
}

/// MongoDB holds back each update while this is on.
const FAIL_POINT: &str = "'hangBeforeBulkWritePerformsUpdate'";

/// Lets the held write through, and prints the error code that another writer then gets.
const WRITE_AND_PROBE: &str = "
client.admin.command('configureFailPoint', point, mode='off')
idle = [{'$currentOp': {}}, {'$match': {'type': 'idleSession', 'transaction': {'$exists': True}}}]
deadline = time.monotonic() + 30
while not list(client.admin.aggregate(idle)) and time.monotonic() < deadline:
    time.sleep(0.01)
with client.start_session() as session:
    session.start_transaction()
    try:
        db.deliveries.update_many({}, {'$set': {'probe': 1}}, session=session)
    except pymongo.errors.OperationFailure as error:
        print(error.details['codeName'])
";

/// Freezes the only node after a pull has written its lease, and before it commits.
/// Returns that pull, and when it froze.
async fn freeze_inside_a_pull(store: &str, node: &Server) -> (JoinHandle<Answer>, Instant) {
    let run = async |script: String| {
        let (store, script) =
            (store.to_owned(), format!("import time\npoint = {FAIL_POINT}\n{script}"));
        spawn_blocking(move || pymongo(&store, &script)).await.unwrap()
    };
    run("client.admin.command('configureFailPoint', point, mode='alwaysOn')".into()).await;
    let pull = node.request(Method::POST, "/v1/queues/jobs/pull").json(&json!({}));
    let pull = tokio::spawn(answer(pull));
    run("client.admin.command('waitForFailPoint', point, timesEntered=1, maxTimeMS=30000)".into())
        .await;
    node.process.signal(Signal::STOP);
    let frozen = Instant::now();
    assert_eq!(run(WRITE_AND_PROBE.into()).await, "WriteConflict", "the lane is not held");
    (pull, frozen)
}

/// Left alone, MongoDB would hold the lane for a minute.
async fn take_the_lane_over(store: &str, fault: &str, since: Instant) -> Server {
    let node = Server::on_store(store, "");
    node.send(in_lane("second")).await;
    let pulled = node.take("jobs").await;
    let gap = since.elapsed();
    println!("{fault} inside a transaction: its lane went on after {gap:.1?}");
    assert!(gap < RECOVERY_MAX, "the lane was held for {gap:?}");
    assert_eq!(pulled_ids(&pulled), ["first", "second"]);
    assert_eq!(pulled[0]["attempt"], 1);
    node.ack("jobs", &pulled).await;
    node
}

#[tokio::test]
#[ignore = "needs MongoDB: run scripts/test-services"]
async fn a_node_that_dies_inside_a_transaction_does_not_keep_its_lane() {
    let mongodb = Private::start(&["mongodb"]);
    let store = store_on(&mongodb);
    let mut victim = Server::on_store(&store, "");
    victim.send(in_lane("first")).await;
    let (pull, frozen) = freeze_inside_a_pull(&store, &victim).await;
    pull.abort();
    victim.process.end(Signal::KILL);
    take_the_lane_over(&store, "a node is killed", frozen).await;
}

#[tokio::test]
#[ignore = "needs MongoDB: run scripts/test-services"]
async fn a_node_that_freezes_inside_a_transaction_loses_its_lane_and_serves_again_when_thawed() {
    let mongodb = Private::start(&["mongodb"]);
    let store = store_on(&mongodb);
    let victim = Server::on_store(&store, "");
    victim.send(in_lane("first")).await;
    let (pull, frozen) = freeze_inside_a_pull(&store, &victim).await;
    let other = take_the_lane_over(&store, "a node is frozen", frozen).await;

    victim.process.signal(Signal::CONT);
    assert_eq!(list(&pull.await.unwrap().ok()["deliveries"]), [] as [Value; 0]);
    assert_eq!(victim.delivery("first").await["status"], "delivered");
    victim.send(in_lane("third")).await;
    assert_eq!(pulled_ids(&other.take("jobs").await), ["third"]);
}
