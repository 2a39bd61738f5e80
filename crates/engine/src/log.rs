//! The send log: one message's story, and the list of deliveries.

use std::ops::RangeInclusive;
use std::sync::Arc;

use tidings_core::address::INBOX;
use tidings_core::claim::check_wait;
use tidings_core::delivery::{Delivery, Event, Status};
use tidings_core::feed::Reach;
use tidings_core::index::{Entry, List, Merged, Order, Scan, merge};
use tidings_core::job::SLICE;
use tidings_core::log::{Filter, LogQuery, Paging};
use tidings_core::number::Number;
use tidings_core::record::{Addressed, Kept, Key, RecordScan};
use tidings_core::stored::StoredMessage;
use tidings_core::time::Span;
use tidings_store::Snapshot;

use crate::commit::Commit;
use crate::reading::{self, SLICES_FOR_EACH_SNAPSHOT, Union, all_referred, numbers, referred};
use crate::{Engine, Error, Result};

#[derive(Debug, Clone)]
pub struct MessageLog {
    pub message: StoredMessage,
    pub deliveries: Vec<Delivery>,
    /// `None` if it has no address that leads to inboxes.
    pub reach: Option<Reach>,
}

#[derive(Debug, Clone)]
pub struct LogEntry {
    pub message_id: Arc<str>,
    pub delivery: Delivery,
}

#[derive(Debug, Clone)]
pub struct LogPage {
    pub entries: Vec<LogEntry>,
    pub next: Option<Number>,
}

impl MessageLog {
    pub fn has_ended(&self) -> bool {
        self.deliveries.iter().all(|delivery| delivery.status() != Status::Pending)
    }
}

impl Engine {
    /// With `wait`, answers once every delivery has ended.
    pub async fn message(&self, id: &str, wait: Option<Span>) -> Result<MessageLog> {
        let wait = check_wait(wait)?;
        let look = || {
            let id = id.to_owned();
            self.read(move |snapshot| read_message(snapshot, &id))
        };
        let log = look().await?;
        if wait == Span::ZERO || log.has_ended() {
            return Ok(log);
        }
        self.wait_for(log.message.head.number, wait.into(), look, MessageLog::has_ended).await
    }

    /// Cancels what is pending or dead, and takes the message back from inboxes.
    pub async fn recall(&self, id: &str) -> Result<MessageLog> {
        let owned = Arc::from(id);
        self.change(SLICE, move |commit| recall(commit, &owned)).await?;
        self.message(id, None).await
    }

    /// Newest first.
    pub async fn deliveries(&self, query: LogQuery) -> Result<LogPage> {
        let Paging { limit, first } = query.paging()?;
        let mut search = Search {
            filter: self.check_filter(query.filter()?).await?,
            from: Some(first),
            wanted: limit + 1,
            found: Vec::new(),
        };
        while !search.is_over() {
            search = self.read(move |snapshot| search.go_on(snapshot)).await?;
        }
        let mut entries = search.found;
        let next = entries.get(limit).map(|entry| entry.delivery.number);
        entries.truncate(limit);
        Ok(LogPage { entries, next })
    }
}

fn read_message(snapshot: &mut dyn Snapshot, id: &str) -> Result<MessageLog> {
    let head = reading::head_by_id(snapshot, id)?.ok_or_else(|| Error::not_found("message", id))?;
    let message = referred(snapshot.messages(&[head.number])?.pop().flatten())?;
    let deliveries = all_referred(snapshot.deliveries(&head.deliveries().collect::<Vec<_>>())?)?;
    let mut reach = None;
    if deliveries.iter().any(|delivery| delivery.to.is_local()) {
        let parts = snapshot.scan_records(&[RecordScan::reach(head.number)])?.concat();
        reach = Some(Reach::total(
            parts.iter().filter_map(|(_, record)| Reach::of(record)),
            &deliveries,
        ));
    }
    Ok(MessageLog { message, deliveries, reach })
}

struct Search {
    filter: Filter,
    /// The highest number not looked at yet. `None` at the end of the log.
    from: Option<Number>,
    wanted: usize,
    found: Vec<LogEntry>,
}

impl Search {
    fn is_over(&self) -> bool {
        self.from.is_none() || self.found.len() >= self.wanted
    }

    fn go_on(mut self, snapshot: &mut dyn Snapshot) -> Result<Self> {
        let tallies = reading::tallies(snapshot)?;
        for slice in 0..SLICES_FOR_EACH_SNAPSHOT {
            let Some(from) = self.from.filter(|_| !self.is_over()) else { break };
            let (lists, range) =
                (self.filter.lists_by_number(&tallies), self.filter.range(&tallies, from));
            let limit = if slice == 0 { self.wanted } else { SLICE };
            let merged = match self.filter.recipient() {
                Some(recipient) => newest_for(snapshot, recipient, range, limit)?,
                None => Union { lists, range, order: Order::Descending, limit }.read(snapshot)?,
            };
            self.from = merged
                .entries
                .last()
                .filter(|_| merged.has_more)
                .map(|last| last.number.previous());

            let mut deliveries = all_referred(snapshot.deliveries(&numbers(&merged.entries))?)?;
            deliveries.retain(|delivery| self.filter.matches(delivery));
            let messages: Vec<Number> =
                deliveries.iter().map(|delivery| delivery.message).collect();
            let heads = all_referred(snapshot.heads(&messages)?)?;
            let entries = heads.into_iter().zip(deliveries);
            self.found
                .extend(entries.map(|(head, delivery)| LogEntry { message_id: head.id, delivery }));
        }
        Ok(self)
    }
}

/// What goes to the recipient's inbox, together with what names them.
fn newest_for(
    snapshot: &mut dyn Snapshot,
    recipient: &str,
    range: RangeInclusive<Entry>,
    limit: usize,
) -> Result<Merged> {
    let ([first, last], order) = (
        [range.start(), range.end()].map(|end| Key::addressed(recipient, end.number)),
        Order::Descending,
    );
    let named = snapshot.scan_records(&[RecordScan::between(first, last, order, limit)])?.concat();
    let named = named
        .iter()
        .filter_map(|(_, record)| Addressed::of(record))
        .map(|one| Entry::by_number(one.0));
    let mut lists = snapshot.scan(&[Scan {
        list: List::To { destination: INBOX, place: recipient },
        range,
        order,
        limit,
    }])?;
    lists.push(named.collect());
    Ok(merge(lists, order, limit, limit))
}

fn recall(commit: &mut Commit, id: &Arc<str>) -> Result<()> {
    let head = commit.set.head_by_id(id)?.ok_or_else(|| Error::not_found("message", id))?;
    let deliveries: Vec<Number> = head.deliveries().collect();
    commit.want_for_local_delivery(&deliveries)?;
    for number in deliveries {
        commit.apply(number, Event::Recall)?;
    }
    Ok(())
}
