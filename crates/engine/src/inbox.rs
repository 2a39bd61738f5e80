//! A recipient's calls on their inbox.

use std::sync::Arc;

use tidings_core::Name;
use tidings_core::inbox::{Counts, Inbox, Item, ItemQuery, Mark, Marking};
use tidings_core::index::Order;
use tidings_core::invalid::check_name;
use tidings_core::job::{Job, SLICE, Task};
use tidings_core::limits::{ANSWER_BYTES_MAX, WAIT_MAX};
use tidings_core::log::Paging;
use tidings_core::number::Number;
use tidings_core::record::Key;
use tidings_core::stored::StoredMessage;
use tidings_store::Snapshot;

use crate::command::{BYTES_FOR_EACH_CHANGE, Command};
use crate::commit::Commit;
use crate::reading::{self, all_referred, shelved_items};
use crate::{Engine, Error, Result};

#[derive(Debug, Clone)]
pub struct InboxItem {
    pub item: Item,
    pub message: StoredMessage,
}

#[derive(Debug, Clone)]
pub struct InboxPage {
    pub items: Vec<InboxItem>,
    pub next: Option<Number>,
    pub counts: Counts,
}

impl Engine {
    /// Newest first.
    pub async fn items(&self, recipient: &str, query: ItemQuery) -> Result<InboxPage> {
        let (recipient, paging) = (checked(recipient)?, query.paging()?);
        self.read(move |snapshot| read_page(snapshot, &recipient, &query, paging)).await
    }

    pub async fn item(&self, recipient: &str, id: &str) -> Result<InboxItem> {
        let (recipient, id) = (checked(recipient)?, id.to_owned());
        self.read(move |snapshot| {
            let head = reading::head_by_id(snapshot, &id)?;
            let item =
                head.map(|head| reading::record(snapshot, Key::item(&recipient, head.number)));
            let items = with_messages(snapshot, item.transpose()?.flatten().into_iter().collect())?;
            items.into_iter().next().ok_or_else(|| no_item(&id))
        })
        .await
    }

    pub async fn counts(&self, recipient: &str) -> Result<Counts> {
        let recipient = checked(recipient)?;
        self.read(move |snapshot| Ok(read_inbox(snapshot, &recipient)?.counts())).await
    }

    /// Ids that are not in the inbox are passed over: another device may have deleted them.
    pub async fn mark(&self, recipient: &str, mark: Mark) -> Result<Counts> {
        let (recipient, marking) = (checked(recipient)?, mark.marking()?);
        if let Some(ids) = mark.ids {
            let ids = ids.into_iter().map(Arc::from).collect();
            return self.submit(MarkIds { recipient, marking, ids }).await;
        }
        let until = mark.until.map(Arc::from);
        let job = self.submit(MarkAll { recipient: recipient.clone(), marking, until }).await?;
        self.follow(job, WAIT_MAX.into()).await?;
        self.counts(&recipient).await
    }

    pub async fn delete_item(&self, recipient: &str, id: &str) -> Result<Counts> {
        self.submit(Delete { recipient: checked(recipient)?, id: id.into() }).await
    }
}

fn checked(recipient: &str) -> Result<Name> {
    check_name("recipient", recipient)?;
    Ok(recipient.into())
}

fn no_item(id: &str) -> Error {
    Error::not_found("item of this inbox", id)
}

fn read_inbox(snapshot: &mut dyn Snapshot, recipient: &str) -> Result<Inbox> {
    Ok(reading::record(snapshot, Key::inbox(recipient))?.unwrap_or_default())
}

fn read_page(
    snapshot: &mut dyn Snapshot,
    recipient: &str,
    query: &ItemQuery,
    paging: Paging,
) -> Result<InboxPage> {
    let inbox = read_inbox(snapshot, recipient)?;
    let (mut items, mut from, mut limit) = (Vec::new(), Some(paging.first), paging.limit + 1);
    while let Some(last) = from.filter(|_| items.len() <= paging.limit) {
        let scans = inbox.scans(
            recipient,
            |shelf| query.wants_shelf(shelf),
            last,
            Order::Descending,
            limit,
        );
        let slice = shelved_items(snapshot, &scans)?;
        from = slice.get(limit - 1).map(|item| item.position.previous());
        items.extend(slice.into_iter().filter(|item| query.wants(item)));
        limit = SLICE;
    }
    let length = fitting(&items).min(paging.limit);
    let next = items.get(length).map(|item| item.position);
    items.truncate(length);
    Ok(InboxPage { items: with_messages(snapshot, items)?, next, counts: inbox.counts() })
}

/// How many of the items fit into one answer.
fn fitting(items: &[Item]) -> usize {
    let mut bytes = 0;
    let fits = |item: &&Item| {
        bytes += item.body_bytes as usize;
        bytes <= ANSWER_BYTES_MAX
    };
    items.iter().take_while(fits).count()
}

fn with_messages(snapshot: &mut dyn Snapshot, items: Vec<Item>) -> Result<Vec<InboxItem>> {
    let numbers: Vec<Number> = items.iter().map(|item| item.message).collect();
    let messages = all_referred(snapshot.messages(&numbers)?)?;
    Ok(items.into_iter().zip(messages).map(|(item, message)| InboxItem { item, message }).collect())
}

fn find_items(commit: &mut Commit, recipient: &str, ids: &[Arc<str>]) -> Result<Vec<Item>> {
    let mut messages = Vec::new();
    for id in ids {
        messages.extend(commit.set.head_by_id(id)?.map(|head| head.number));
    }
    messages.sort_unstable();
    messages.dedup();
    messages.iter().for_each(|&message| commit.set.want_record(Key::item(recipient, message)));
    let items =
        messages.into_iter().filter_map(|message| commit.item(recipient, message).transpose());
    Ok(items.collect::<Result<_, _>>()?)
}

fn find_item(commit: &mut Commit, recipient: &str, id: &Arc<str>) -> Result<Item> {
    find_items(commit, recipient, std::slice::from_ref(id))?.pop().ok_or_else(|| no_item(id))
}

/// For an item that is gone, a position that only older items have.
fn position_of(commit: &mut Commit, recipient: &str, id: &Arc<str>) -> Result<Number> {
    let message = commit.set.head_by_id(id)?.ok_or_else(|| no_item(id))?.number;
    Ok(commit.item(recipient, message)?.map_or(message, |item| item.position))
}

struct MarkIds {
    recipient: Name,
    marking: Marking,
    ids: Vec<Arc<str>>,
}

impl Command for MarkIds {
    type Answer = Counts;

    fn weight_bytes(&self) -> usize {
        self.ids.len() * BYTES_FOR_EACH_CHANGE
    }

    fn announce(&self, commit: &mut Commit) {
        self.ids.iter().for_each(|id| commit.set.want_id(id));
        commit.set.want_record(Key::inbox(&self.recipient));
    }

    fn run(&self, commit: &mut Commit) -> Result<Counts> {
        for item in find_items(commit, &self.recipient, &self.ids)? {
            commit.mark_item(&self.recipient, &item, self.marking)?;
        }
        Ok(commit.counts(&self.recipient)?)
    }
}

struct MarkAll {
    recipient: Name,
    marking: Marking,
    until: Option<Arc<str>>,
}

impl Command for MarkAll {
    type Answer = Job;

    fn weight_bytes(&self) -> usize {
        SLICE * BYTES_FOR_EACH_CHANGE
    }

    fn run(&self, commit: &mut Commit) -> Result<Job> {
        let last = self
            .until
            .as_ref()
            .map_or(Ok(Number::MAX), |id| position_of(commit, &self.recipient, id))?;
        Ok(commit.start_job(Task::Mark {
            recipient: self.recipient.clone(),
            marking: self.marking,
            last,
        })?)
    }
}

struct Delete {
    recipient: Name,
    id: Arc<str>,
}

impl Command for Delete {
    type Answer = Counts;

    fn announce(&self, commit: &mut Commit) {
        commit.set.want_id(&self.id);
        commit.set.want_record(Key::inbox(&self.recipient));
    }

    fn run(&self, commit: &mut Commit) -> Result<Counts> {
        let item = find_item(commit, &self.recipient, &self.id)?;
        commit.remove_item(&self.recipient, item.message)?;
        Ok(commit.counts(&self.recipient)?)
    }
}
