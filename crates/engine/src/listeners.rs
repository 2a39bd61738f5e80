//! Tells open inbox streams what a commit changed.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;
use parking_lot::Mutex;
use tidings_core::Name;
use tidings_core::feed::RECALLS;
use tidings_core::number::Number;
use tokio::sync::Notify;

use crate::commit::InboxChange;
use crate::news::News;

/// A stream that falls further behind loses the oldest, sees the gap, and sends a new snapshot.
const CHANGES_MAX: usize = 256;

#[derive(Default)]
pub struct Listeners {
    registry: Mutex<HashMap<Subject, HashMap<u64, Arc<Mailbox>>>>,
    last_id: AtomicU64,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Subject {
    Recipient(Name),
    Audience(Name),
}

pub enum Notice {
    Change(InboxChange),
    /// Something was posted to one of its audiences.
    Posted,
    /// A message that was posted to one of its audiences says something else now.
    Corrected(Number),
    /// Its audiences may be others now, or something of it recalled.
    Look,
}

#[derive(Default)]
struct Mailbox {
    unread: Mutex<Unread>,
    bell: Notify,
}

#[derive(Default)]
struct Unread {
    changes: VecDeque<InboxChange>,
    corrected: Vec<Number>,
    posted: bool,
    look: bool,
}

pub struct Listener {
    listeners: Arc<Listeners>,
    id: u64,
    subjects: Vec<Subject>,
    mailbox: Arc<Mailbox>,
}

impl Listeners {
    /// It hears nothing until it is given subjects.
    pub fn listener(self: &Arc<Self>) -> Listener {
        let id = self.last_id.fetch_add(1, Ordering::Relaxed);
        Listener { listeners: self.clone(), id, subjects: Vec::new(), mailbox: Arc::default() }
    }

    pub fn count(&self, subject: &Subject) -> usize {
        self.registry.lock().get(subject).map_or(0, HashMap::len)
    }

    pub fn tell(&self, news: &News) {
        let registry = self.registry.lock();
        if registry.is_empty() {
            return;
        }
        let tell = |subject: Subject, note: &dyn Fn(&mut Unread)| {
            for mailbox in registry.get(&subject).into_iter().flat_map(HashMap::values) {
                note(&mut mailbox.unread.lock());
                mailbox.bell.notify_one();
            }
        };
        for change in &news.inbox_changes {
            tell(Subject::Recipient(change.recipient.clone()), &|unread| {
                unread.changes.drain(..unread.changes.len().saturating_sub(CHANGES_MAX - 1));
                unread.changes.push_back(change.clone());
            });
        }
        for (audience, message) in &news.corrected {
            tell(Subject::Audience(audience.clone()), &|unread| {
                if unread.corrected.len() < CHANGES_MAX && !unread.corrected.contains(message) {
                    unread.corrected.push(*message);
                }
            });
        }
        for recipient in &news.resubscribed {
            tell(Subject::Recipient(recipient.clone()), &|unread| unread.look = true);
        }
        for audience in &news.audiences {
            tell(Subject::Audience(audience.clone()), &|unread| match audience.as_str() {
                // Most inboxes do not have what was recalled, and a look costs no commit.
                RECALLS => unread.look = true,
                _ => unread.posted = true,
            });
        }
    }
}

impl Listener {
    /// Returns whether these are other subjects than before.
    pub fn listen_to(&mut self, subjects: Vec<Subject>) -> bool {
        if subjects == self.subjects {
            return false;
        }
        let mut registry = self.listeners.registry.lock();
        for subject in &self.subjects {
            let is_last = registry
                .get_mut(subject)
                .is_some_and(|all| all.remove(&self.id).is_some() && all.is_empty());
            if is_last {
                registry.remove(subject);
            }
        }
        for subject in &subjects {
            registry.entry(subject.clone()).or_default().insert(self.id, self.mailbox.clone());
        }
        self.subjects = subjects;
        true
    }

    pub fn has_changes(&self) -> bool {
        !self.mailbox.unread.lock().changes.is_empty()
    }

    pub async fn next(&self) -> Notice {
        loop {
            if let Some(news) = self.mailbox.unread.lock().take() {
                return news;
            }
            self.mailbox.bell.notified().await;
        }
    }
}

impl Unread {
    fn take(&mut self) -> Option<Notice> {
        if let Some(change) = self.changes.pop_front() {
            return Some(Notice::Change(change));
        }
        self.changes.shrink_to_fit();
        if let Some(message) = self.corrected.pop() {
            return Some(Notice::Corrected(message));
        }
        if std::mem::take(&mut self.look) {
            return Some(Notice::Look);
        }
        std::mem::take(&mut self.posted).then_some(Notice::Posted)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.listen_to(Vec::new());
    }
}
