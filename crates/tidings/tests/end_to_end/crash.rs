//! The server is killed under load, again and again, and keeps every promise that it made.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::time::Duration;

use futures_util::future::join_all;
use rustix::process::Signal;
use serde_json::json;
use tidings_client::{Client, Error, Leased, Message, Pull, Settle, Span};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::calls::counts;
use crate::server::Server;

const SEED: u64 = 9;
const ROUNDS: usize = 8;
const SENDERS: usize = 6;
const WORKERS: usize = 3;
const RECIPIENTS: usize = 4;
/// A sender then starts a new lane, so that workers have work while a lost lease runs out.
const LANE_LENGTH: usize = 40;
const QUEUE: &str = "jobs";
/// Turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(120);

/// Sends numbered messages, one call after another, so their numbers are the lanes' order.
struct Sender {
    name: usize,
    random: fastrand::Rng,
    /// Every message below this number was answered.
    answered: usize,
    unanswered: Option<Range<usize>>,
}

impl Sender {
    fn id(&self, number: usize) -> String {
        format!("{}-{number}", self.name)
    }

    fn lane(&self, number: usize) -> String {
        format!("{}/{}", self.name, number / LANE_LENGTH)
    }

    fn message(&self, number: usize) -> Message {
        let inbox = format!("inbox:{}", number % RECIPIENTS);
        Message {
            id: Some(self.id(number)),
            to: vec![inbox.into(), format!("queue:{QUEUE}").into()],
            order_key: Some(self.lane(number)),
            text: Some((number % LANE_LENGTH).to_string()),
            ..Message::default()
        }
    }

    /// Repeats the call that got no answer, or else makes the next one.
    async fn send(&mut self, client: &Client) -> Result<(), Error> {
        let is_repeat = self.unanswered.is_some();
        let size = if self.random.bool() { 1 } else { self.random.usize(2..12) };
        let numbers = self.unanswered.get_or_insert(self.answered..self.answered + size).clone();
        let results = match &Vec::from_iter(numbers.clone().map(|n| self.message(n)))[..] {
            [single] => vec![client.send(single).await?],
            batch => client.send_batch(batch).await?,
        };
        let duplicates = results.iter().filter(|result| result.duplicate).count();
        assert!(duplicates == 0 || is_repeat && duplicates == numbers.len(), "{results:?}");
        (self.answered, self.unanswered) = (numbers.end, None);
        Ok(())
    }
}

/// What the workers know of one lane, as lengths from its start.
#[derive(Debug, Clone, Copy, Default)]
struct Progress {
    handled: usize,
    /// The server confirmed these acks, so none of them may come again.
    acked: usize,
}

#[derive(Default)]
struct Workers {
    lanes: RefCell<BTreeMap<String, Progress>>,
}

fn place(leased: &Leased) -> (String, usize) {
    let message = &leased.message;
    (message.order_key.clone().unwrap(), message.text.as_ref().unwrap().parse().unwrap())
}

impl Workers {
    /// Pulls, checks the order and acks. Returns whether there was anything.
    async fn work(&self, client: &Client) -> Result<bool, Error> {
        let before = self.lanes.borrow().clone();
        let (wait, lease) = (Some(Span(200)), Some(Span::seconds(1)));
        let pulled = client.pull(QUEUE, &Pull { max: Some(25), wait, lease, types: None }).await?;
        if pulled.is_empty() {
            return Ok(false);
        }
        let mut runs = BTreeMap::new();
        for (lane, place) in pulled.iter().map(place) {
            let acked = before.get(&lane).map_or(0, |progress| progress.acked);
            assert!(place >= acked, "{place} of lane {lane} came again after its ack");
            let previous = runs.insert(lane.clone(), place);
            assert!(previous.is_none_or(|previous| previous + 1 == place), "a gap in {lane}");
            let mut lanes = self.lanes.borrow_mut();
            let handled = &mut lanes.entry(lane.clone()).or_default().handled;
            assert!(place <= *handled, "{place} of lane {lane} overtook {handled}");
            *handled = (*handled).max(place + 1);
        }
        let ack = Some(pulled.iter().map(|leased| leased.token).collect());
        let stale = client.settle(QUEUE, &Settle { ack, ..Settle::default() }).await?;
        for (lane, place) in pulled.iter().filter(|one| !stale.contains(&one.token)).map(place) {
            let mut lanes = self.lanes.borrow_mut();
            let acked = &mut lanes.entry(lane).or_default().acked;
            *acked = (*acked).max(place + 1);
        }
        Ok(true)
    }
}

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

/// The answered ids whose numbers are wanted.
fn answered(senders: &[Sender], is_wanted: impl Fn(&usize) -> bool) -> HashSet<String> {
    let ids = senders
        .iter()
        .flat_map(|sender| (0..sender.answered).filter(&is_wanted).map(|number| sender.id(number)));
    ids.collect()
}

#[track_caller]
fn assert_each_once(found: Vec<String>, mut expected: HashSet<String>) {
    for id in found {
        assert!(expected.remove(&id), "{id} is there twice, or was never sent there");
    }
    assert!(expected.is_empty(), "answered, and lost: {expected:?}");
}

#[tokio::test]
async fn sigkill_under_load_loses_nothing_doubles_nothing_and_keeps_lanes_in_order() {
    // Each kill may cost a delivery an attempt, and none should die of that.
    let mut server =
        Server::with_config(&format!("queues.{QUEUE}.retry = {}", json!(vec!["1ms"; 100])));
    let mut random = fastrand::Rng::with_seed(SEED);
    let new_sender = |name| Sender { name, random: random.fork(), answered: 0, unanswered: None };
    let mut senders = Vec::from_iter((0..SENDERS).map(new_sender));
    let workers = Workers::default();

    for _ in 0..ROUNDS {
        let answers = (random.usize(20..120), random.usize(3..12));
        let round = kill_under_load(&mut server, &mut senders, &workers, answers);
        timeout(PATIENCE, round).await.expect("the load got stuck");
        server.start_again();
    }
    for sender in &mut senders {
        sender.send(&server.client).await.unwrap();
    }
    let drain = async {
        while workers.work(&server.client).await.unwrap()
            || server.client.destinations().await.unwrap().iter().any(|one| one.pending > 0)
        {
        }
    };
    timeout(PATIENCE, drain).await.expect("some deliveries never came");

    let delivered = format!("destination=queue:{QUEUE}&status=delivered&limit=1000");
    assert_each_once(server.logged(&delivered).await, answered(&senders, |_| true));
    for recipient in 0..RECIPIENTS {
        let expected = answered(&senders, |number| number % RECIPIENTS == recipient);
        let (name, total) = (recipient.to_string(), expected.len());
        assert_each_once(server.inbox(&name, "limit=1000").await, expected);
        assert_eq!(server.counts(&name).await, counts(total, total, total));
    }
    let handled: usize = workers.lanes.borrow().values().map(|lane| lane.handled).sum();
    assert_eq!(handled, senders.iter().map(|sender| sender.answered).sum::<usize>());
}
