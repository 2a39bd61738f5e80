//! Changes to inboxes. Each goes through [`Commit::replace_item`], which keeps the counts right.

use serde::{Deserialize, Serialize};
use tidings_core::Name;
use tidings_core::feed::Reach;
use tidings_core::inbox::{Inbox, Item, Marking, Notice, Tombstone};
use tidings_core::number::Number;
use tidings_core::record::Key;
use tidings_store::Result;

use super::Commit;

/// One item added, changed or removed, for the inbox's open streams.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct InboxChange {
    pub recipient: Name,
    /// As it is after the change.
    pub inbox: Inbox,
    pub message: Number,
    pub item: Option<Item>,
}

impl Commit<'_> {
    pub fn inbox(&mut self, recipient: &str) -> Result<Inbox> {
        self.set.record_or_default(&Key::inbox(recipient))
    }

    pub fn edit_inbox(&mut self, recipient: &str) -> Result<&mut Inbox> {
        self.set.edit_record(&Key::inbox(recipient))
    }

    pub fn item(&mut self, recipient: &str, message: Number) -> Result<Option<Item>> {
        Ok(self.set.record(&Key::item(recipient, message))?.cloned())
    }

    /// Returns false if another address of the message has reached this recipient already.
    pub(super) fn add_item(&mut self, recipient: &str, item: Item) -> Result<bool> {
        if item.needs_tombstone
            && self.set.any_record(&Key::item(recipient, item.message))?.is_some()
        {
            return Ok(false);
        }
        self.replace_item(recipient, item.message, None, Some(item)).map(|()| true)
    }

    pub fn remove_item(&mut self, recipient: &str, item: &Item) -> Result<()> {
        self.replace_item(recipient, item.message, Some(item), None)?;
        if item.needs_tombstone {
            self.set.put_record(
                Key::item(recipient, item.message),
                Tombstone { notice: item.shelf.notice },
            )?;
        }
        Ok(())
    }

    pub(super) fn remove_item_of(&mut self, recipient: &str, message: Number) -> Result<()> {
        self.item(recipient, message)?.map_or(Ok(()), |item| self.remove_item(recipient, &item))
    }

    /// Changes nothing but the inbox's version.
    pub(super) fn touch_item(&mut self, recipient: &str, message: Number) -> Result<()> {
        let item = self.item(recipient, message)?;
        item.map_or(Ok(()), |item| {
            self.replace_item(recipient, message, Some(&item), Some(item.clone()))
        })
    }

    /// To delete an item is to have dealt with it, so a mail that waits for it to be read stays unsent.
    pub fn dismiss_item(&mut self, recipient: &str, item: &Item) -> Result<()> {
        self.remove_item(recipient, item)?;
        if item.needs_tombstone {
            self.set.put_record(
                Key::item(recipient, item.message),
                Tombstone { notice: Notice::Read },
            )?;
        }
        Ok(())
    }

    /// Returns the items as they are now.
    pub fn mark_items(
        &mut self,
        recipient: &str,
        mut items: Vec<Item>,
        marking: Marking,
    ) -> Result<Vec<Item>> {
        if marking.read.is_some() || marking.seen == Some(false) {
            items.iter().for_each(|item| self.set.want_record(self.set.reach_key(item.message)));
        }
        for item in items.iter_mut().filter(|item| marking.apply(item.shelf) != item.shelf) {
            let before = item.clone();
            item.shelf = marking.apply(item.shelf);
            let newly_read = i64::from(item.shelf.is_read()) - i64::from(before.shelf.is_read());
            if newly_read != 0 {
                self.reach(item.message)?.read += newly_read;
            }
            self.replace_item(recipient, item.message, Some(&before), Some(item.clone()))?;
        }
        Ok(items)
    }

    pub(super) fn reach(&mut self, message: Number) -> Result<&mut Reach> {
        self.set.edit_record(&self.set.reach_key(message))
    }

    fn replace_item(
        &mut self,
        recipient: &str,
        message: Number,
        before: Option<&Item>,
        after: Option<Item>,
    ) -> Result<()> {
        let held = |item: Option<&Item>| i64::from(item.is_some_and(Item::is_from_post));
        if held(before) != held(after.as_ref()) {
            self.reach(message)?.held += held(after.as_ref()) - held(before);
        }
        let inbox = self.edit_inbox(recipient)?;
        inbox.observe(before, after.as_ref());
        let inbox = inbox.clone();
        for key in before.iter().flat_map(|item| item.keys(recipient)) {
            self.set.delete_record(key)?;
        }
        if let Some(item) = &after {
            item.keys(recipient).try_for_each(|key| self.set.put_record(key, item.clone()))?;
        }
        self.effects.news.inbox_changes.push(InboxChange {
            recipient: recipient.into(),
            inbox,
            message,
            item: after,
        });
        Ok(())
    }
}
