//! An inbox, live. It sends state and not a log: a snapshot, then changes, and a new snapshot
//! whenever a change may have been missed.

use std::sync::Arc;
use std::time::Duration;

use tidings_core::Name;
use tidings_core::feed::{RECALLS, Visit};
use tidings_core::inbox::{Counts, Inbox, ItemQuery};
use tidings_core::log::Paging;
use tidings_core::number::Number;
use tidings_core::profile::Profile;
use tidings_core::record::Key;
use tidings_core::time::Time;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;

use crate::commit::InboxChange;
use crate::inbox::{InboxItem, InboxPage, read_page};
use crate::listeners::{Listener, Notice, Subject};
use crate::visit::checked;
use crate::{Engine, Error, Result, reading};

pub const STREAMS_MAX: usize = 100_000;
/// How often a stream looks for what no wake-up told it of. Rare, because streams are many.
const SLOW_POLL_SECONDS: std::ops::Range<u64> = 15..30;

#[derive(Debug, Clone)]
pub enum InboxEvent {
    Snapshot(InboxPage),
    /// New or changed.
    Item {
        item: Box<InboxItem>,
        counts: Counts,
    },
    Removed {
        id: Arc<str>,
        counts: Counts,
    },
}

pub struct InboxStream {
    engine: Engine,
    recipient: Name,
    paging: Paging,
    listener: Listener,
    /// Of the inbox as the client has it. `None` when it needs a snapshot.
    version: Option<u64>,
    locale: Option<String>,
    next_look: Instant,
    _seat: OwnedSemaphorePermit,
}

impl Engine {
    pub fn open_streams(&self, recipient: &str) -> usize {
        self.shared.waiting.listeners.count(&Subject::Recipient(recipient.into()))
    }

    /// `limit` is the length of the page in a snapshot.
    pub fn stream(&self, recipient: &str, limit: Option<usize>) -> Result<InboxStream> {
        let (recipient, paging) =
            (checked(recipient)?, ItemQuery { limit, ..ItemQuery::default() }.paging()?);
        let _seat =
            self.shared.stream_seats.clone().try_acquire_owned().map_err(|_| Error::Busy)?;
        let mut listener = self.shared.waiting.listeners.listener();
        // Before the first snapshot, so that nothing falls between the two.
        listener.listen_to(subjects(&recipient, Profile::default().audiences(&recipient)));
        Ok(InboxStream {
            engine: self.clone(),
            recipient,
            paging,
            listener,
            version: None,
            locale: None,
            next_look: Instant::now(),
            _seat,
        })
    }
}

fn subjects(recipient: &str, audiences: Vec<Name>) -> Vec<Subject> {
    let audiences = audiences.into_iter().chain([RECALLS.into()]).map(Subject::Audience);
    audiences.chain([Subject::Recipient(recipient.into())]).collect()
}

fn state_of(visit: &Visit) -> (Inbox, Vec<Subject>, Option<String>) {
    (
        visit.inbox.clone(),
        subjects(visit.recipient, visit.profile.audiences(visit.recipient)),
        visit.profile.locale.clone(),
    )
}

impl InboxStream {
    /// `None` when the engine stops.
    pub async fn next(&mut self) -> Result<Option<InboxEvent>> {
        loop {
            let Some(version) = self.version else { return self.snapshot().await.map(Some) };
            let news = tokio::select! {
                biased;
                () = self.engine.shared.draining.cancelled() => return Ok(None),
                news = self.listener.next() => news,
                () = tokio::time::sleep_until(self.next_look) => Notice::Look,
            };
            match news {
                Notice::Change(change) if change.inbox.version <= version => {}
                Notice::Change(change) if change.inbox.version == version + 1 => {
                    match self.describe(change).await? {
                        Some(event) => return Ok(Some(event)),
                        None => self.version = None,
                    }
                }
                Notice::Change(_) => self.version = None,
                Notice::Corrected(message) => {
                    if let Some(event) = Box::pin(self.show_again(message, version)).await? {
                        return Ok(Some(event));
                    }
                }
                // Boxed, as is the look, so that an idle stream does not carry their state.
                Notice::Posted => Box::pin(self.engine.catch_up(&self.recipient)).await?,
                Notice::Look => Box::pin(self.look(version)).await?,
            }
        }
    }

    async fn snapshot(&mut self) -> Result<InboxEvent> {
        let paging = self.paging;
        let read = self.engine.visit_to_read(&self.recipient, move |snapshot, visit| {
            Ok((read_page(snapshot, visit, &ItemQuery::default(), paging)?, state_of(visit)))
        });
        let (page, (inbox, subjects, locale)) = Box::pin(read).await?;
        self.locale = locale;
        self.version = Some(inbox.version);
        self.plan_next_look(&inbox, subjects);
        Ok(InboxEvent::Snapshot(page))
    }

    /// Visits the inbox. What the visit changes comes back as news, like any other change.
    async fn look(&mut self, version: u64) -> Result<()> {
        let (inbox, subjects, locale) =
            self.engine.visit_to_read(&self.recipient, |_, visit| Ok(state_of(visit))).await?;
        if locale != self.locale || (inbox.version != version && !self.listener.has_changes()) {
            self.version = None;
        }
        self.plan_next_look(&inbox, subjects);
        Ok(())
    }

    fn plan_next_look(&mut self, inbox: &Inbox, subjects: Vec<Subject>) {
        // A post to a new audience may have come just before the listening began.
        let pause =
            if self.listener.listen_to(subjects) { 0 } else { fastrand::u64(SLOW_POLL_SECONDS) };
        self.next_look = Instant::now() + Duration::from_secs(pause);
        self.look_no_later_than(inbox.next_removal);
    }

    fn look_no_later_than(&mut self, time: Option<Time>) {
        let at = time.map(|time| Instant::now() + Duration::from(time - self.engine.now()));
        self.next_look = at.map_or(self.next_look, |at| at.min(self.next_look));
    }

    /// `None` if the inbox does not have the message, or has changed so that a snapshot will show it.
    async fn show_again(&mut self, message: Number, version: u64) -> Result<Option<InboxEvent>> {
        let recipient = self.recipient.clone();
        let read = self.engine.read(move |snapshot| {
            let inbox = reading::record(snapshot, Key::inbox(&recipient))?.unwrap_or_default();
            let item = reading::record(snapshot, Key::item(&recipient, message))?;
            Ok(InboxChange { recipient, inbox, message, item })
        });
        match read.await? {
            InboxChange { item: None, .. } => Ok(None),
            change if change.inbox.version == version => self.describe(change).await,
            _ => {
                self.version = None;
                Ok(None)
            }
        }
    }

    /// `None` if the message is no longer there to describe it.
    async fn describe(&mut self, change: InboxChange) -> Result<Option<InboxEvent>> {
        let InboxChange { inbox, message, item, .. } = change;
        self.version = Some(inbox.version);
        self.look_no_later_than(inbox.next_removal);
        let counts = inbox.counts();
        let message = self
            .engine
            .read(move |snapshot| Ok(snapshot.messages(&[message])?.pop().flatten()))
            .await?;
        Ok(message.map(|message| match item {
            Some(item) => InboxEvent::Item {
                item: Box::new(InboxItem { item, message, locale: self.locale.clone() }),
                counts,
            },
            None => InboxEvent::Removed { id: message.head.id, counts },
        }))
    }
}
