//! What inboxes promise, done the plain way: each broadcast is fanned out, and each list is searched.

use std::collections::{BTreeMap, BTreeSet};

use tidings_core::inbox::{Counts, ItemQuery, Marking};
use tidings_core::time::{Span, Time};

pub const RECIPIENTS: [&str; 4] = ["ana", "acme", "acme:bo", "acme:driver:42"];

#[derive(Debug, Clone)]
pub struct Notice {
    pub to: Vec<&'static str>,
    pub category: Option<&'static str>,
    pub delay: Option<Span>,
    pub ttl: Option<Span>,
    pub remove_after: Option<Span>,
}

/// An item as its owner sees it. A message's id is its index among those sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shown {
    pub id: usize,
    pub read: bool,
    pub seen: bool,
    pub archived: bool,
}

pub struct Model {
    pub now: Time,
    sent: Vec<Sent>,
    inboxes: BTreeMap<&'static str, Inbox>,
}

struct Sent {
    notice: Notice,
    due_at: Time,
    pending: Vec<&'static str>,
    collected_by: BTreeSet<&'static str>,
    read_by: BTreeSet<&'static str>,
}

#[derive(Default)]
struct Inbox {
    /// In the order that they came due.
    entries: Vec<Entry>,
    topics: BTreeSet<&'static str>,
    joined_at: Option<Time>,
}

struct Entry {
    shown: Shown,
    /// Until it is collected.
    offer: Option<Offer>,
}

struct Offer {
    ends_at: Time,
    /// `None` if it came by a topic, which `joined_at` does not hold back.
    broadcast_at: Option<Time>,
}

impl Sent {
    fn is_removed(&self, now: Time) -> bool {
        self.notice.remove_after.is_some_and(|span| now >= self.due_at + span)
    }
}

impl Inbox {
    fn is_reached_by(&self, recipient: &str, address: &str) -> bool {
        match address.split_once(':') {
            None => true,
            Some(("broadcast", group)) => recipient.starts_with(&format!("{group}:")),
            Some(("topic", topic)) => self.topics.contains(topic),
            Some((_, name)) => name == recipient,
        }
    }
}

impl Model {
    pub fn new(now: Time) -> Self {
        Self {
            now,
            sent: Vec::new(),
            inboxes: RECIPIENTS.map(|one| (one, Inbox::default())).into(),
        }
    }

    pub fn sent_count(&self) -> usize {
        self.sent.len()
    }

    pub fn send(&mut self, notice: Notice) {
        self.sent.push(Sent {
            due_at: self.now + notice.delay.unwrap_or(Span::ZERO),
            pending: notice.to.clone(),
            notice,
            collected_by: BTreeSet::new(),
            read_by: BTreeSet::new(),
        });
        self.advance(Span::ZERO);
    }

    pub fn advance(&mut self, span: Span) {
        self.now = self.now + span;
        let mut due =
            Vec::from_iter((0..self.sent.len()).filter(|&id| self.sent[id].due_at <= self.now));
        due.sort_by_key(|&id| self.sent[id].due_at);
        for id in due {
            for address in std::mem::take(&mut self.sent[id].pending) {
                self.deliver(id, address);
            }
        }
    }

    fn deliver(&mut self, id: usize, address: &str) {
        let (sent, is_direct) = (&mut self.sent[id], address.starts_with("inbox:"));
        let ends_at = sent.due_at + sent.notice.ttl.unwrap_or(Span::days(30));
        for (&recipient, inbox) in &mut self.inboxes {
            let is_late = self.now >= ends_at && sent.notice.ttl.is_some();
            if is_late || !inbox.is_reached_by(recipient, address) {
                continue;
            }
            let broadcast_at = address.starts_with("broadcast").then_some(self.now);
            let offer = (!is_direct).then_some(Offer { ends_at, broadcast_at });
            let shown = Shown { id, read: false, seen: false, archived: false };
            sent.collected_by.extend(is_direct.then_some(recipient));
            inbox.entries.push(Entry { shown, offer });
        }
    }

    /// Collects, and returns all of the items, oldest first.
    fn visit(&mut self, recipient: &'static str) -> impl Iterator<Item = &mut Shown> {
        let inbox = self.inboxes.get_mut(recipient).unwrap();
        inbox.entries.retain_mut(|entry| {
            let sent = &mut self.sent[entry.shown.id];
            !sent.is_removed(self.now)
                && entry.offer.take().is_none_or(|offer| {
                    self.now < offer.ends_at
                        && offer.broadcast_at.is_none_or(|at| Some(at) >= inbox.joined_at)
                        && sent.collected_by.insert(recipient)
                })
        });
        inbox.entries.iter_mut().map(|entry| &mut entry.shown)
    }

    /// Oldest first, archived or not.
    pub fn ids(&mut self, recipient: &'static str) -> Vec<usize> {
        self.visit(recipient).map(|item| item.id).collect()
    }

    pub fn list(&mut self, recipient: &'static str, query: &ItemQuery) -> Vec<Shown> {
        let items = Vec::from_iter(self.visit(recipient).map(|item| *item));
        let is_wanted = |item: &Shown| {
            let category = self.sent[item.id].notice.category;
            item.archived == query.archived.unwrap_or(false)
                && query.unread != Some(item.read)
                && query.unseen != Some(item.seen)
                && (query.category.is_none() || query.category.as_deref() == category)
        };
        items.into_iter().rev().filter(is_wanted).collect()
    }

    pub fn counts(&mut self, recipient: &'static str) -> Counts {
        let items = self.list(recipient, &ItemQuery::default());
        Counts {
            total: items.len() as u64,
            unread: items.iter().filter(|item| !item.read).count() as u64,
            unseen: items.iter().filter(|item| !item.seen).count() as u64,
        }
    }

    pub fn mark(&mut self, recipient: &'static str, ids: &[usize], marking: Marking) {
        let mut marked = Vec::new();
        for item in self.visit(recipient).filter(|item| ids.contains(&item.id)) {
            item.read = marking.read.unwrap_or(item.read) && marking.seen != Some(false);
            item.seen = marking.seen.unwrap_or(item.seen) || item.read;
            item.archived = marking.archived.unwrap_or(item.archived);
            marked.push(*item);
        }
        for item in marked {
            let read_by = &mut self.sent[item.id].read_by;
            read_by.remove(recipient);
            read_by.extend(item.read.then_some(recipient));
        }
    }

    pub fn poll(&mut self, recipient: &'static str) -> Vec<Shown> {
        let new = self.visit(recipient).filter(|item| !item.seen && !item.archived).take(100);
        new.map(|item| {
            item.seen = true;
            *item
        })
        .collect()
    }

    /// Returns whether it was there.
    pub fn delete(&mut self, recipient: &'static str, id: usize) -> bool {
        let was_there = self.ids(recipient).contains(&id);
        self.inbox(recipient).entries.retain(|entry| entry.shown.id != id);
        was_there
    }

    pub fn set_subscribed(&mut self, recipient: &'static str, topic: &'static str, is_on: bool) {
        self.ids(recipient);
        let topics = &mut self.inbox(recipient).topics;
        topics.remove(topic);
        topics.extend(is_on.then_some(topic));
    }

    /// Never moves it earlier: nothing is promised about the broadcasts that this would uncover.
    pub fn join(&mut self, recipient: &'static str, at: Time) -> Option<Time> {
        let inbox = self.inbox(recipient);
        inbox.joined_at = inbox.joined_at.max(Some(at));
        inbox.joined_at
    }

    pub fn recall(&mut self, id: usize) {
        self.sent[id].pending.clear();
        for inbox in self.inboxes.values_mut() {
            inbox.entries.retain(|entry| entry.shown.id != id);
        }
    }

    pub fn erase(&mut self, recipient: &'static str) {
        *self.inbox(recipient) = Inbox::default();
        for sent in &mut self.sent {
            sent.pending.retain(|address| address.strip_prefix("inbox:") != Some(recipient));
        }
    }

    /// How many collected it, and how many read it.
    pub fn reach(&self, id: usize) -> (i64, i64) {
        let sent = &self.sent[id];
        (sent.collected_by.len() as i64, sent.read_by.len() as i64)
    }

    fn inbox(&mut self, recipient: &str) -> &mut Inbox {
        self.inboxes.get_mut(recipient).unwrap()
    }
}
