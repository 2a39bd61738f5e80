//! The deliveries that Tidings completes itself: to an inbox, or to the feed that inboxes collect from.

use tidings_core::address::{Address, INBOX, Route};
use tidings_core::delivery::{Delivery, Event, State};
use tidings_core::feed::{Feed, Post, RECALLS, Recall, Visit};
use tidings_core::gate::muting;
use tidings_core::inbox::Item;
use tidings_core::number::Number;
use tidings_core::record::{Key, Record, RecordScan, Space};
use tidings_core::tally::Pause;
use tidings_store::Result;

use super::Commit;
use crate::reading::referred;

impl Commit<'_> {
    /// Announces the records that a delivery to this address reads.
    pub fn want_address(&mut self, to: &Address) {
        let owner = match to.route() {
            Route::Inbox { recipient } => {
                self.set.want_record(Key::profile(recipient));
                Key::inbox(recipient)
            }
            Route::Broadcast | Route::Topic => Key::feed(),
            _ => return,
        };
        self.set.want_record(Key::pause(to.destination()));
        self.set.want_record(owner);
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

    /// Completes a ready delivery, unless its destination is paused.
    pub(super) fn deliver_locally(&mut self, number: Number) -> Result<()> {
        let delivery = referred(self.set.delivery(number)?)?.clone();
        let destination = delivery.to.destination();
        if !delivery.state.is_ready() {
            return Ok(());
        }
        if self.is_paused(destination)? {
            // Written again, so that a resume by another writer cannot miss this delivery.
            return self.set.put_record(Key::pause(destination), Pause);
        }
        match delivery.to.route() {
            Route::Inbox { recipient } => self.put_into_inbox(recipient, &delivery),
            _ => self.post(&delivery),
        }
    }

    fn put_into_inbox(&mut self, recipient: &str, delivery: &Delivery) -> Result<()> {
        let profile = self.profile_of(Some(recipient))?;
        if let Some(reason) = muting(self.set.head(delivery.message)?, recipient, &profile, INBOX) {
            return self.apply(delivery.number, Event::Skip(&reason)).map(|_| ());
        }
        let position = self.inbox(recipient)?.next_position(self.numbers(2));
        let item = Item::new(self.set.head(delivery.message)?, delivery, position, self.now);
        if !self.add_item(recipient, item)? {
            // The delivery counts as one collection, and so did the post that came first.
            self.reach(delivery.message)?.collected -= 1;
        }
        self.apply(delivery.number, Event::Place(position)).map(|_| ())
    }

    fn post(&mut self, delivery: &Delivery) -> Result<()> {
        let position = self.add_to_feed(delivery.to.as_str())?;
        let head = self.set.head(delivery.message)?;
        let post = Post::new(Item::new(head, delivery, position, self.now), head, delivery);
        self.set.add_record(Key::post(delivery.to.as_str(), position), post);
        self.apply(delivery.number, Event::Place(position)).map(|_| ())
    }

    fn add_to_feed(&mut self, audience: &str) -> Result<Number> {
        self.feed_scans.clear();
        self.effects.news.audiences.insert(audience.into());
        let fresh = self.numbers(2);
        Ok(self.set.edit_record::<Feed>(&Key::feed())?.next_position(fresh))
    }

    /// Undoes a delivery that was in the state `before`.
    pub(super) fn take_back(
        &mut self,
        to: &Address,
        message: Number,
        before: Option<State>,
    ) -> Result<()> {
        match (to.route(), before) {
            (Route::Inbox { recipient }, _) => self.remove_item_of(recipient, message),
            (_, Some(State::Placed(post))) => {
                self.set.delete_record(Key::post(to.as_str(), post))?;
                let position = self.add_to_feed(RECALLS)?;
                self.set.add_record(Key::post(RECALLS, position), Recall { message, position });
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Tells the open streams that have these deliveries' message that it now says something else.
    pub fn show_again(&mut self, deliveries: &[Number]) -> Result<()> {
        self.want_for_local_delivery(deliveries)?;
        for &number in deliveries {
            let Delivery { to, message, state, .. } = referred(self.set.delivery(number)?)?.clone();
            match (to.route(), state) {
                (Route::Inbox { recipient }, State::Placed(_)) => {
                    self.touch_item(recipient, message)?
                }
                (_, State::Placed(_)) => self.effects.news.corrected.push((to.into(), message)),
                _ => {}
            }
        }
        Ok(())
    }

    pub fn note_new_profile(&mut self, recipient: &str) {
        self.effects.news.resubscribed.push(recipient.into());
    }

    /// For a change of subscriptions: what was posted until now is not judged by the new ones.
    pub fn skip_feed(&mut self, recipient: &str) -> Result<()> {
        let feed: Feed = self.set.record_or_default(&Key::feed())?;
        self.edit_inbox(recipient)?.watermark = feed.last;
        self.note_new_profile(recipient);
        Ok(())
    }

    /// Does one slice of bringing an inbox up to date. Returns whether that was all.
    pub fn catch_up(&mut self, recipient: &str) -> Result<bool> {
        let visit = Visit {
            recipient,
            inbox: self.inbox(recipient)?,
            profile: self.set.record_or_default(&Key::profile(recipient))?,
            feed: self.set.record_or_default(&Key::feed())?,
            now: self.now,
        };
        let Some(plan) = visit.catch_up(&self.scan_for_visit(visit.scans())?) else {
            return Ok(true);
        };
        self.edit_inbox(recipient)?.caught_up(&plan);
        let known_twice =
            plan.collect.iter().filter(|item| item.needs_tombstone).map(|item| &item.message);
        known_twice
            .chain(&plan.remove)
            .for_each(|&message| self.set.want_record(Key::item(recipient, message)));
        let touched =
            plan.collect.iter().map(|item| item.message).chain(plan.remove.iter().copied());
        touched.for_each(|message| self.set.want_record(self.set.reach_key(message)));
        for item in plan.collect {
            let message = item.message;
            if self.add_item(recipient, item)? {
                self.reach(message)?.collected += 1;
            }
        }
        plan.remove.into_iter().try_for_each(|message| self.remove_item_of(recipient, message))?;
        Ok(plan.is_complete)
    }

    /// Thousands come for the same broadcast at once, so what one read of the feed serves the next.
    fn scan_for_visit(&mut self, scans: Vec<RecordScan>) -> Result<Vec<Vec<(Key, Record)>>> {
        self.feed_scans.retain(|scan, _| scan.space == Space::Feed && scans.contains(scan));
        let missing: Vec<RecordScan> =
            scans.iter().filter(|scan| !self.feed_scans.contains_key(*scan)).cloned().collect();
        if !missing.is_empty() {
            let found = self.set.flushed()?.scan_records(&missing)?;
            self.feed_scans.extend(missing.into_iter().zip(found));
        }
        scans.iter().map(|scan| referred(self.feed_scans.get(scan).cloned())).collect()
    }
}
