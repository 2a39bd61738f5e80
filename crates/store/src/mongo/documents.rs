//! The form that stored things have as documents. It is part of the stored format.

use mongodb::bson::{Bson, Document, doc, serialize_to_bson, serialize_to_raw_document_buf};
use serde::{Deserialize, Serialize};
use tidings_core::delivery::Delivery;
use tidings_core::index::{Entry, LIST_KINDS, List};
use tidings_core::number::Number;
use tidings_core::record::{Key, Record};
use tidings_core::stored::{Head, StoredMessage};

use crate::{Result, StoreError};

/// Apart from the messages, because a key is unique across shards only if it chooses the shard.
pub const IDS: &str = "ids";
pub const MESSAGES: &str = "messages";
/// The rest of bodies that are too long for one document.
pub const PARTS: &str = "message_parts";
pub const DELIVERIES: &str = "deliveries";
pub const RECORDS: &str = "records";

/// A delivery has one of these for each list that it is in, and each has an index.
pub const LIST_FIELDS: [&str; LIST_KINDS] =
    ["in_ready", "in_ready_of_type", "in_lane", "in_timers", "in_dead", "in_log", "in_to"];

const PART_BYTES_MAX: usize = 4 << 20;
const ENTRY_DIGITS: usize = 48;

#[derive(Serialize, Deserialize)]
pub struct Id {
    #[serde(rename = "_id")]
    pub id: String,
    pub message: Number,
}

#[derive(Serialize, Deserialize)]
pub struct Message {
    #[serde(rename = "_id")]
    pub number: Number,
    pub head: Head,
    pub checksum: i64,
    pub body: String,
    /// How many more parts its body has.
    pub parts: u32,
}

#[derive(Serialize, Deserialize)]
pub struct Part {
    #[serde(rename = "_id")]
    pub name: String,
    pub body: String,
}

#[derive(Deserialize)]
pub struct Kept {
    #[serde(rename = "_id")]
    pub key: Key,
    pub record: Record,
}

pub fn number(number: Number) -> Bson {
    Bson::Int64(number.0 as i64)
}

/// By way of raw BSON, in which times are milliseconds. As text, not every time could be read back.
pub fn exactly(value: &impl Serialize) -> Result<Document> {
    Ok(serialize_to_raw_document_buf(value)?.try_into()?)
}

/// Errs towards yes: a part ends at a whole character.
pub fn has_parts(body_bytes: u32) -> bool {
    body_bytes as usize > PART_BYTES_MAX / 2
}

pub fn part_name(message: Number, index: usize) -> String {
    format!("{}/{index}", message.0)
}

pub fn message(message: &StoredMessage) -> (Message, Vec<Part>) {
    let (head, (checksum, body)) = (message.head.clone(), message.unchecked());
    // Only a damaged body is not UTF-8, and its checksum still tells.
    let body = String::from_utf8_lossy(body);
    let mut rest = &*body;
    let mut pieces = std::iter::from_fn(|| {
        let piece;
        (piece, rest) = rest.split_at(rest.floor_char_boundary(PART_BYTES_MAX));
        (!piece.is_empty()).then(|| piece.to_owned())
    });
    let (number, body) = (head.number, pieces.next().unwrap_or_default());
    let parts: Vec<_> = pieces
        .enumerate()
        .map(|(index, body)| Part { name: part_name(number, index), body })
        .collect();
    (Message { number, head, checksum, body, parts: parts.len() as u32 }, parts)
}

pub fn delivery(delivery: &Delivery, revision: i64) -> Result<Document> {
    let mut document = exactly(delivery)?;
    document.insert("_id", number(delivery.number));
    document.insert("status", serialize_to_bson(&delivery.status())?);
    for (list, entry) in delivery.entries(delivery.standing()).into_iter().flatten() {
        document.insert(field_of(list), place(list, entry));
    }
    document.insert("revision", revision);
    Ok(document)
}

pub fn record(key: &Key, record: &Record, revision: i64) -> Result<Document> {
    let mut document = doc! {
        "_id": serialize_to_bson(key)?,
        "owner": key.owner.as_str(),
        "record": exactly(record)?,
        "revision": revision,
    };
    document.extend(record.alarm().map(|at| ("alarm".to_owned(), Bson::Int64(at.0))));
    Ok(document)
}

pub fn field_of(list: List) -> &'static str {
    LIST_FIELDS[list.kind()]
}

/// Text that sorts by list, then as the entry does. No name holds a tab.
pub fn place(list: List, Entry { major, minor, number }: Entry) -> String {
    let name = match list {
        List::Timers => String::new(),
        List::Ready { destination } | List::Dead { destination } => destination.into(),
        List::Log { destination, status } => format!("{destination}\t{status:?}"),
        List::ReadyOfType { destination, kind: within }
        | List::Lane { destination, key: within }
        | List::To { destination, place: within } => format!("{destination}\t{within}"),
    };
    format!("{name}\t{:016x}{minor}{number}", major ^ i64::MIN)
}

pub fn entry_at(place: &str) -> Result<Entry> {
    let word = |index: usize| {
        let start = place.len().checked_sub(ENTRY_DIGITS)? + index * 16;
        u64::from_str_radix(place.get(start..start + 16)?, 16).ok()
    };
    let entry = || {
        let major = word(0)? as i64 ^ i64::MIN;
        Some(Entry { major, minor: Number(word(1)?), number: Number(word(2)?) })
    };
    entry().ok_or_else(|| StoreError::Damaged("a delivery's place in a list cannot be read".into()))
}
