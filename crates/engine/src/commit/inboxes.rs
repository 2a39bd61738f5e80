//! Changes to inboxes. Each goes through [`Commit::replace_item`], which keeps the counts right.

use tidings_core::address::{Address, Route};
use tidings_core::delivery::Event;
use tidings_core::inbox::{Counts, Inbox, Item, Marking};
use tidings_core::number::Number;
use tidings_core::record::Key;
use tidings_core::tally::Pause;
use tidings_store::Result;

use super::Commit;
use crate::reading::referred;

impl Commit<'_> {
    /// Announces the records that a delivery to this address reads.
    pub fn want_address(&mut self, to: &Address) {
        if let Route::Inbox { recipient } = to.route() {
            self.set.want_record(Key::pause(to.destination()));
            self.set.want_record(Key::inbox(recipient));
        }
    }

    pub fn want_for_local_delivery(&mut self, numbers: &[Number]) -> Result<()> {
        let local = self.set.deliveries(numbers)?.into_iter().filter(|one| one.to.is_local());
        for (to, message) in local.map(|one| (one.to.clone(), one.message)).collect::<Vec<_>>() {
            self.want_address(&to);
            self.set.want_head(message);
            if let Route::Inbox { recipient } = to.route() {
                self.set.want_record(Key::item(recipient, message));
            }
        }
        Ok(())
    }

    /// Completes a ready delivery that needs no worker, unless its destination is paused.
    pub(super) fn deliver_locally(&mut self, number: Number) -> Result<()> {
        let delivery = referred(self.set.delivery(number)?)?.clone();
        let destination = delivery.to.destination();
        if self.is_paused(destination)? {
            // Written again, so that a resume by another writer cannot miss this delivery.
            return self.set.put_record(Key::pause(destination), Pause);
        }
        if !self.apply(number, Event::Complete)? {
            return Ok(());
        }
        let position = self.numbers(1);
        let item = Item::new(self.set.head(delivery.message)?, &delivery, position, self.now);
        match delivery.to.route() {
            Route::Inbox { recipient } => self.replace_item(recipient, None, Some(item)),
            _ => Ok(()),
        }
    }

    pub(super) fn take_back(&mut self, to: &Address, message: Number) -> Result<()> {
        match to.route() {
            Route::Inbox { recipient } => self.remove_item(recipient, message).map(|_| ()),
            _ => Ok(()),
        }
    }

    pub fn item(&mut self, recipient: &str, message: Number) -> Result<Option<Item>> {
        Ok(self.set.record(&Key::item(recipient, message))?.cloned())
    }

    pub fn counts(&mut self, recipient: &str) -> Result<Counts> {
        Ok(self.set.record(&Key::inbox(recipient))?.map(Inbox::counts).unwrap_or_default())
    }

    /// Returns whether the item was there.
    pub fn remove_item(&mut self, recipient: &str, message: Number) -> Result<bool> {
        let Some(item) = self.item(recipient, message)? else { return Ok(false) };
        self.replace_item(recipient, Some(&item), None).map(|()| true)
    }

    pub fn mark_item(&mut self, recipient: &str, item: &Item, marking: Marking) -> Result<()> {
        let shelf = marking.apply(item.shelf);
        if shelf == item.shelf {
            return Ok(());
        }
        self.replace_item(recipient, Some(item), Some(Item { shelf, ..item.clone() }))
    }

    fn replace_item(
        &mut self,
        recipient: &str,
        before: Option<&Item>,
        after: Option<Item>,
    ) -> Result<()> {
        self.set.edit_record::<Inbox>(&Key::inbox(recipient))?.observe(before, after.as_ref());
        if let Some(item) = before {
            self.set.delete_record(Key::shelved(recipient, item.shelf, item.position))?;
            self.set.delete_record(Key::item(recipient, item.message))?;
        }
        if let Some(item) = after {
            self.set
                .put_record(Key::shelved(recipient, item.shelf, item.position), item.clone())?;
            self.set.put_record(Key::item(recipient, item.message), item)?;
        }
        Ok(())
    }
}
