//! Tells a sender that a delivery was made.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use crate::address::{Address, Route};
use crate::delivery::Delivery;
use crate::invalid::Invalid;
use crate::limits::NAME_BYTES_MAX;
use crate::message::Message;
use crate::time::Timestamp;

/// The type of an ack. A message of this type is never acked itself.
pub const ACK: &str = "ack";

/// An ack's `data`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Acked {
    /// The message that was delivered.
    pub id: String,
    pub to: Address,
}

impl Acked {
    pub fn in_message(message: &Message) -> Option<Self> {
        let data = message.data.as_ref().filter(|_| message.kind.as_deref() == Some(ACK))?;
        serde_json::from_str(data.get()).ok()
    }

    pub fn into_message(self, ack_to: Address) -> Message {
        let data = serde_json::value::to_raw_value(&self).ok();
        Message { kind: Some(ACK.into()), data, ..Message::to(ack_to) }
    }
}

pub fn check_ack_to(ack_to: &Address) -> Result<(), Invalid> {
    ack_to.check("ack_to")?;
    match ack_to.route() {
        Route::Queue { .. } | Route::Configured => Ok(()),
        _ => Err(Invalid::new(
            "ack_to",
            "must be a queue, as `queue:NAME`, or a configured destination",
        )),
    }
}

/// The acks of one lane form a lane too, with the same timestamps, so they keep its order.
pub fn ack_for(delivery: &Delivery, id: &str, timestamp: Timestamp, ack_to: Address) -> Message {
    let lane = delivery.lane.as_ref().map(|key| format!("{}/{key}/", delivery.to.destination()));
    let order_key = lane.map(|lane| match lane.len() {
        ..=NAME_BYTES_MAX if !delivery.is_in_digest() => lane,
        _ => format!("{:032x}", xxh3_128(lane.as_bytes())),
    });
    let acked = Acked { id: id.to_owned(), to: delivery.to.clone() };
    Message { order_key, timestamp: Some(timestamp), ..acked.into_message(ack_to) }
}
