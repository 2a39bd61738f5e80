//! What happens because time has passed.

use tidings_core::delivery::Event;
use tidings_core::index::{Entry, List, Order, Scan};
use tidings_core::lane::Lane;
use tidings_core::number::Number;
use tidings_core::record::{Key, Record};
use tidings_core::time::Time;
use tidings_store::Result;

use super::Commit;
use crate::reading::numbers;

/// How many timers and alarms one commit takes. The next commit follows at once for the rest.
const TIMERS_MAX: usize = 2_000;
const ALARMS_MAX: usize = 500;

impl Commit<'_> {
    pub fn fire_timers(&mut self) -> Result<()> {
        let (due, next) = self.timers(TIMERS_MAX)?;
        let is_done = due.len() < TIMERS_MAX;
        self.timers_are_done = Some(is_done);
        let next = if is_done { next } else { Some(self.now) };
        next.into_iter().for_each(|at| self.look_again_at(at));
        self.want_for_local_delivery(&due)?;
        self.want_runs(&due)?;
        for number in due {
            // A run's leases end together, and the first of it takes the blame.
            let run = self.lane_of_leased(number)?.map(|lane| lane.run().collect());
            for number in run.unwrap_or_else(|| vec![number]) {
                self.apply_to_run(number, Event::Tick)?;
            }
        }
        Ok(())
    }

    pub(super) fn are_timers_done(&mut self) -> Result<bool> {
        if self.timers_are_done.is_none() {
            self.timers_are_done = Some(self.timers(1)?.0.is_empty());
        }
        Ok(self.timers_are_done == Some(true))
    }

    /// The deliveries whose timers are due, and the time of the first that is not.
    fn timers(&mut self, limit: usize) -> Result<(Vec<Number>, Option<Time>)> {
        let now = Entry::by_time(self.now, Number::MAX);
        let scan =
            |range, limit| Scan { list: List::Timers, range, order: Order::Ascending, limit };
        let found = self
            .set
            .flushed()?
            .scan(&[scan(Entry::MIN..=now, limit), scan(now..=Entry::MAX, 1)])?;
        Ok((numbers(&found[0]), found[1].first().map(|entry| entry.time())))
    }

    /// Looks at the records whose alarm is due, and does one slice of one running job.
    pub fn ring_alarms(&mut self) -> Result<()> {
        let keys = self.set.alarms(self.now, ALARMS_MAX)?;
        if !keys.is_empty() {
            self.look_again_at(self.now);
        }
        keys.iter().for_each(|key| self.set.want_record(key.clone()));
        let mut running = Vec::new();
        for key in keys {
            match self.set.any_record(&key)? {
                Some(Record::Job(job)) if !job.is_done => running.push(job.clone()),
                Some(Record::Job(_) | Record::Post(_)) => self.set.delete_record(key)?,
                Some(Record::Lane(_)) => self.sweep_lane(key)?,
                _ => {}
            }
        }
        match running.into_iter().min_by_key(|job| job.slices) {
            Some(job) => self.continue_job(job),
            None => Ok(()),
        }
    }

    fn sweep_lane(&mut self, key: Key) -> Result<()> {
        if self.set.edit_record::<Lane>(&key)?.sweep(self.now) {
            return Ok(());
        }
        self.unsettled_lanes.remove(&key);
        self.set.delete_record(key)
    }
}
