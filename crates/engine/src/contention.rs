//! What to do with commands whose commit conflicts with another node's.
//!
//! A race is over in a moment, so they try again at once. A document that a dead node still holds
//! is not: they are then set aside, and parted until only those that need it wait.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::command::Queued;

/// A conflict that lasts longer is no race.
const RACE: Duration = Duration::from_millis(300);
/// Longer than a dead node's transaction stays open.
pub const PATIENCE: Duration = Duration::from_secs(8);
/// However long they take, as during an election.
const TRIES_MIN: u32 = 10;
const BACK_OFF_MAX: Duration = Duration::from_millis(200);

pub struct Contender {
    pub commands: Vec<Box<dyn Queued>>,
    pub tries: u32,
    since: Instant,
    due: Instant,
}

#[derive(Default)]
pub struct SetAside(VecDeque<Contender>);

impl Contender {
    pub fn new(commands: Vec<Box<dyn Queued>>) -> Self {
        Self { commands, tries: 1, since: Instant::now(), due: Instant::now() }
    }

    pub fn is_in_a_race(&self) -> bool {
        self.since.elapsed() < RACE
    }

    pub fn must_give_up(&self) -> bool {
        self.tries >= TRIES_MIN && self.since.elapsed() >= PATIENCE
    }
}

impl SetAside {
    pub fn add(&mut self, mut contender: Contender) {
        contender.due = Instant::now() + BACK_OFF_MAX.mul_f32(fastrand::f32());
        if contender.commands.len() > 1 {
            let commands = contender.commands.split_off(contender.commands.len() / 2);
            self.0.push_back(Contender { commands, ..contender });
        }
        self.0.push_back(contender);
    }

    /// How long until one is due. `None` if there is none.
    pub fn wait(&self) -> Option<Duration> {
        self.0.front().map(|first| first.due.saturating_duration_since(Instant::now()))
    }

    pub fn take_due(&mut self) -> Option<Contender> {
        self.0.pop_front_if(|first| first.due <= Instant::now())
    }
}

/// About as long as the winner may still need, and by chance, so that nodes fall out of step.
pub fn back_off(attempt: Duration, tries: u32) -> Duration {
    (attempt + Duration::from_micros(500))
        .saturating_mul(tries)
        .min(BACK_OFF_MAX)
        .mul_f32(fastrand::f32())
}
