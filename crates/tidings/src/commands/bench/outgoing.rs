//! The messages of a run. They borrow their parts, so that making one allocates nothing.

use std::fmt::{self, Display};
use std::ops::Range;
use std::time::SystemTime;

use serde::{Serialize, Serializer};
use tidings_client::{Address, Span, Time};
use uuid::Uuid;

use super::Bench;

/// Each text starts with its message's number, in this many digits.
pub const NUMBER_DIGITS: usize = 10;
/// How far into the past shuffled timestamps reach.
const SHUFFLE_SPAN: Span = Span::days(1);

pub struct Maker {
    addresses: Vec<Address>,
    /// Random text, from which each message takes a random stretch.
    noise: String,
    stretch_bytes: usize,
    order_keys: Option<u32>,
    timestamps: Option<Range<i64>>,
}

#[derive(Serialize)]
pub struct Outgoing<'a> {
    id: AsString<Uuid>,
    to: [&'a Address; 1],
    text: AsString<Text<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    order_key: Option<AsString<OrderKey>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timestamp: Option<i64>,
}

impl Maker {
    pub fn new(bench: &Bench, queues: &[String]) -> Self {
        let now = Time::from(SystemTime::now()).0;
        Self {
            addresses: queues.iter().map(|queue| Address::queue(queue)).collect(),
            noise: (0..bench.body_bytes + (4 << 20)).map(|_| fastrand::alphanumeric()).collect(),
            stretch_bytes: bench.body_bytes as usize - NUMBER_DIGITS,
            order_keys: bench.order_keys,
            timestamps: bench.shuffle.then_some(now - SHUFFLE_SPAN.0..now),
        }
    }

    pub fn addresses(&self) -> &[Address] {
        &self.addresses
    }

    pub fn message(&self, number: u32) -> Outgoing<'_> {
        let start = fastrand::usize(..self.noise.len() - self.stretch_bytes);
        let key = self.order_keys.map(|keys| fastrand::u32(..keys));
        Outgoing {
            id: AsString(Uuid::new_v4()),
            // A key keeps to one queue, so that there are as many lanes as keys.
            to: [&self.addresses[key.unwrap_or(number) as usize % self.addresses.len()]],
            text: AsString(Text { number, noise: &self.noise[start..][..self.stretch_bytes] }),
            order_key: key.map(|key| AsString(OrderKey(key))),
            timestamp: self.timestamps.clone().map(fastrand::i64),
        }
    }
}

struct AsString<T>(T);

impl<T: Display> Serialize for AsString<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

struct Text<'a> {
    number: u32,
    noise: &'a str,
}

impl Display for Text<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:0NUMBER_DIGITS$}{}", self.number, self.noise)
    }
}

struct OrderKey(u32);

impl Display for OrderKey {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "key-{}", self.0)
    }
}
