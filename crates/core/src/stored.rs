//! A message as the store keeps it.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::Name;
use crate::address::Address;
use crate::message::Message;
use crate::number::Number;
use crate::submission::Submission;
use crate::time::{Span, Timestamp};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredMessage {
    /// First, so that a store can read it and stop.
    pub head: Head,
    /// Databases do not notice a flipped byte in a value.
    checksum: u64,
    body: Bytes,
}

/// What the rules need of a message. It is small, however large the message.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    pub number: Number,
    pub id: Arc<str>,
    #[serde(with = "signed")]
    pub fingerprint: u64,
    pub timestamp: Timestamp,
    pub category: Option<Name>,
    pub is_required: bool,
    pub remove_after: Option<Span>,
    pub ack_to: Option<Address>,
    /// See [`Item::needs_tombstone`](crate::inbox::Item::needs_tombstone).
    pub needs_tombstones: bool,
    delivery_count: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the stored message is damaged: it does not match its checksum")]
pub struct Damaged;

impl StoredMessage {
    pub fn new(submission: &Submission, number: Number, timestamp: Timestamp) -> Self {
        let to = || submission.to.iter();
        let may_come_twice =
            to().any(|to| to.is_shared()) && to().filter(|to| to.is_local()).count() > 1;
        let is_watched =
            to().filter_map(|to| to.terms.as_ref()).any(|terms| terms.needless_from().is_some());
        let head = Head {
            number,
            id: submission.id.clone(),
            fingerprint: submission.fingerprint,
            timestamp,
            category: submission.category.clone(),
            is_required: submission.is_required,
            remove_after: submission.remove_after,
            ack_to: submission.ack_to.clone(),
            needs_tombstones: may_come_twice || is_watched,
            delivery_count: submission.to.len() as u32,
        };
        Self {
            checksum: checksum(&head, submission.body_hash),
            head,
            body: submission.body.clone(),
        }
    }

    pub(crate) fn of(head: Head, body: Bytes) -> Self {
        Self { checksum: checksum(&head, xxh3_64(&body)), head, body }
    }

    /// What is left of an erased message: its id, which stays taken, and its addresses.
    pub fn scrubbed(head: Head, to: Vec<Address>) -> Self {
        let head = Head { category: None, ..head };
        let body = Bytes::from(serde_json::json!({"to": to, "type": "erased"}).to_string());
        Self::of(head, body)
    }

    /// The message as a JSON object, without `id` and `timestamp`.
    pub fn body(&self) -> Result<&Bytes, Damaged> {
        (checksum(&self.head, xxh3_64(&self.body)) == self.checksum)
            .then_some(&self.body)
            .ok_or(Damaged)
    }

    /// The checksum and the body, for a store that keeps them apart.
    pub fn unchecked(&self) -> (i64, &Bytes) {
        (self.checksum.cast_signed(), &self.body)
    }

    pub fn from_unchecked(head: Head, checksum: i64, body: Bytes) -> Self {
        Self { head, checksum: checksum.cast_unsigned(), body }
    }

    pub fn size_bytes(&self) -> usize {
        self.head.id.len() + self.body.len()
    }

    /// The message without `id` and `timestamp`.
    pub fn content(&self) -> Result<Message, Damaged> {
        serde_json::from_slice(self.body()?).map_err(|_| Damaged)
    }
}

fn checksum(head: &Head, body_hash: u64) -> u64 {
    xxh3_64_with_seed(head.id.as_bytes(), body_hash ^ head.timestamp.0 as u64)
}

impl Head {
    pub fn deliveries(&self) -> impl Iterator<Item = Number> + use<> {
        let first = self.number;
        (0..self.delivery_count as usize).map(move |index| first.plus(index))
    }
}

/// Not every store has unsigned integers.
mod signed {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(value: &u64, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_i64(value.cast_signed())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
        i64::deserialize(deserializer).map(i64::cast_unsigned)
    }
}
