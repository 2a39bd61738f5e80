//! Keeps each lane's record, and its head, in step with its deliveries.

use foldhash::HashSet;
use tidings_core::delivery::{Delivery, Event, State, Verdict};
use tidings_core::index::{List, Scan};
use tidings_core::lane::{Lane, breaks_run};
use tidings_core::number::Number;
use tidings_core::record::Key;
use tidings_store::Result;

use super::Commit;
use crate::reading::referred;

pub fn list_of(lane: &Key) -> List<'_> {
    let (destination, key) = lane.lane_parts();
    List::Lane { destination, key }
}

impl Commit<'_> {
    pub(super) fn tell_lane(
        &mut self,
        key: Key,
        number: Number,
        before: Option<State>,
    ) -> Result<()> {
        let (lane, delivery) = self.set.edit_record_for::<Lane>(&key, number)?;
        lane.observe(delivery, before, self.now);
        if lane.needs_election() {
            self.unsettled_lanes.insert(key);
        }
        Ok(())
    }

    /// Applies an event that may end a lease. If the delivery failed, the rest of its run goes back
    /// to wait behind it.
    pub fn apply_to_run(&mut self, number: Number, event: Event) -> Result<bool> {
        // A digest is one attempt, and each of its deliveries gets that attempt's verdict.
        let is_in_digest = self.set.delivery(number)?.is_some_and(Delivery::is_in_digest);
        let lane = self.lane_of_leased(number)?.filter(|_| !is_in_digest);
        let behind = lane.map(|lane| lane.behind(number)).unwrap_or_default();
        if !self.apply(number, event)? {
            return Ok(false);
        }
        let was_rejected =
            matches!(event, Event::Settle { verdict: Verdict::Reject(_) | Verdict::Bounce(_), .. });
        if !behind.is_empty()
            && breaks_run(referred(self.set.delivery(number)?)?.state, was_rejected)
        {
            for number in behind {
                self.apply(number, Event::Release { lapsed: event == Event::Tick })?;
            }
        }
        Ok(true)
    }

    /// Announces the whole runs of those deliveries that are leased.
    pub fn want_runs(&mut self, numbers: &[Number]) -> Result<()> {
        let mut firsts = HashSet::default();
        for &number in numbers {
            let lane = self.lane_of_leased(number)?;
            let run = lane
                .filter(|lane| firsts.insert(lane.run().next()))
                .map(|lane| lane.run().collect::<Vec<_>>());
            run.into_iter().flatten().for_each(|number| self.set.want_delivery(number));
        }
        Ok(())
    }

    pub(super) fn lane_of(&mut self, number: Number) -> Result<Option<&Lane>> {
        let key = self.set.delivery(number)?.and_then(Delivery::lane_key);
        key.map_or(Ok(None), |key| self.set.record(&key))
    }

    pub(super) fn lane_of_leased(&mut self, number: Number) -> Result<Option<&Lane>> {
        let is_leased = self.set.delivery(number)?.is_some_and(|one| one.state.is_leased());
        Ok(self.lane_of(number)?.filter(|_| is_leased))
    }

    /// Gives each lane that has changed its rightful head.
    pub(super) fn elect_heads(&mut self) -> Result<()> {
        let (mut known, mut unknown) = (Vec::new(), Vec::new());
        for key in self.unsettled_lanes.drain() {
            match self.set.record(&key)?.is_some_and(Lane::needs_scan) {
                true => unknown.push(key),
                false => known.push(key),
            }
        }
        // Before the scan flushes, so that a delivery alone in its lane never enters the lane's list.
        self.elect(&known)?;
        if unknown.is_empty() {
            return Ok(());
        }
        let scans: Vec<Scan> = unknown.iter().map(|key| Scan::first(list_of(key), 1)).collect();
        let firsts = self.set.lists()?.scan(&scans)?;
        for (key, first) in unknown.iter().zip(firsts) {
            self.set.edit_record::<Lane>(key)?.found_first(first.first().copied());
        }
        self.elect(&unknown)
    }

    fn elect(&mut self, lanes: &[Key]) -> Result<()> {
        let mut changes = Vec::new();
        for key in lanes {
            changes.extend(self.set.edit_record::<Lane>(key)?.elect());
        }
        changes.iter().for_each(|&(number, _)| self.set.want_delivery(number));
        for (number, is_head) in changes {
            self.apply(number, Event::Head(is_head))?;
        }
        Ok(())
    }
}
