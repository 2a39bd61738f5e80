//! Values to store, and short ways to store them.

use tidings_core::delivery::Delivery;
use tidings_core::index::Order;
use tidings_core::lane::Lane;
use tidings_core::message::Message;
use tidings_core::number::Number;
use tidings_core::policy::Policy;
use tidings_core::record::{Key, Record};
use tidings_core::stored::StoredMessage;
use tidings_core::submission::Submission;
use tidings_core::time::{Time, Timestamp};
use tidings_store::{Changes, DeliveryChange, RecordChange, Store, Transaction};

pub const NOW: Time = Time(1_800_000_000_000);

/// A message with its one delivery.
pub struct Sample {
    pub message: StoredMessage,
    pub delivery: Delivery,
}

impl Sample {
    pub fn new(transaction: &mut dyn Transaction, message: Message) -> Self {
        let submission = Submission::new(message, || "unnamed".into()).unwrap();
        let number = transaction.numbers(1, NOW);
        let timestamp = submission.timestamp.unwrap_or(Timestamp(NOW.0));
        Self {
            message: StoredMessage::new(&submission, number, timestamp),
            delivery: Delivery::new(&submission, number, 0, timestamp, &Policy::default(), NOW),
        }
    }

    pub fn number(&self) -> Number {
        self.delivery.number
    }
}

pub fn named(id: &str) -> Message {
    Message { id: Some(id.into()), ..Message::to("queue:q") }
}

pub fn add(
    transaction: &mut dyn Transaction,
    messages: impl IntoIterator<Item = Message>,
) -> Vec<Sample> {
    let samples: Vec<Sample> =
        messages.into_iter().map(|message| Sample::new(transaction, message)).collect();
    let deliveries =
        samples.iter().map(|one| DeliveryChange { delivery: &one.delivery, before: None });
    let changes = Changes {
        new_messages: samples.iter().map(|one| &one.message).collect(),
        deliveries: deliveries.collect(),
        ..Changes::default()
    };
    transaction.write(&changes).unwrap();
    samples
}

pub fn remove<'a>(
    transaction: &mut dyn Transaction,
    samples: impl IntoIterator<Item = &'a Sample>,
) {
    let parts = |one: &'a Sample| (&one.message.head, (&one.delivery, one.delivery.standing()));
    let (removed_messages, removed_deliveries) = samples.into_iter().map(parts).unzip();
    let changes = Changes { removed_messages, removed_deliveries, ..Changes::default() };
    transaction.write(&changes).unwrap();
}

/// A record that its alarm tells from others.
pub fn lane(alarm: Option<i64>) -> Record {
    let mut lane = Lane::default();
    lane.sweep_at = alarm.map(Time);
    lane.into()
}

/// `None` deletes the record.
pub fn put(transaction: &mut dyn Transaction, key: &Key, record: Option<&Record>) {
    let before = transaction.records(std::slice::from_ref(key)).unwrap().remove(0);
    let alarm_before = before.as_ref().and_then(Record::alarm);
    let records = vec![RecordChange { key, record, alarm_before }];
    transaction.write(&Changes { records, ..Changes::default() }).unwrap();
}

pub fn commit<T>(store: &dyn Store, work: impl FnOnce(&mut dyn Transaction) -> T) -> T {
    let mut transaction = store.begin().unwrap();
    let result = work(&mut *transaction);
    transaction.commit().unwrap();
    result
}

pub fn pick<T: Copy>(random: &mut fastrand::Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

pub fn any_order_and_limit(random: &mut fastrand::Rng) -> (Order, usize) {
    let order = pick(random, &[Order::Ascending, Order::Descending]);
    (order, pick(random, &[0, 1, 2, 17, 128, 300, usize::MAX]))
}

/// What a scan answers, given all that is in its range in ascending order.
pub fn scanned<T>(
    matches: impl DoubleEndedIterator<Item = T>,
    order: Order,
    limit: usize,
) -> Vec<T> {
    match order {
        Order::Ascending => matches.take(limit).collect(),
        Order::Descending => matches.rev().take(limit).collect(),
    }
}
