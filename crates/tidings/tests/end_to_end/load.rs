//! Senders and workers that remember what they were promised, for the stories about faults.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::time::Duration;

use serde_json::{Value, json};
use tidings_client::{Client, Error, Leased, Message, Pull, Settle, Span};
use tokio::time::timeout;

use crate::calls::{counts, millis, text, texts};
use crate::server::Server;

pub const LEASE: Span = Span(1_000);
const RECIPIENTS: usize = 4;
/// A sender then starts a new lane, so that workers have work while a lost lease runs out.
const LANE_LENGTH: usize = 40;
const QUEUE: &str = "jobs";
/// Turns a hang into a failure.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Each fault may cost a delivery an attempt, and none should die of that.
pub fn config() -> String {
    format!("queues.{QUEUE}.retry = {}", json!(vec!["1ms"; 100]))
}

/// Sends numbered messages, one call after another, so their numbers are the lanes' order.
pub struct Sender {
    name: usize,
    random: fastrand::Rng,
    /// Every message below this number was answered.
    answered: usize,
    unanswered: Option<Range<usize>>,
}

impl Sender {
    pub fn new(name: usize, random: fastrand::Rng) -> Self {
        Self { name, random, answered: 0, unanswered: None }
    }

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
    pub async fn send(&mut self, client: &Client) -> Result<(), Error> {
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
pub struct Workers {
    lanes: RefCell<BTreeMap<String, Progress>>,
}

fn place(leased: &Leased) -> (String, usize) {
    let message = &leased.message;
    (message.order_key.clone().unwrap(), message.text.as_ref().unwrap().parse().unwrap())
}

impl Workers {
    /// Pulls, checks the order and acks. Returns whether there was anything.
    pub async fn work(&self, client: &Client) -> Result<bool, Error> {
        let pulled = self.pull(client).await?;
        self.ack(client, &pulled).await
    }

    pub async fn pull(&self, client: &Client) -> Result<Vec<Leased>, Error> {
        let before = self.lanes.borrow().clone();
        let (wait, lease) = (Some(Span(200)), Some(LEASE));
        let pulled = client.pull(QUEUE, &Pull { max: Some(25), wait, lease, types: None }).await?;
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
        Ok(pulled)
    }

    pub async fn ack(&self, client: &Client, pulled: &[Leased]) -> Result<bool, Error> {
        if pulled.is_empty() {
            return Ok(false);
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

fn assert_acked_in_order(delivered: &[Value], senders: &[Sender]) {
    let acked_at =
        delivered.iter().map(|one| (text(&one["message_id"]), millis(&one["updated_at"])));
    let acked_at: HashMap<_, _> = acked_at.collect();
    for sender in senders {
        for number in (0..sender.answered).filter(|number| number % LANE_LENGTH > 0) {
            let [ahead, id] = [number - 1, number].map(|number| sender.id(number));
            assert!(acked_at[&*ahead] <= acked_at[&*id], "{id} was acked before {ahead}");
        }
    }
}

/// Ends the calls that got no answer, works off the rest, and compares the store with the answers.
pub async fn assert_promises_kept(server: &Server, senders: &mut [Sender], workers: &Workers) {
    for sender in &mut *senders {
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
    let delivered = server.all_pages(&format!("/v1/deliveries?{delivered}")).await;
    assert_each_once(texts(&delivered, "/message_id"), answered(senders, |_| true));
    assert_acked_in_order(&delivered, senders);
    for recipient in 0..RECIPIENTS {
        let expected = answered(senders, |number| number % RECIPIENTS == recipient);
        let (name, total) = (recipient.to_string(), expected.len());
        assert_each_once(server.inbox(&name, "limit=1000").await, expected);
        assert_eq!(server.counts(&name).await, counts(total, total, total));
    }
    let sent: usize = senders.iter().map(|sender| sender.answered).sum();
    let destinations = server.client.destinations().await.unwrap();
    for name in ["inbox", &format!("queue:{QUEUE}")] {
        let one = destinations.iter().find(|one| one.name == name).unwrap();
        assert_eq!(
            [one.delivered, one.pending, one.in_flight, one.dead],
            [sent as u64, 0, 0, 0],
            "{name}"
        );
    }
    let handled: usize = workers.lanes.borrow().values().map(|lane| lane.handled).sum();
    assert_eq!(handled, sent);
}
