//! When a commit should also fire timers and ring alarms.
//!
//! Most need not, which spares them two reads that reach every shard.

use std::time::{Duration, Instant};

use tidings_core::time::Time;

use crate::SLOW_POLL;

pub struct Upkeep {
    /// The earliest timer that this node knows of.
    next_timer: Option<Time>,
    /// Finds alarms, and the timers of other nodes.
    next_poll: Instant,
    rests_until: Instant,
}

impl Upkeep {
    pub fn due() -> Self {
        Self { next_timer: None, next_poll: Instant::now(), rests_until: Instant::now() }
    }

    /// How long until it is due.
    pub fn wait(&self, now: Time) -> Duration {
        let until = |instant: Instant| instant.saturating_duration_since(Instant::now());
        let timer = self.next_timer.map_or(Duration::MAX, |at| (at - now).into());
        timer.min(until(self.next_poll)).max(until(self.rests_until))
    }

    pub fn hasten(&mut self) {
        self.next_poll = Instant::now();
    }

    pub fn rest(&mut self, pause: Duration) {
        self.rests_until = Instant::now() + pause;
    }

    pub fn note_commit(&mut self, with_upkeep: bool, next_look: Option<Time>) {
        if with_upkeep {
            (self.next_timer, self.next_poll) = (None, Instant::now() + SLOW_POLL);
        }
        self.next_timer = self.next_timer.into_iter().chain(next_look).min();
    }
}
