//! Erases a recipient, in slices.

use tidings_core::address::INBOX;
use tidings_core::delivery::{Event, State};
use tidings_core::index::{Entry, List, Order, Scan};
use tidings_core::job::{Erasure, Job, SLICE, Task};
use tidings_core::number::Number;
use tidings_core::record::{Addressed, Kept, Key, RecordScan};
use tidings_core::stored::StoredMessage;
use tidings_store::Result;

use super::Commit;
use super::jobs::Progress;
use crate::reading::{numbers, referred, shelved_items};

impl Commit<'_> {
    pub fn start_erasure(&mut self, recipient: &str) -> Result<Job> {
        // From the start, since the profile goes to the store before the first slice does.
        self.set.is_erasure = true;
        self.set.delete_record(Key::profile(recipient))?;
        // Or the next visit would collect the same broadcasts again.
        self.skip_feed(recipient)?;
        let inbox = self.inbox(recipient)?;
        let erasure = Erasure {
            recipient: recipient.into(),
            log_from: Some(Number(0)),
            last: inbox.last_position,
        };
        self.start_job(Task::Erase(erasure))
    }

    /// The log goes first, so that nothing pending arrives behind the erasure of the items.
    pub(super) fn erase(&mut self, erasure: &mut Erasure, horizon: Number) -> Result<Progress> {
        self.set.is_erasure = true;
        let recipient = &erasure.recipient;
        if self.erase_addressed(recipient, horizon)? == SLICE {
            return Ok(Progress { count: 0, has_more: true });
        }
        if let Some(from) = erasure.log_from {
            let slice = self.erase_deliveries(recipient, from, horizon)?;
            erasure.log_from = slice.get(SLICE - 1).map(|last| last.plus(1));
        }
        if erasure.log_from.is_some() {
            return Ok(Progress { count: 0, has_more: true });
        }
        let scans = self.inbox(recipient)?.scans(
            recipient,
            |_| true,
            erasure.last,
            Order::Ascending,
            SLICE,
        );
        let items = shelved_items(self.set.flushed()?, &scans)?;
        items.iter().for_each(|item| self.set.want_record(self.set.reach_key(item.message)));
        items.iter().try_for_each(|item| self.remove_item(recipient, item))?;
        Ok(Progress { count: items.len(), has_more: items.len() == SLICE })
    }

    fn erase_deliveries(
        &mut self,
        recipient: &str,
        from: Number,
        horizon: Number,
    ) -> Result<Vec<Number>> {
        let range = Entry::by_number(from)..=Entry::by_number(horizon.previous());
        let scan = Scan {
            list: List::To { destination: INBOX, place: recipient },
            range,
            order: Order::Ascending,
            limit: SLICE,
        };
        let slice = numbers(&self.set.flushed()?.scan(&[scan])?.concat());
        self.want_for_local_delivery(&slice)?;
        for &number in &slice {
            if self.apply(number, Event::Erase)? {
                self.scrub_if_wholly_erased(number)?;
            }
        }
        Ok(slice)
    }

    /// The deliveries elsewhere that name the recipient. Returns how many this slice took.
    fn erase_addressed(&mut self, recipient: &str, horizon: Number) -> Result<usize> {
        let (first, last) =
            (Key::addressed(recipient, Number(0)), Key::addressed(recipient, horizon.previous()));
        let found = self
            .set
            .flushed()?
            .scan_records(&[RecordScan::between(first, last, Order::Ascending, SLICE)])?
            .concat();
        let slice: Vec<Number> =
            found.iter().filter_map(|(_, record)| Addressed::of(record)).map(|one| one.0).collect();
        let messages: Vec<Number> =
            self.set.deliveries(&slice)?.iter().map(|one| one.message).collect();
        messages.into_iter().for_each(|message| self.set.want_head(message));
        for &number in &slice {
            self.set.delete_record(Key::addressed(recipient, number))?;
            if self.apply(number, Event::Erase)? {
                self.scrub_if_wholly_erased(number)?;
            }
        }
        Ok(slice.len())
    }

    fn scrub_if_wholly_erased(&mut self, number: Number) -> Result<()> {
        let message = referred(self.set.delivery(number)?)?.message;
        let head = self.set.head(message)?.clone();
        let mut to = Vec::new();
        for number in head.deliveries() {
            match referred(self.set.delivery(number)?)? {
                delivery if matches!(delivery.state, State::Erased(_)) => {
                    to.push(delivery.to.clone())
                }
                // Written again, so that of two who erase the last two recipients at once, one sees it.
                _ => return self.set.edit_delivery(number, |_| true).map(|_| ()),
            }
        }
        self.set.replace_message(StoredMessage::scrubbed(head, to));
        Ok(())
    }
}
