//! Adds messages: those that were accepted, and the acks that deliveries give rise to.

use tidings_core::Name;
use tidings_core::ack::ack_for;
use tidings_core::delivery::{Delivery, Status};
use tidings_core::lane::Lane;
use tidings_core::number::Number;
use tidings_core::record::Key;
use tidings_core::service::Heard;
use tidings_core::stored::StoredMessage;
use tidings_core::submission::Submission;
use tidings_core::time::Timestamp;
use tidings_store::{Result, StoreError};

use super::Commit;
use crate::accept::make_id;
use crate::reading::referred;

impl Commit<'_> {
    pub fn store(&mut self, submission: &Submission) -> Result<()> {
        let (number, now) = (self.numbers(submission.to.len()), self.now);
        let timestamp = match submission.timestamp {
            Some(timestamp) => timestamp,
            None => self.default_timestamp(submission)?,
        };
        self.set.add_message(StoredMessage::new(submission, number, timestamp));
        for (index, to) in submission.to.iter().enumerate() {
            let mut delivery =
                Delivery::new(submission, number, index, timestamp, self.policies.of(to), now);
            if let Some(key) = delivery.lane_key() {
                let lane = self.set.edit_record::<Lane>(&key)?;
                lane.admit(&mut delivery, submission.timestamp.is_none());
            }
            self.add_delivery(delivery)?;
        }
        Ok(())
    }

    /// The time of accept, but not below the last default of a destination or lane that it goes to.
    fn default_timestamp(&mut self, submission: &Submission) -> Result<Timestamp> {
        let mut timestamp = Timestamp(self.now.0);
        for to in submission.to.iter().filter(|to| !to.is_local()) {
            let floor = self.tally(to.destination())?.last_default_timestamp();
            if floor > timestamp && self.had_pending(to.destination())? {
                timestamp = floor;
            }
            if let Some(key) = self.policies.of(to).lane_of(submission, to)
                && let Some(lane) = self.set.record::<Lane>(&Key::lane(to.destination(), &key))?
            {
                timestamp = timestamp.max(lane.last_default_timestamp());
            }
        }
        for to in submission.to.iter().filter(|to| !to.is_local()) {
            self.tally(to.destination())?.note_default_timestamp(timestamp);
        }
        Ok(timestamp)
    }

    /// Over all writers, as of the first time that this commit asks. Only a clock that steps back makes it ask.
    fn had_pending(&mut self, destination: &str) -> Result<bool> {
        if !self.had_pending.contains_key(destination) {
            let pending = self
                .all_tallies()?
                .get(destination)
                .map_or(0, |tally| tally.count(Status::Pending));
            self.had_pending.insert(destination.into(), pending > 0);
        }
        Ok(self.had_pending[destination])
    }

    pub fn note_service(&mut self, submission: &Submission) -> Result<()> {
        let Some(key) = submission.service.as_deref().map(Key::service) else { return Ok(()) };
        if self.set.record_or_default::<Heard>(&key)?.is_outdated(&submission.kind, self.now) {
            self.set.put_record(key, Heard { at: self.now })?;
        }
        Ok(())
    }

    /// Announces the records that storing this will read.
    pub fn want_for(&mut self, submission: &Submission, tallied: &mut Option<Name>) {
        for to in &submission.to {
            let destination = to.destination();
            if tallied.as_deref() != Some(destination) {
                *tallied = Some(destination.into());
                self.set.want_record(self.set.tally_key(destination));
            }
            if let Some(key) = self.policies.of(to).lane_of(submission, to) {
                self.set.want_record(Key::lane(destination, &key));
            }
            self.want_address(to);
        }
    }

    /// Announces the records that the acks of these deliveries will read.
    pub fn want_acks(&mut self, numbers: impl Iterator<Item = Number>) -> Result<()> {
        let mut tallied = None;
        for number in numbers {
            if self.set.delivery(number)?.is_some_and(|one| one.needs_ack) {
                let ack = self.ack_of(number)?;
                self.want_for(&ack, &mut tallied);
            }
        }
        Ok(())
    }

    /// In the commit that notes the delivery, so that there is exactly one ack for it.
    pub(super) fn store_ack(&mut self, number: Number) -> Result<()> {
        let ack = self.ack_of(number)?;
        self.store(&ack)
    }

    fn ack_of(&mut self, number: Number) -> Result<Submission> {
        let delivery = referred(self.set.delivery(number)?)?.clone();
        let head = self.set.head(delivery.message)?;
        let ack = ack_for(&delivery, &head.id, head.timestamp, referred(head.ack_to.clone())?);
        let damaged =
            |invalid| StoreError::Damaged(format!("a message's ack cannot be made ({invalid})"));
        Submission::new(ack, make_id).map_err(damaged)
    }
}
