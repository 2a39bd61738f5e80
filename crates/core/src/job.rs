//! Work without a bound, done in slices and resumed after a restart.

use serde::{Deserialize, Serialize};

use crate::Name;
use crate::delivery::{Delivery, Event, Hold, State, Status};
use crate::inbox::Marking;
use crate::index::Entry;
use crate::log::Filter;
use crate::number::Number;
use crate::time::{Span, Time};

/// How many deliveries or items one slice looks at. Small enough not to stall a commit.
pub const SLICE: usize = 500;
/// How long a finished job can still be looked up.
const KEPT_FOR: Span = Span::days(1);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Job {
    pub id: Number,
    /// What is numbered from this on is left alone.
    pub horizon: Number,
    pub task: Task,
    /// How many deliveries or items it has changed so far.
    pub count: u64,
    /// Running jobs take turns: the one that has had the fewest goes next.
    pub slices: u64,
    pub created_at: Time,
    pub updated_at: Time,
    pub is_done: bool,
}

/// What a job does, and how far it has come.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Task {
    Sweep(Box<Sweep>),
    /// Marks the items of an inbox, up to a position.
    Mark {
        recipient: Name,
        marking: Marking,
        last: Number,
    },
    Erase(Erasure),
    /// Completes what waited while a local destination was paused.
    Drain {
        destination: Name,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Erasure {
    pub recipient: Name,
    /// Where to go on with the recipient's deliveries. `None` once they are done.
    pub log_from: Option<Number>,
    /// The position of the newest item to erase.
    pub last: Number,
}

/// Replays or cancels the deliveries that match a filter.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sweep {
    pub action: Action,
    pub filter: Filter,
    /// Counts the matches, and changes nothing.
    pub dry_run: bool,
    pub rest: Rest,
}

/// What a sweep has yet to look at.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Rest {
    /// The filter's lists, from this entry on.
    From(Entry),
    /// The deliveries of messages that were named by id, in rank order.
    Listed(Vec<Number>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    Replay,
    /// Ends the wait for the next attempt.
    Hasten,
    Cancel,
}

impl Action {
    pub fn applies_to(self) -> &'static [Status] {
        match self {
            Self::Replay => &[Status::Dead],
            Self::Hasten => &[Status::Pending],
            Self::Cancel => &[Status::Pending, Status::Dead],
        }
    }

    /// A replay of what is pending is meant to try it now.
    pub fn for_status(self, status: Option<Status>) -> Self {
        if (self, status) == (Self::Replay, Some(Status::Pending)) { Self::Hasten } else { self }
    }

    pub fn would_change(self, delivery: &Delivery) -> bool {
        self != Self::Hasten
            || matches!(delivery.state, State::Waiting { hold: Some(Hold::Retry(_)), .. })
    }

    pub fn event(self) -> Event<'static> {
        match self {
            Self::Replay => Event::Replay,
            Self::Hasten => Event::Hasten,
            Self::Cancel => Event::Cancel,
        }
    }
}

impl Task {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Sweep(sweep) if sweep.action != Action::Cancel => "replay",
            Self::Sweep(_) => "cancel",
            Self::Mark { .. } => "mark",
            Self::Erase(_) => "erase",
            Self::Drain { .. } => "resume",
        }
    }
}

impl Job {
    pub fn new(id: Number, horizon: Number, task: Task, now: Time) -> Self {
        Self {
            id,
            horizon,
            task,
            count: 0,
            slices: 0,
            created_at: now,
            updated_at: now,
            is_done: false,
        }
    }

    /// A running job is always due, whatever the clock does. A finished one is due for deletion.
    pub fn alarm(&self) -> Time {
        if self.is_done { self.updated_at + KEPT_FOR } else { Time(0) }
    }
}
