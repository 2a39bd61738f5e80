//! A recipient's items, and the counts that go with them.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::Name;
use crate::delivery::Delivery;
use crate::feed::CatchUp;
use crate::index::Order;
use crate::invalid::{Invalid, check_count};
use crate::limits::{ANSWER_BYTES_MAX, IDS_MAX};
use crate::log::{Paging, paging};
use crate::number::Number;
use crate::record::{Key, RecordScan};
use crate::stored::Head;
use crate::time::Time;

/// The record that owns an inbox. Every change to an item also changes it, so its counts always
/// equal what the list shows.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inbox {
    by_shelf: [u64; Shelf::COUNT],
    /// Counts the changes to its items, so that a stream can tell that it missed one.
    pub version: u64,
    /// No item's position is higher.
    pub last_position: Number,
    /// The feed up to this position has been dealt with.
    pub watermark: Number,
    /// An inbox that never collected a post need not read the recalls.
    pub(crate) has_collected: bool,
    /// No item removes itself earlier.
    pub next_removal: Option<Time>,
}

/// A reference from an inbox to a message.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Item {
    pub message: Number,
    /// Given out when the message came due. The list is in this order.
    pub position: Number,
    pub shelf: Shelf,
    pub category: Option<Name>,
    pub body_bytes: u32,
    pub sent_at: Time,
    pub remove_at: Option<Time>,
    /// Another address of its message may reach the same recipient, or asks whether this was read.
    pub needs_tombstone: bool,
}

/// Stands in the place of a removed item, for the other addresses of its message.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tombstone {
    pub notice: Notice,
}

/// Items are kept apart by state, so that a filter or a poll never reads past items that it does
/// not want.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shelf {
    pub notice: Notice,
    pub archived: bool,
}

/// How much notice the recipient has taken. Read implies seen.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Notice {
    #[default]
    Unseen,
    Seen,
    Read,
}

/// Of the items that are not archived.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Counts {
    pub total: u64,
    pub unread: u64,
    pub unseen: u64,
}

impl Shelf {
    const COUNT: usize = 6;

    fn all() -> impl Iterator<Item = Self> {
        let notices = [Notice::Unseen, Notice::Seen, Notice::Read];
        [false, true]
            .into_iter()
            .flat_map(move |archived| notices.map(|notice| Self { notice, archived }))
    }

    pub(crate) fn index(self) -> usize {
        usize::from(self.archived) * 3 + self.notice as usize
    }

    pub fn is_read(self) -> bool {
        self.notice == Notice::Read
    }

    pub fn is_seen(self) -> bool {
        self.notice >= Notice::Seen
    }
}

impl Item {
    pub fn new(head: &Head, delivery: &Delivery, position: Number, now: Time) -> Self {
        Self {
            message: head.number,
            position,
            shelf: Shelf::default(),
            category: head.category.clone(),
            body_bytes: delivery.body_bytes,
            sent_at: now,
            remove_at: head.remove_after.map(|span| delivery.due_at + span),
            needs_tombstone: head.needs_tombstones,
        }
    }

    /// See [`Feed::next_position`](crate::feed::Feed::next_position).
    pub fn is_from_post(&self) -> bool {
        self.position.0.is_multiple_of(2)
    }

    /// It is stored under each of these.
    pub fn keys(&self, recipient: &str) -> impl Iterator<Item = Key> {
        let removal = self.remove_at.map(|at| Key::removal(recipient, at, self.message));
        [Key::shelved(recipient, self.shelf, self.position), Key::item(recipient, self.message)]
            .into_iter()
            .chain(removal)
    }
}

/// How many of the items fit into one answer. The first always does.
pub fn fitting(items: &[Item]) -> usize {
    let mut bytes = 0;
    let fits = |item: &&Item| {
        bytes += item.body_bytes as usize;
        bytes <= ANSWER_BYTES_MAX
    };
    items.iter().take_while(fits).count().max(items.len().min(1))
}

impl Inbox {
    /// Takes note of an item that was added, moved or removed.
    pub fn observe(&mut self, before: Option<&Item>, after: Option<&Item>) {
        if let Some(item) = before {
            self.by_shelf[item.shelf.index()] -= 1;
        }
        if let Some(item) = after {
            self.by_shelf[item.shelf.index()] += 1;
            self.last_position = self.last_position.max(item.position);
            self.next_removal = self.next_removal.into_iter().chain(item.remove_at).min();
        }
        self.version += 1;
    }

    /// Call before the plan's items are added and removed.
    pub fn caught_up(&mut self, plan: &CatchUp) {
        (self.watermark, self.next_removal) = (plan.watermark, plan.next_removal);
        self.has_collected |= !plan.collect.is_empty();
    }

    /// After all that is there, also where several writers give out numbers. See
    /// [`Feed::next_position`](crate::feed::Feed::next_position).
    pub fn next_position(&self, fresh: Number) -> Number {
        Number(fresh.max(self.last_position.plus(1)).0 | 1)
    }

    pub fn counts(&self) -> Counts {
        let [unseen, seen, read, ..] = self.by_shelf;
        Counts { total: unseen + seen + read, unread: unseen + seen, unseen }
    }

    /// The scans that find the items at or before `last` on the wanted shelves.
    pub fn scans(
        &self,
        recipient: &str,
        is_wanted: impl Fn(Shelf) -> bool,
        last: Number,
        order: Order,
        limit: usize,
    ) -> Vec<RecordScan> {
        let key = |shelf, position| Key::shelved(recipient, shelf, position);
        Shelf::all()
            .filter(|&shelf| self.by_shelf[shelf.index()] > 0 && is_wanted(shelf))
            .map(|shelf| RecordScan::between(key(shelf, Number(0)), key(shelf, last), order, limit))
            .collect()
    }
}

/// Which items to list.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ItemQuery {
    /// Up to 1,000. Default: 20.
    pub limit: Option<usize>,
    /// The `next` of the page before.
    pub cursor: Option<String>,
    /// `true` for unread items only, `false` for read ones.
    pub unread: Option<bool>,
    /// `true` for unseen items only, `false` for seen ones.
    pub unseen: Option<bool>,
    /// `true` for the archived items in place of the others.
    pub archived: Option<bool>,
    pub category: Option<String>,
}

impl ItemQuery {
    pub fn paging(&self) -> Result<Paging, Invalid> {
        paging(self.limit.unwrap_or(20), self.cursor.as_deref())
    }

    pub fn wants_shelf(&self, shelf: Shelf) -> bool {
        shelf.archived == self.archived.unwrap_or(false)
            && self.unread.is_none_or(|unread| unread != shelf.is_read())
            && self.unseen.is_none_or(|unseen| unseen != shelf.is_seen())
    }

    pub fn wants(&self, item: &Item) -> bool {
        self.category.as_deref().is_none_or(|category| item.category.as_deref() == Some(category))
    }
}

/// Changes the state of the items in `ids`, or of `all`.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with ids or all, and read, seen or archived")]
pub struct Mark {
    pub ids: Option<Vec<String>>,
    pub all: Option<bool>,
    /// With `all`: only this item and older ones, to spare what arrived unnoticed.
    pub until: Option<String>,
    /// Read implies seen.
    pub read: Option<bool>,
    pub seen: Option<bool>,
    pub archived: Option<bool>,
}

/// What a [`Mark`] does to each of its items.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marking {
    pub read: Option<bool>,
    pub seen: Option<bool>,
    pub archived: Option<bool>,
}

impl Mark {
    pub fn marking(&self) -> Result<Marking, Invalid> {
        let Self { read, seen, archived, .. } = *self;
        let all = self.all == Some(true);
        check_count("ids", self.ids.as_ref().map_or(0, Vec::len), IDS_MAX)?;
        if all == self.ids.is_some() {
            Err(Invalid::new("ids", "give either `ids` or `\"all\": true`"))
        } else if !all && self.until.is_some() {
            Err(Invalid::new("until", "goes with `\"all\": true`, not with `ids`"))
        } else if (read, seen, archived) == (None, None, None) {
            Err(Invalid::new(
                "read",
                "nothing to change; give any of `read`, `seen` and `archived`",
            ))
        } else if (read, seen) == (Some(true), Some(false)) {
            Err(Invalid::new("seen", "a read item is also seen; leave `seen` out"))
        } else {
            Ok(Marking { read, seen, archived })
        }
    }
}

impl Marking {
    pub fn apply(self, shelf: Shelf) -> Shelf {
        let notice = match (self.read, self.seen) {
            (Some(true), _) => Notice::Read,
            (_, Some(false)) => Notice::Unseen,
            (Some(false), Some(true)) => Notice::Seen,
            (Some(false), None) => shelf.notice.min(Notice::Seen),
            (None, Some(true)) => shelf.notice.max(Notice::Seen),
            (None, None) => shelf.notice,
        };
        Shelf { notice, archived: self.archived.unwrap_or(shelf.archived) }
    }
}
