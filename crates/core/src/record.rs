//! The small things that a store keeps under a key: lanes, counts, inbox items, jobs.
//!
//! A back end treats them all alike, so a new kind costs it nothing.

use std::ops::RangeInclusive;

use compact_str::{ToCompactString, format_compact};
use serde::{Deserialize, Serialize};

use crate::Name;
use crate::alert::{Alert, Firing};
use crate::feed::{Feed, Post, Reach, Recall};
use crate::inbox::{Inbox, Item, Shelf, Tombstone};
use crate::index::Order;
use crate::job::Job;
use crate::key::ApiKey;
use crate::lane::Lane;
use crate::mailbox::{Suppression, Unsubscribed};
use crate::number::Number;
use crate::profile::Profile;
use crate::retention::Passes;
use crate::service::Heard;
use crate::tally::{Pause, Tally};
use crate::time::Time;
use crate::transfer::Transfer;

/// Keys sort by their fields, in order. A scan stays within one space and owner, so a back end
/// may place each owner's records together, and apart from the others.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key {
    pub space: Space,
    pub owner: Name,
    pub slot: Name,
}

/// The numbers are part of the stored format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Space {
    Tallies = 0,
    Pauses = 1,
    Jobs = 2,
    Lanes = 3,
    Inboxes = 4,
    Feed = 5,
    Reach = 6,
    Secrets = 7,
    Services = 8,
    Transfer = 9,
    Retention = 10,
    Keys = 11,
    Alerts = 12,
    Mailboxes = 13,
    Suppressions = 14,
}

impl Space {
    /// Whether [`Record::alarm`] can be set for a record here.
    pub fn has_alarms(self) -> bool {
        matches!(self, Self::Jobs | Self::Lanes | Self::Feed)
    }
}

/// A bounded read of one owner's records.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct RecordScan {
    pub space: Space,
    pub owner: Name,
    pub slots: RangeInclusive<Name>,
    pub order: Order,
    pub limit: usize,
}

/// A type that is stored as one variant of [`Record`].
pub trait Kept: Into<Record> + Clone {
    fn of(record: &Record) -> Option<&Self>;
    fn of_mut(record: &mut Record) -> Option<&mut Self>;
}

macro_rules! records {
    ($($kind:ident),+) => {
        /// The order of the variants is part of the stored format.
        #[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
        pub enum Record {
            $($kind($kind)),+
        }

        $(
            impl From<$kind> for Record {
                fn from(value: $kind) -> Self {
                    Self::$kind(value)
                }
            }

            impl Kept for $kind {
                fn of(record: &Record) -> Option<&Self> {
                    if let Record::$kind(value) = record { Some(value) } else { None }
                }

                fn of_mut(record: &mut Record) -> Option<&mut Self> {
                    if let Record::$kind(value) = record { Some(value) } else { None }
                }
            }
        )+
    };
}

records!(
    Tally,
    Pause,
    Job,
    Lane,
    Inbox,
    Item,
    Tombstone,
    Profile,
    Feed,
    Post,
    Recall,
    Reach,
    Secret,
    Heard,
    Transfer,
    Passes,
    ApiKey,
    Firing,
    Addressed,
    Unsubscribed,
    Suppression
);

/// A delivery that names a recipient, kept with their inbox so that erasing them finds it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Addressed(pub Number);

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Secret(pub Vec<u8>);

impl std::fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("Secret(…)")
    }
}

impl Record {
    /// When the record next needs a look, though nothing asks for it.
    pub fn alarm(&self) -> Option<Time> {
        match self {
            Self::Lane(lane) => lane.sweep_at,
            Self::Job(job) => Some(job.alarm()),
            Self::Post(post) => Some(post.ends_at),
            _ => None,
        }
    }
}

impl Key {
    fn new(space: Space, owner: &str, slot: impl Into<Name>) -> Self {
        Self { space, owner: owner.into(), slot: slot.into() }
    }

    pub fn tally(destination: &str, writer: u16) -> Self {
        Self::new(Space::Tallies, "", format_compact!("{destination}/{writer}"))
    }

    /// The destination that a key from [`Key::tally`] counts.
    pub fn tallied_destination(&self) -> &str {
        self.slot.rsplit_once('/').map_or("", |(destination, _)| destination)
    }

    pub fn pause(destination: &str) -> Self {
        Self::new(Space::Pauses, "", destination)
    }

    /// Apart from the pauses of destinations, which are listed together.
    pub fn pause_of_all() -> Self {
        Self::new(Space::Pauses, "all", "")
    }

    pub fn job(id: Number) -> Self {
        Self::new(Space::Jobs, "", id.to_compact_string())
    }

    pub fn lane(destination: &str, key: &str) -> Self {
        Self::new(Space::Lanes, key, destination)
    }

    /// The destination and the key that [`Key::lane`] was given.
    pub fn lane_parts(&self) -> (&str, &str) {
        (&self.slot, &self.owner)
    }

    pub fn inbox(recipient: &str) -> Self {
        Self::new(Space::Inboxes, recipient, "")
    }

    pub fn profile(recipient: &str) -> Self {
        Self::new(Space::Inboxes, recipient, "p")
    }

    pub fn addressed(recipient: &str, delivery: Number) -> Self {
        Self::new(Space::Inboxes, recipient, format_compact!("a{delivery}"))
    }

    /// The mailbox is in canonical form, as for [`Key::suppression`].
    pub fn unsubscribed(mailbox: &str) -> Self {
        Self::new(Space::Mailboxes, mailbox, "")
    }

    pub fn suppression(mailbox: &str) -> Self {
        Self::new(Space::Suppressions, "", mailbox)
    }

    pub fn feed() -> Self {
        Self::new(Space::Feed, "", "")
    }

    pub fn post(audience: &str, position: Number) -> Self {
        Self::new(Space::Feed, audience, position.to_compact_string())
    }

    pub fn reach(message: Number, writer: u16) -> Self {
        Self::new(Space::Reach, &message.to_compact_string(), writer.to_compact_string())
    }

    pub fn service(name: &str) -> Self {
        Self::new(Space::Services, "", name)
    }

    pub fn transfer() -> Self {
        Self::new(Space::Transfer, "", "")
    }

    pub fn passes() -> Self {
        Self::new(Space::Retention, "", "")
    }

    pub fn api_key(name: &str) -> Self {
        Self::new(Space::Keys, "", name)
    }

    pub fn alert(alert: &Alert) -> Self {
        let destination = alert.destination.as_deref().unwrap_or_default();
        Self::new(Space::Alerts, "", format_compact!("{}/{destination}", alert.name.as_str()))
    }

    pub fn secret(name: &str) -> Self {
        Self::new(Space::Secrets, "", name)
    }

    /// Where an item is found by when it removes itself.
    pub fn removal(recipient: &str, at: Time, message: Number) -> Self {
        Self::new(Space::Inboxes, recipient, format_compact!("r{:016x}{message}", at.0))
    }

    /// Where an item is found by its message.
    pub fn item(recipient: &str, message: Number) -> Self {
        Self::new(Space::Inboxes, recipient, format_compact!("m{message}"))
    }

    /// Where an item is found in order.
    pub fn shelved(recipient: &str, shelf: Shelf, position: Number) -> Self {
        Self::new(Space::Inboxes, recipient, format_compact!("{}{position}", shelf.index()))
    }
}

impl RecordScan {
    /// Both keys have the same space and owner.
    pub fn between(first: Key, last: Key, order: Order, limit: usize) -> Self {
        Self { space: first.space, owner: first.owner, slots: first.slot..=last.slot, order, limit }
    }

    /// Every writer's part of a message's reach.
    pub fn reach(message: Number) -> Self {
        Self::first(Space::Reach, &message.to_compact_string(), usize::from(u16::MAX))
    }

    /// An owner's first records.
    pub fn first(space: Space, owner: &str, limit: usize) -> Self {
        let slots = Name::default()..=char::MAX.to_compact_string();
        Self { space, owner: owner.into(), slots, order: Order::Ascending, limit }
    }
}
