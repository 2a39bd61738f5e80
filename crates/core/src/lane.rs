//! The record that owns a lane, and chooses its head.
//!
//! Every change to a lane's deliveries also changes this record, so two writers that touch one
//! lane always conflict.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::delivery::{Delivery, State, Status};
use crate::index::Entry;
use crate::number::Number;
use crate::time::{Span, Time, Timestamp};

/// How long a lane remembers what it delivered, to tell a worker that a message is `late`.
const MEMORY: Span = Span::minutes(1);
const REMEMBERED_MAX: usize = 16;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lane {
    /// The one delivery that was told it is the head.
    head: Option<Entry>,
    /// The earliest waiting delivery, where that is known without a scan.
    first: Option<Entry>,
    waiting: u64,
    scheduled: u64,
    /// None of the scheduled is due earlier.
    scheduled_from: Time,
    /// Dead deliveries that hold the lane.
    blockers: u64,
    /// The leased deliveries, in order.
    run: VecDeque<Number>,
    last_default_timestamp: Timestamp,
    last_arrival: Number,
    /// The highest timestamps delivered lately, highest and oldest first.
    delivered: Vec<(Timestamp, Time)>,
    /// When the digest that is being gathered goes out.
    digest_due_at: Time,
    /// When to see whether the idle lane can be deleted.
    pub sweep_at: Option<Time>,
}

impl Lane {
    /// The floor for a message that gives no timestamp, whatever the clock does.
    pub fn last_default_timestamp(&self) -> Timestamp {
        self.last_default_timestamp
    }

    /// Orders a new delivery after all earlier arrivals, also where several writers give out numbers.
    pub fn admit(&mut self, delivery: &mut Delivery, has_default_timestamp: bool) {
        self.last_arrival = delivery.number.max(self.last_arrival.plus(1));
        delivery.rank.arrival = self.last_arrival;
        if let Some(window) = delivery.terms.as_ref().and_then(|terms| terms.digest) {
            // The earliest too, so that a message for much later does not split today's digest.
            let (from, to) = (delivery.due_at, delivery.due_at + window);
            let open = [self.scheduled_from, self.digest_due_at]
                .into_iter()
                .find(|&end| self.scheduled > 0 && from < end && end <= to);
            self.digest_due_at = open.unwrap_or(to);
            delivery.due_at = self.digest_due_at;
        }
        if has_default_timestamp {
            self.last_default_timestamp = delivery.rank.timestamp;
        }
    }

    /// Takes note of a delivery's new state. `before` is `None` for a new delivery.
    pub fn observe(&mut self, delivery: &Delivery, before: Option<State>, now: Time) {
        if before.as_ref().map(std::mem::discriminant)
            == Some(std::mem::discriminant(&delivery.state))
        {
            return;
        }
        if let Some(before) = before {
            self.leave(delivery, before);
        }
        self.enter(delivery, now);
        if self.is_idle() {
            self.sweep_at.get_or_insert(now + MEMORY);
        }
    }

    fn leave(&mut self, delivery: &Delivery, state: State) {
        match state {
            State::Scheduled => self.scheduled -= 1,
            State::Waiting { .. } => {
                self.waiting -= 1;
                self.first.take_if(|first| first.number == delivery.number);
                self.head.take_if(|head| head.number == delivery.number);
            }
            State::Leased(_) => {
                if let Some(position) = self.position_in_run(delivery.number) {
                    self.run.remove(position);
                }
            }
            State::Dead { blocks_lane: true } => self.blockers -= 1,
            _ => {}
        }
    }

    fn enter(&mut self, delivery: &Delivery, now: Time) {
        match delivery.state {
            State::Scheduled => {
                if self.scheduled == 0 || delivery.due_at < self.scheduled_from {
                    self.scheduled_from = delivery.due_at;
                }
                self.scheduled += 1;
            }
            State::Waiting { .. } => {
                let entry = delivery.rank_entry();
                if self.waiting == 0 || self.first.is_some_and(|first| entry < first) {
                    self.first = Some(entry);
                }
                self.waiting += 1;
            }
            State::Leased(_) => self.run.push_back(delivery.number),
            State::Dead { blocks_lane: true } => self.blockers += 1,
            State::Delivered => self.remember(delivery.rank.timestamp, now),
            _ => {}
        }
    }

    fn remember(&mut self, timestamp: Timestamp, now: Time) {
        self.delivered.retain(|&(higher, at)| higher > timestamp && now < at + MEMORY);
        self.delivered.truncate(REMEMBERED_MAX - 1);
        self.delivered.push((timestamp, now));
    }

    fn position_in_run(&self, number: Number) -> Option<usize> {
        self.run.iter().position(|leased| *leased == number)
    }

    pub fn run(&self) -> impl Iterator<Item = Number> {
        self.run.iter().copied()
    }

    /// The rest of the run behind a leased delivery.
    pub fn behind(&self, number: Number) -> Vec<Number> {
        let start = self.position_in_run(number).map_or(self.run.len(), |position| position + 1);
        self.run.range(start..).copied().collect()
    }

    /// Nothing displaces a leased run or a blocking dead delivery.
    fn is_held(&self) -> bool {
        !self.run.is_empty() || self.blockers > 0
    }

    fn is_idle(&self) -> bool {
        self.waiting == 0 && self.scheduled == 0 && !self.is_held()
    }

    /// Whether [`Lane::found_first`] must be told the first entry of the lane's list.
    pub fn needs_scan(&self) -> bool {
        !self.is_held() && self.waiting > 0 && self.first.is_none()
    }

    pub fn found_first(&mut self, first: Option<Entry>) {
        self.first = first.into_iter().chain(self.head).min();
    }

    fn rightful_head(&self) -> Option<Entry> {
        self.first.filter(|_| !self.is_held())
    }

    pub fn needs_election(&self) -> bool {
        self.needs_scan() || self.head != self.rightful_head()
    }

    /// Returns the deliveries that must be told whether they are the head now.
    pub fn elect(&mut self) -> impl Iterator<Item = (Number, bool)> + use<> {
        let new = self.rightful_head();
        let old = std::mem::replace(&mut self.head, new);
        let changes = [(old, false), (new, true)].into_iter().filter(move |_| old != new);
        changes.filter_map(|(entry, is_head)| Some((entry?.number, is_head)))
    }

    /// Whether a delayed delivery may be due and not yet in the lane, where it could rank first.
    pub fn may_lack_one_due(&self, now: Time) -> bool {
        self.scheduled > 0 && self.scheduled_from <= now
    }

    pub fn has_followers(&self) -> bool {
        self.waiting > 1
    }

    /// Whether the lane delivered a later timestamp within the last minute.
    pub fn is_late(&self, timestamp: Timestamp, now: Time) -> bool {
        self.delivered.iter().any(|&(later, at)| later > timestamp && now < at + MEMORY)
    }

    /// Answers `sweep_at`. Returns whether the record is still needed.
    pub fn sweep(&mut self, now: Time) -> bool {
        let forgotten_at = self.delivered.last().map(|&(_, at)| at + MEMORY);
        self.sweep_at = forgotten_at.filter(|at| self.is_idle() && *at > now);
        !self.is_idle() || self.sweep_at.is_some()
    }
}

/// Whether the rest of a run must wait again, now that one of it was answered or timed out and is
/// in `state`. A worker that rejects one message goes on with the next; one that fails does not.
pub fn breaks_run(state: State, was_rejected: bool) -> bool {
    match state {
        State::Leased(_) => false,
        State::Dead { blocks_lane } => blocks_lane || !was_rejected,
        _ => !matches!(state.status(), Status::Delivered | Status::Cancelled | Status::Skipped),
    }
}
