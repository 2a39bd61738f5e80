//! Removes finished messages from the log, a slice at a time.

use tidings_core::address::Route;
use tidings_core::delivery::Delivery;
use tidings_core::feed::Reach;
use tidings_core::inbox::Item;
use tidings_core::job::SLICE;
use tidings_core::number::Number;
use tidings_core::record::{Kept, Key, RecordScan};
use tidings_core::retention::{Passes, kept_until};
use tidings_core::stored::Head;
use tidings_core::time::Span;
use tidings_store::Result;

use super::Commit;
use crate::reading::referred;

/// About as many as the commits between two slices can accept, so that retention keeps up.
const DELIVERIES_MAX: usize = 8 * SLICE;

impl Commit<'_> {
    pub fn trim_log(&mut self, retention: Span) -> Result<()> {
        let stored: Passes = self.set.record_or_default(&Key::passes())?;
        let mut passes = stored.clone();
        self.first_pass(&mut passes, retention)?;
        if passes.first > Number(0) && passes.is_second_due(self.now) {
            let heads = self.heads_between(passes.second, stored.first, SLICE)?;
            let next = heads.last().map(|last| last.number.plus(1));
            let removed = self.remove_if_done(heads, retention)?;
            passes.second_went_on(next, removed, retention, self.now);
        }
        if passes.second > Number(0) {
            self.look_again_at(passes.second_due_at());
        }
        if passes != stored {
            self.set.put_record(Key::passes(), passes)?;
            // The commands of this commit must find the ids free, and not their messages missing.
            self.set.flushed()?;
        }
        Ok(())
    }

    fn first_pass(&mut self, passes: &mut Passes, retention: Span) -> Result<()> {
        let end = Number::first_at(self.now + Span(-retention.0));
        // Most looks find nothing to pass over, and should not read a whole slice for that.
        if self.passable(passes.first, end, 1, retention)?.is_empty() {
            return Ok(());
        }
        let heads = self.passable(passes.first, end, DELIVERIES_MAX, retention)?;
        passes.first = heads.last().map_or(passes.first, |last| last.number.plus(1));
        if !self.passable(passes.first, end, 1, retention)?.is_empty() {
            self.look_again_at(self.now);
        }
        self.remove_if_done(heads, retention).map(|_| ())
    }

    /// Stops at a message that the first pass waits for.
    fn passable(
        &mut self,
        first: Number,
        end: Number,
        limit: usize,
        retention: Span,
    ) -> Result<Vec<Head>> {
        let (mut heads, now) = (self.heads_between(first, end, limit)?, self.now);
        for (index, head) in heads.iter().enumerate() {
            let until = kept_until(&self.deliveries_of(head)?, retention);
            if until.is_some_and(|until| {
                until > now && Passes::first_waits_for(until, head.number, retention)
            }) {
                heads.truncate(index);
                break;
            }
        }
        Ok(heads)
    }

    /// Stops at about `limit` deliveries, and announces them.
    fn heads_between(&mut self, first: Number, end: Number, limit: usize) -> Result<Vec<Head>> {
        let mut heads = self.set.flushed()?.heads_from(first, limit)?;
        let mut room = limit;
        heads.retain(|head| {
            let fits = head.number < end && room > 0;
            room = room.saturating_sub(head.deliveries().count());
            fits
        });
        heads.iter().flat_map(Head::deliveries).for_each(|number| self.set.want_delivery(number));
        Ok(heads)
    }

    fn deliveries_of(&mut self, head: &Head) -> Result<Vec<&Delivery>> {
        self.set.deliveries(&head.deliveries().collect::<Vec<_>>())
    }

    /// Returns how many it removed.
    fn remove_if_done(&mut self, heads: Vec<Head>, retention: Span) -> Result<usize> {
        let (mut in_inboxes, mut removed, now) = (Vec::new(), 0, self.now);
        for head in heads {
            let deliveries = self.deliveries_of(&head)?;
            if kept_until(&deliveries, retention).is_none_or(|until| until > now) {
                continue;
            }
            if deliveries.iter().any(|one| one.to.is_local()) {
                let items: Vec<Key> = deliveries.iter().filter_map(|one| item_key(one)).collect();
                items.iter().for_each(|key| self.set.want_record(key.clone()));
                in_inboxes.push((head, items));
            } else {
                self.remove_message(head)?;
                removed += 1;
            }
        }
        Ok(removed + self.remove_unless_held(in_inboxes)?)
    }

    fn remove_unless_held(&mut self, messages: Vec<(Head, Vec<Key>)>) -> Result<usize> {
        let mut unheld = Vec::new();
        for (head, items) in messages {
            let mut is_held = false;
            for key in &items {
                is_held |= self.set.record::<Item>(key)?.is_some();
            }
            unheld.extend((!is_held).then_some((head, items)));
        }
        if unheld.is_empty() {
            return Ok(0);
        }
        let scans: Vec<_> = unheld.iter().map(|(head, _)| RecordScan::reach(head.number)).collect();
        let mut removed = 0;
        for ((head, items), reach) in
            unheld.into_iter().zip(self.set.flushed()?.scan_records(&scans)?)
        {
            if reach
                .iter()
                .filter_map(|(_, record)| Reach::of(record))
                .map(|part| part.held)
                .sum::<i64>()
                > 0
            {
                continue;
            }
            let tombstones = items.into_iter().filter(|_| head.needs_tombstones);
            for key in reach.into_iter().map(|(key, _)| key).chain(tombstones) {
                self.set.delete_record(key)?;
            }
            self.remove_message(head)?;
            removed += 1;
        }
        Ok(removed)
    }

    fn remove_message(&mut self, head: Head) -> Result<()> {
        for number in head.deliveries() {
            let delivery = referred(self.set.remove_delivery(number)?)?;
            let (to, status) = (delivery.to.clone(), delivery.status());
            if let Some(key) =
                delivery.recipient().map(|recipient| Key::addressed(recipient, number))
            {
                self.set.delete_record(key)?;
            }
            self.tally(to.destination())?.forget(status);
        }
        self.set.remove_message(head);
        Ok(())
    }
}

fn item_key(delivery: &Delivery) -> Option<Key> {
    match delivery.to.route() {
        Route::Inbox { recipient } => Some(Key::item(recipient, delivery.message)),
        _ => None,
    }
}
