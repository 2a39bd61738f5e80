//! What Tidings keeps about a destination as a whole.

use serde::{Deserialize, Serialize};

use crate::delivery::{State, Status};
use crate::flow::Flow;
use crate::number::Number;
use crate::time::{Span, Time, Timestamp};

/// A destination's deliveries, counted by status.
///
/// Each writer keeps a tally of its own, so that no one record is written by every send. One
/// writer may end what another accepted, so only their sum means anything.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    by_status: [i64; Status::ALL.len()],
    in_flight: i64,
    blockers: i64,
    last_default_timestamp: Timestamp,
    /// The furthest that a delivery's number ever ran ahead of the clock. The log needs it to
    /// turn `until` into a number.
    pub number_lead: Span,
    /// No delivery has a higher one.
    pub last_number: Number,
    /// Boxed, so that the other kinds of record stay small.
    pub flow: Box<Flow>,
}

impl Tally {
    /// `before` is `None` for a new delivery.
    pub fn observe(&mut self, before: Option<State>, after: State) {
        for (state, change) in before.map(|state| (state, -1)).into_iter().chain([(after, 1)]) {
            self.by_status[state.status() as usize] += change;
            self.in_flight += change * i64::from(state.is_leased());
            self.blockers += change * i64::from(state == State::Dead { blocks_lane: true });
        }
    }

    /// For a delivery that has left the log.
    pub fn forget(&mut self, status: Status) {
        self.by_status[status as usize] -= 1;
    }

    pub fn note_number(&mut self, number: Number, now: Time) {
        self.number_lead = self.number_lead.max(number.time() - now);
        self.last_number = self.last_number.max(number);
    }

    pub fn add(&mut self, other: &Self) {
        for (sum, part) in self.by_status.iter_mut().zip(other.by_status) {
            *sum += part;
        }
        self.in_flight += other.in_flight;
        self.blockers += other.blockers;
        self.flow.add(&other.flow);
        self.number_lead = self.number_lead.max(other.number_lead);
        self.last_number = self.last_number.max(other.last_number);
    }

    pub fn count(&self, status: Status) -> u64 {
        self.by_status[status as usize].try_into().unwrap_or(0)
    }

    pub fn total(&self) -> u64 {
        Status::ALL.into_iter().map(|status| self.count(status)).sum()
    }

    /// Whether a dead delivery holds a lane.
    pub fn has_blocked_lane(&self) -> bool {
        self.blockers > 0
    }

    pub fn in_flight(&self) -> u64 {
        self.in_flight.try_into().unwrap_or(0)
    }

    /// The floor for a message that gives no timestamp, so that a clock which steps back does not put
    /// it ahead of those that are still pending.
    pub fn last_default_timestamp(&self) -> Timestamp {
        self.last_default_timestamp
    }

    pub fn note_default_timestamp(&mut self, timestamp: Timestamp) {
        self.last_default_timestamp = timestamp;
    }
}

/// Exists while a destination is paused.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pause;
