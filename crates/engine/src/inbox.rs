//! A recipient's calls on their items.

use std::sync::Arc;

use tidings_core::address::Address;
use tidings_core::feed::Visit;
use tidings_core::inbox::{Counts, Item, ItemQuery, Mark, Marking, fitting};
use tidings_core::index::Order;
use tidings_core::job::{SLICE, Task};
use tidings_core::limits::{POLL_MAX, WAIT_MAX};
use tidings_core::log::Paging;
use tidings_core::number::Number;
use tidings_core::profile::Profile;
use tidings_core::record::Key;
use tidings_core::stored::StoredMessage;
use tidings_store::Snapshot;

use crate::commit::Commit;
use crate::reading::{self, SLICES_FOR_EACH_SNAPSHOT, all_referred, shelved_items};
use crate::{Engine, Error, Result, visit};

#[derive(Debug, Clone)]
pub struct InboxItem {
    pub item: Item,
    pub message: StoredMessage,
    /// The recipient's.
    pub locale: Option<String>,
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
        let mut paging = query.paging()?;
        loop {
            let query = query.clone();
            let read = move |snapshot: &mut dyn Snapshot, visit: &Visit| {
                read_page(snapshot, visit, &query, paging)
            };
            match self.visit_to_read(recipient, read).await? {
                // A long search for a rare category gives way to other readers now and then.
                InboxPage { items, next: Some(next), .. } if items.is_empty() => {
                    paging.first = next
                }
                page => return Ok(page),
            }
        }
    }

    /// A page as it is stored. Unlike a visit, this collects no broadcasts.
    pub async fn peek(&self, recipient: &str, query: ItemQuery) -> Result<InboxPage> {
        let (recipient, paging, now) = (visit::checked(recipient)?, query.paging()?, self.now());
        self.read(move |snapshot| {
            let visit = visit::load(snapshot, &recipient, now)?;
            read_page(snapshot, &visit, &query, paging)
        })
        .await
    }

    pub async fn item(&self, recipient: &str, id: &str) -> Result<InboxItem> {
        let id = id.to_owned();
        self.visit_to_read(recipient, move |snapshot, visit| {
            let head = reading::head_by_id(snapshot, &id)?;
            let item =
                head.map(|head| reading::record(snapshot, Key::item(visit.recipient, head.number)));
            let items = with_messages(
                snapshot,
                item.transpose()?.flatten().into_iter().collect(),
                &visit.profile,
            )?;
            items.into_iter().next().ok_or_else(|| no_item(&id))
        })
        .await
    }

    pub async fn counts(&self, recipient: &str) -> Result<Counts> {
        self.visit_to_read(recipient, |_, visit| Ok(visit.inbox.counts())).await
    }

    /// The oldest unseen items, now marked seen. No two polls get the same item.
    pub async fn poll(&self, recipient: &str) -> Result<(Vec<InboxItem>, Counts)> {
        // Most polls find nothing, and need no commit.
        let counts = self.counts(recipient).await?;
        if counts.unseen == 0 {
            return Ok((Vec::new(), counts));
        }
        self.visit_to_change(recipient, POLL_MAX, |commit, recipient| {
            let is_new = |shelf| shelf == Default::default();
            let scans = commit.inbox(recipient)?.scans(
                recipient,
                is_new,
                Number::MAX,
                Order::Ascending,
                POLL_MAX,
            );
            let mut items = shelved_items(commit.set.flushed()?, &scans)?;
            items.truncate(fitting(&items));
            let items = commit.mark_items(
                recipient,
                items,
                Marking { seen: Some(true), ..Marking::default() },
            )?;
            let profile = commit.profile_of(Some(recipient))?;
            Ok((
                with_messages(commit.set.flushed()?, items, &profile)?,
                commit.inbox(recipient)?.counts(),
            ))
        })
        .await
    }

    /// Ids that are not in the inbox are passed over: another device may have deleted them.
    pub async fn mark(&self, recipient: &str, mark: Mark) -> Result<Counts> {
        let marking = mark.marking()?;
        let Some(ids) = mark.ids else {
            return self.mark_all(recipient, marking, mark.until).await;
        };
        let ids: Vec<Arc<str>> = ids.into_iter().map(Arc::from).collect();
        self.visit_to_change(recipient, ids.len(), move |commit, recipient| {
            let items = find_items(commit, recipient, &ids)?;
            commit.mark_items(recipient, items, marking)?;
            Ok(commit.inbox(recipient)?.counts())
        })
        .await
    }

    async fn mark_all(
        &self,
        recipient: &str,
        marking: Marking,
        until: Option<String>,
    ) -> Result<Counts> {
        let until = until.map(Arc::from);
        let start = self.visit_to_change(recipient, SLICE, move |commit, recipient| {
            let last = match &until {
                Some(id) => position_of(commit, recipient, id)?,
                None => commit.inbox(recipient)?.last_position,
            };
            Ok(commit.start_job(Task::Mark { recipient: recipient.into(), marking, last })?)
        });
        self.follow(start.await?, WAIT_MAX.into()).await?;
        self.counts(recipient).await
    }

    pub async fn delete_item(&self, recipient: &str, id: &str) -> Result<Counts> {
        let ids = [Arc::from(id)];
        self.visit_to_change(recipient, 1, move |commit, recipient| {
            let item =
                find_items(commit, recipient, &ids)?.pop().ok_or_else(|| no_item(&ids[0]))?;
            commit.dismiss_item(recipient, &item)?;
            Ok(commit.inbox(recipient)?.counts())
        })
        .await
    }
}

fn no_item(id: &str) -> Error {
    Error::not_found("item of this inbox", id)
}

pub(crate) fn read_page(
    snapshot: &mut dyn Snapshot,
    visit: &Visit,
    query: &ItemQuery,
    paging: Paging,
) -> Result<InboxPage> {
    let Visit { recipient, inbox, .. } = visit;
    let (mut items, mut from, mut limit) = (Vec::new(), Some(paging.first), paging.limit + 1);
    for _ in 0..SLICES_FOR_EACH_SNAPSHOT {
        let Some(last) = from.filter(|_| items.len() <= paging.limit) else { break };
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
    let next = items.get(length).map(|item| item.position).or(from);
    items.truncate(length);
    Ok(InboxPage {
        items: with_messages(snapshot, items, &visit.profile)?,
        next,
        counts: inbox.counts(),
    })
}

fn with_messages(
    snapshot: &mut dyn Snapshot,
    items: Vec<Item>,
    profile: &Profile,
) -> Result<Vec<InboxItem>> {
    let numbers: Vec<Number> = items.iter().map(|item| item.message).collect();
    let messages = all_referred(snapshot.messages(&numbers)?)?;
    Ok(items
        .into_iter()
        .zip(messages)
        .map(|(item, message)| InboxItem { item, message, locale: profile.locale.clone() })
        .collect())
}

fn find_items(commit: &mut Commit, recipient: &str, ids: &[Arc<str>]) -> Result<Vec<Item>> {
    ids.iter().for_each(|id| commit.set.want_id(id));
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

/// The position that the item has or had. Any other id gives one below all items, and no error: a
/// recipient must not learn which ids exist.
fn position_of(commit: &mut Commit, recipient: &str, id: &Arc<str>) -> Result<Number> {
    let Some(head) = commit.set.head_by_id(id)?.cloned() else { return Ok(Number(0)) };
    if let Some(item) = commit.item(recipient, head.number)? {
        return Ok(item.position);
    }
    let profile: Profile = commit.set.record_or_default(&Key::profile(recipient))?;
    let mut own = profile.audiences(recipient);
    own.push(Address::inbox(recipient).into());
    let deliveries = commit.set.deliveries(&head.deliveries().collect::<Vec<_>>())?;
    let reached =
        deliveries.iter().filter(|one| own.iter().any(|address| address == one.to.as_str()));
    Ok(reached.filter_map(|one| one.state.position()).min().unwrap_or_default())
}
