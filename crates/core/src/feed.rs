//! Broadcasts and topic messages: each is stored once, as a post, and collected on visit.

use serde::{Deserialize, Serialize};

use crate::Name;
use crate::address::{BROADCAST, INBOX, Route, TOPIC};
use crate::delivery::{Delivery, Status};
use crate::inbox::{Inbox, Item};
use crate::index::{Entry, Order, limit_for_each, merge};
use crate::job::SLICE;
use crate::number::Number;
use crate::profile::Profile;
use crate::record::{Kept, Key, Record, RecordScan};
use crate::stored::Head;
use crate::time::Time;

/// The audience under which recalls are posted. It is not the post's own, because a recipient who
/// has since left a topic must learn of them too.
pub const RECALLS: &str = "recalls";

/// Gives posts and recalls their positions. Each of them changes this record, so positions are in
/// the order of the commits, and nothing appears behind an inbox's watermark.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Feed {
    pub last: Number,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Post {
    /// What each inbox gets a copy of.
    pub item: Item,
    /// When its `ttl` runs out, and the post is deleted.
    pub ends_at: Time,
    pub is_broadcast: bool,
    pub is_required: bool,
}

/// Takes a post back from those who collected it. It is kept for good: they may stay away for years.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recall {
    pub message: Number,
    pub position: Number,
}

/// How many inboxes collected a message's posts, and how many have it marked read. Each writer
/// keeps its own, as with tallies.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reach {
    pub collected: i64,
    pub read: i64,
    /// How many still have an item that they collected.
    pub held: i64,
}

impl Reach {
    /// Adds up the writers' parts. A delivery to one inbox counts as collected, and costs no record.
    pub fn total<'a>(parts: impl Iterator<Item = &'a Self>, deliveries: &[Delivery]) -> Self {
        let direct = deliveries.iter().filter(|one| {
            matches!(one.to.route(), Route::Inbox { .. }) && one.status() == Status::Delivered
        });
        parts.fold(Self { collected: direct.count() as i64, ..Self::default() }, |sum, part| Self {
            collected: sum.collected + part.collected,
            read: sum.read + part.read,
            held: sum.held + part.held,
        })
    }
}

impl Feed {
    /// `fresh` is the first of two new numbers. Posts have even positions and direct items odd ones,
    /// so that they never meet in an inbox.
    pub fn next_position(&mut self, fresh: Number) -> Number {
        self.last = Number(fresh.max(self.last.plus(1)).0.next_multiple_of(2));
        self.last
    }
}

impl Post {
    pub fn new(item: Item, head: &Head, delivery: &Delivery) -> Self {
        let ends_at =
            delivery.expires_at().into_iter().chain(item.remove_at).min().unwrap_or(Time(i64::MAX));
        Self {
            item,
            ends_at,
            is_broadcast: delivery.to.route() == Route::Broadcast,
            is_required: head.is_required,
        }
    }
}

/// A recipient's call on their inbox, which first brings it up to date.
pub struct Visit<'a> {
    pub recipient: &'a str,
    pub inbox: Inbox,
    pub profile: Profile,
    pub feed: Feed,
    pub now: Time,
}

/// One slice of bringing an inbox up to date.
#[derive(Debug, PartialEq, Eq)]
pub struct CatchUp {
    pub collect: Vec<Item>,
    /// The messages whose items go, if they are there.
    pub remove: Vec<Number>,
    pub watermark: Number,
    pub next_removal: Option<Time>,
    pub is_complete: bool,
}

impl Visit<'_> {
    /// What [`Visit::catch_up`] must be given. None, if the inbox is plainly up to date.
    pub fn scans(&self) -> Vec<RecordScan> {
        let audiences = self.unread_audiences();
        let limit = limit_for_each(audiences.len(), SLICE);
        let posts = audiences.iter().map(|audience| {
            let first = Key::post(audience, self.inbox.watermark.plus(1));
            RecordScan::between(first, Key::post(audience, self.feed.last), Order::Ascending, limit)
        });
        let removals = self.is_removal_due().then(|| {
            let key = |time, message| Key::removal(self.recipient, time, message);
            RecordScan::between(
                key(Time(0), Number(0)),
                key(Time(i64::MAX), Number::MAX),
                Order::Ascending,
                SLICE + 1,
            )
        });
        posts.chain(removals).collect()
    }

    fn unread_audiences(&self) -> Vec<Name> {
        if self.feed.last <= self.inbox.watermark {
            return Vec::new();
        }
        let mut audiences = self.profile.audiences(self.recipient);
        audiences.extend(self.inbox.has_collected.then_some(RECALLS.into()));
        audiences
    }

    fn is_removal_due(&self) -> bool {
        self.inbox.next_removal.is_some_and(|at| at <= self.now)
    }

    /// `None` if there is nothing to do, and so nothing to write.
    pub fn catch_up(&self, found: &[Vec<(Key, Record)>]) -> Option<CatchUp> {
        let (feeds, removals) = found.split_at(found.len() - usize::from(self.is_removal_due()));
        let mut plan = self.read_feeds(feeds);
        if let [removals] = removals {
            let mut items = removals.iter().filter_map(|(_, record)| Item::of(record)).peekable();
            for _ in 0..SLICE {
                plan.remove.extend(
                    items.next_if(|item| item.remove_at <= Some(self.now)).map(|item| item.message),
                );
            }
            plan.next_removal = items.peek().and_then(|item| item.remove_at);
            plan.is_complete &= plan.next_removal.is_none_or(|at| at > self.now);
        }
        // A live post that is passed over counts too, so that it is judged only once.
        let is_live = |(_, record): &(Key, Record)| {
            Post::of(record).is_none_or(|post| self.now < post.ends_at)
        };
        let is_idle = plan.is_complete && !feeds.iter().flatten().any(is_live);
        (!is_idle || self.is_removal_due()).then_some(plan)
    }

    fn read_feeds(&self, feeds: &[Vec<(Key, Record)>]) -> CatchUp {
        let positions = feeds.iter().map(|feed| {
            feed.iter().map(|(_, record)| Entry::by_number(position(record))).collect()
        });
        let merged =
            merge(positions.collect(), Order::Ascending, limit_for_each(feeds.len(), SLICE), SLICE);
        let last = merged.entries.last().filter(|_| merged.has_more);
        let watermark = last.map_or(self.feed.last.max(self.inbox.watermark), |entry| entry.number);
        let mut records: Vec<&Record> = feeds.iter().flatten().map(|(_, record)| record).collect();
        records.retain(|record| position(record) <= watermark);
        records.sort_by_key(|record| position(record));
        let posts =
            records.iter().copied().filter_map(Post::of).filter(|post| self.may_collect(post));
        CatchUp {
            collect: posts.map(|post| post.item.clone()).collect(),
            remove: records
                .iter()
                .copied()
                .filter_map(Recall::of)
                .map(|recall| recall.message)
                .collect(),
            watermark,
            next_removal: self.inbox.next_removal,
            is_complete: !merged.has_more,
        }
    }

    fn may_collect(&self, post: &Post) -> bool {
        let is_from_before_joining =
            post.is_broadcast && Some(post.item.sent_at) < self.profile.joined_at;
        let mutes = |destination| {
            self.profile.preferences.mutes(post.item.category.as_deref(), destination)
        };
        let is_muted = !post.is_required
            && (mutes(INBOX) || mutes(if post.is_broadcast { BROADCAST } else { TOPIC }));
        self.now < post.ends_at && !is_from_before_joining && !is_muted
    }
}

fn position(record: &Record) -> Number {
    match record {
        Record::Post(post) => post.item.position,
        Record::Recall(recall) => recall.position,
        _ => Number(0),
    }
}
