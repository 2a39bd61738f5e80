//! One message on its way to one address.

mod transition;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use transition::{Event, Verdict};

use crate::Name;
use crate::address::Address;
use crate::number::Number;
use crate::policy::Policy;
use crate::record::Key;
use crate::submission::Submission;
use crate::target::Terms;
use crate::time::{Span, Time, Timestamp};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delivery {
    pub number: Number,
    pub message: Number,
    pub to: Address,
    pub terms: Option<Box<Terms>>,
    /// The mailbox that the recipient's profile gave for the last attempt.
    pub sent_to: Option<Box<str>>,
    /// The message's type.
    pub kind: Name,
    /// Its lane's key within the destination.
    pub lane: Option<Name>,
    pub rank: Rank,
    pub body_bytes: u32,
    /// Its message has an `ack_to`.
    pub needs_ack: bool,
    pub state: State,
    /// Since it was accepted or last replayed, the one under way included.
    pub attempts: u32,
    /// How many leases on it ran out since then.
    pub lapses: u32,
    pub due_at: Time,
    pub ttl: Option<Span>,
    pub created_at: Time,
    pub updated_at: Time,
    pub history: Vec<Attempt>,
}

/// A delivery's place in the order: by timestamp, then arrival.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rank {
    pub timestamp: Timestamp,
    pub arrival: Number,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    /// Not due yet, and so not in its lane.
    Scheduled,
    Waiting {
        hold: Option<Hold>,
        /// Nothing of its lane is ahead of it.
        is_head: bool,
    },
    Leased(Lease),
    Delivered,
    /// Delivered to an inbox or to the feed, at this position.
    Placed(Number),
    /// Placed, then taken back.
    Recalled(Number),
    /// Its recipient was erased. It keeps the status that it ended with.
    Erased(Status),
    Dead {
        blocks_lane: bool,
    },
    Expired,
    Cancelled,
    Skipped,
}

/// Why a waiting delivery may not go yet, and until when.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Hold {
    ReorderWindow(Time),
    Retry(Time),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lease {
    pub nonce: u32,
    pub until: Time,
    pub length: Span,
    /// The pull took other deliveries too, any of which may be what crashes the worker.
    pub shared: bool,
}

/// Where a delivery stands, as users see it.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Pending,
    Delivered,
    Dead,
    Expired,
    Cancelled,
    Skipped,
}

/// One try, as the send log shows it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Attempt {
    /// Starts at 1, and again after a replay.
    pub attempt: u32,
    /// When it ended.
    pub at: Time,
    pub outcome: Outcome,
    pub error: Option<String>,
    /// What the far side said when it took the message, or why it is held.
    pub answer: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Delivered,
    Failed,
    Rejected,
    LeaseExpired,
    /// The destination could not be reached, and no attempt was spent.
    Down,
    /// It was not sent, and never will be. `error` says why.
    Skipped,
    /// It waits for the recipient's quiet hours to end, and no attempt was spent.
    Held,
}

impl Status {
    pub const ALL: [Self; 6] =
        [Self::Pending, Self::Delivered, Self::Dead, Self::Expired, Self::Cancelled, Self::Skipped];
}

impl Hold {
    pub fn until(self) -> Time {
        let (Self::ReorderWindow(until) | Self::Retry(until)) = self;
        until
    }
}

impl State {
    pub fn status(self) -> Status {
        match self {
            Self::Scheduled | Self::Waiting { .. } | Self::Leased(_) => Status::Pending,
            Self::Delivered | Self::Placed(_) | Self::Recalled(_) => Status::Delivered,
            Self::Erased(status) => status,
            Self::Dead { .. } => Status::Dead,
            Self::Expired => Status::Expired,
            Self::Cancelled => Status::Cancelled,
            Self::Skipped => Status::Skipped,
        }
    }

    /// Whether it could be handed out now.
    pub fn is_ready(self) -> bool {
        self == Self::Waiting { hold: None, is_head: true }
    }

    /// Where its item is, or was, in an inbox's order.
    pub fn position(self) -> Option<Number> {
        match self {
            Self::Placed(position) | Self::Recalled(position) => Some(position),
            _ => None,
        }
    }

    pub fn is_waiting(self) -> bool {
        matches!(self, Self::Waiting { .. })
    }

    pub fn is_leased(self) -> bool {
        matches!(self, Self::Leased(_))
    }
}

impl Delivery {
    /// The delivery to the submission's `index`th address. [`Event::Tick`] sets it going.
    pub fn new(
        submission: &Submission,
        message: Number,
        index: usize,
        timestamp: Timestamp,
        policy: &Policy,
        now: Time,
    ) -> Self {
        let number = message.plus(index);
        let to = &submission.to[index];
        let due_at = submission.due_at(to, now);
        // An inbox is ordered by when its items came due.
        let timestamp = if to.is_local() { Timestamp(due_at.max(now).0) } else { timestamp };
        Self {
            number,
            message,
            lane: policy.lane_of(submission, to),
            to: to.address.clone(),
            terms: to.terms.clone(),
            sent_to: None,
            kind: submission.kind.clone(),
            rank: Rank { timestamp, arrival: number },
            body_bytes: submission.body.len() as u32,
            needs_ack: submission.ack_to.is_some(),
            state: State::Scheduled,
            attempts: 0,
            lapses: 0,
            due_at,
            ttl: submission.ttl.or(policy.ttl),
            created_at: now,
            updated_at: now,
            history: Vec::new(),
        }
    }

    pub fn status(&self) -> Status {
        self.state.status()
    }

    pub fn lane_key(&self) -> Option<Key> {
        self.lane.as_ref().map(|key| Key::lane(self.to.destination(), key))
    }

    /// How long it has been both accepted and due.
    pub fn age(&self, now: Time) -> Span {
        (now - self.due_at.max(self.created_at)).max(Span::ZERO)
    }

    pub fn expires_at(&self) -> Option<Time> {
        self.ttl.map(|ttl| self.due_at + ttl)
    }

    /// The deadline itself counts as past, as in the index of timers.
    pub fn is_past_ttl(&self, now: Time) -> bool {
        self.expires_at().is_some_and(|deadline| now >= deadline)
    }

    /// When time alone will next change it.
    pub fn timer(&self) -> Option<Time> {
        match self.state {
            State::Scheduled => Some(self.due_at),
            State::Waiting { hold, .. } => {
                hold.map(Hold::until).into_iter().chain(self.expires_at()).min()
            }
            State::Leased(lease) => Some(lease.until),
            _ => None,
        }
    }

    /// The earliest time at which it may be tried, unless its lane decides that.
    pub fn next_attempt_at(&self) -> Option<Time> {
        match self.state {
            State::Scheduled => Some(self.due_at),
            State::Waiting { hold: Some(hold), .. } => Some(hold.until()),
            State::Waiting { is_head: true, .. } => Some(self.updated_at),
            _ => None,
        }
    }

    pub fn last_error(&self) -> Option<&str> {
        self.history.iter().rev().find_map(|attempt| attempt.error.as_deref())
    }

    /// Its last error without what differs from message to message: mailboxes, ids and long numbers.
    pub fn cause(&self) -> String {
        let is_particular =
            |word: &str| word.contains('@') || word.bytes().filter(u8::is_ascii_digit).count() > 4;
        let words = self.last_error().unwrap_or_default().split_whitespace();
        words.map(|word| if is_particular(word) { "…" } else { word }).collect::<Vec<_>>().join(" ")
    }

    /// Whether it may be what crashed a worker, and so must be pulled on its own: after two lost
    /// leases, or after one if the next attempt is its last.
    pub fn is_suspect(&self, policy: &Policy) -> bool {
        self.lapses >= 2 || (self.lapses == 1 && self.attempts as usize >= policy.retry.len())
    }
}
