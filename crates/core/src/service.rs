//! The services that send: when each was last heard, and where their Protobuf messages go.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::address::Address;
use crate::time::{Span, Time};

/// The type of a message that is answered, and not stored.
pub const HEARTBEAT: &str = "heartbeat";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Heard {
    pub at: Time,
}

impl Heard {
    /// Other messages are noted once a second, so that no one record is written by every send.
    pub fn is_outdated(self, kind: &str, now: Time) -> bool {
        let tolerance = if kind == HEARTBEAT { Span(1) } else { Span::seconds(1) };
        (now - self.at).max(self.at - now) >= tolerance
    }
}

/// The `destination` words of Protobuf messages that do not name a queue.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(transparent)]
pub struct Routes(pub BTreeMap<String, Address>);

impl Routes {
    pub fn resolve(&self, destination: &str) -> Address {
        match self.0.get(destination) {
            Some(address) => address.clone(),
            None if destination.contains(':') => destination.into(),
            None if destination.is_empty() => Address::queue("default"),
            None => Address::queue(destination),
        }
    }
}
