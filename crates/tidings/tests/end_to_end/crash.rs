//! The server is killed under load, again and again, and keeps every promise that it made.

use futures_util::future::join_all;
use rustix::process::Signal;
use tidings_client::Error;
use tokio::sync::watch;
use tokio::time::timeout;

use crate::load::{PATIENCE, Sender, Workers, assert_promises_kept, config};
use crate::server::Server;

const SEED: u64 = 9;
const ROUNDS: usize = 8;
const SENDERS: usize = 6;
const WORKERS: usize = 3;

#[derive(Default)]
struct Round {
    sends: usize,
    acks: usize,
    is_killed: bool,
}

/// Keeps everyone busy, and kills the server once it has answered that many sends and acks.
async fn kill_under_load(
    server: &mut Server,
    senders: &mut [Sender],
    workers: &Workers,
    (sends, acks): (usize, usize),
) {
    let (round, client) = (&watch::Sender::new(Round::default()), &server.client);
    let expect_the_kill = |error: Error| {
        assert!(round.borrow().is_killed && matches!(error, Error::Unreachable(_)), "{error:?}");
    };
    let sending = senders.iter_mut().map(async |sender| {
        while sender.send(client).await.map_err(expect_the_kill).is_ok() {
            round.send_modify(|round| round.sends += 1);
        }
    });
    let working = (0..WORKERS).map(async |_| {
        while let Ok(has_acked) = workers.work(client).await.map_err(expect_the_kill) {
            round.send_modify(|round| round.acks += usize::from(has_acked));
        }
    });
    let killing = async {
        let is_enough = |round: &Round| round.sends >= sends && round.acks >= acks;
        round.subscribe().wait_for(is_enough).await.unwrap();
        round.send_modify(|round| round.is_killed = true);
        server.process.end(Signal::KILL);
    };
    tokio::join!(join_all(sending), join_all(working), killing);
}

#[tokio::test]
async fn sigkill_under_load_loses_nothing_doubles_nothing_and_keeps_lanes_in_order() {
    let mut server = Server::with_config(&config());
    let mut random = fastrand::Rng::with_seed(SEED);
    let new_sender = |name| Sender::new(name, random.fork());
    let mut senders = Vec::from_iter((0..SENDERS).map(new_sender));
    let workers = Workers::default();

    for _ in 0..ROUNDS {
        let answers = (random.usize(20..120), random.usize(3..12));
        let round = kill_under_load(&mut server, &mut senders, &workers, answers);
        timeout(PATIENCE, round).await.expect("the load got stuck");
        server.start_again();
    }
    assert_promises_kept(&server, &mut senders, &workers).await;
}
