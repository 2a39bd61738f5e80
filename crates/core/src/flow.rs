//! What has happened at a destination since the store was made. These counts only rise.

use serde::{Deserialize, Serialize};

use crate::delivery::{Delivery, State};
use crate::time::{Span, Time};

/// The upper bounds of a [`Histogram`]'s buckets, in milliseconds. One more takes the rest.
pub const BOUNDS_MS: [i64; 14] =
    [1, 5, 10, 25, 50, 100, 250, 1_000, 5_000, 30_000, 120_000, 600_000, 3_600_000, 86_400_000];

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Flow {
    pub accepted: i64,
    pub delivered: i64,
    /// Attempts that failed, or whose lease ran out.
    pub failures: i64,
    /// Those of the failures that another attempt follows.
    pub retries: i64,
    pub deaths: i64,
    /// To delivery, from when it was both accepted and due.
    pub since_accept: Histogram,
    /// To delivery, from the sender's timestamp.
    pub since_timestamp: Histogram,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Histogram {
    pub buckets: [i64; BOUNDS_MS.len() + 1],
    pub sum_ms: i64,
}

impl Flow {
    pub fn attempts(&self) -> i64 {
        self.delivered + self.failures
    }

    /// `before` is the state and the count of attempts, and `None` for a new delivery.
    pub fn observe(&mut self, before: Option<(State, u32)>, delivery: &Delivery, now: Time) {
        let Some((before, attempts)) = before else {
            self.accepted += 1;
            return;
        };
        match delivery.state {
            State::Delivered | State::Placed(_) => {
                self.delivered += 1;
                self.since_accept.observe(delivery.age(now));
                self.since_timestamp.observe(now - Time(delivery.rank.timestamp.0));
            }
            // One that is given back gets its attempt back.
            State::Waiting { .. } | State::Dead { .. } | State::Expired
                if before.is_leased() && delivery.attempts == attempts =>
            {
                self.failures += 1;
                self.retries += i64::from(delivery.state.is_waiting());
                self.deaths += i64::from(matches!(delivery.state, State::Dead { .. }));
            }
            _ => {}
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.combine(other, 1);
    }

    pub fn since(&self, earlier: &Self) -> Self {
        let mut flow = self.clone();
        flow.combine(earlier, -1);
        flow
    }

    fn combine(&mut self, other: &Self, sign: i64) {
        self.accepted += sign * other.accepted;
        self.delivered += sign * other.delivered;
        self.failures += sign * other.failures;
        self.retries += sign * other.retries;
        self.deaths += sign * other.deaths;
        self.since_accept.combine(&other.since_accept, sign);
        self.since_timestamp.combine(&other.since_timestamp, sign);
    }
}

impl Histogram {
    /// A timestamp may be any integer, so what is absurd counts as the nearest that is not.
    pub fn observe(&mut self, span: Span) {
        let millis = span.clamp(Span::ZERO, Span::days(30)).0;
        self.buckets[BOUNDS_MS.iter().take_while(|bound| **bound < millis).count()] += 1;
        self.sum_ms = self.sum_ms.wrapping_add(millis);
    }

    pub fn count(&self) -> i64 {
        self.buckets.iter().sum()
    }

    /// The bound that this share of all are within. `None` if there are none.
    pub fn within(&self, share: f64) -> Option<Span> {
        let (wanted, mut seen) = (self.count() as f64 * share, 0);
        let bucket = self.buckets.iter().position(|count| {
            seen += count;
            seen > 0 && seen as f64 >= wanted
        });
        bucket.map(|bucket| Span(BOUNDS_MS[bucket.min(BOUNDS_MS.len() - 1)]))
    }

    fn combine(&mut self, other: &Self, sign: i64) {
        self.buckets.iter_mut().zip(other.buckets).for_each(|(sum, part)| *sum += sign * part);
        self.sum_ms = self.sum_ms.wrapping_add(other.sum_ms.wrapping_mul(sign));
    }
}
