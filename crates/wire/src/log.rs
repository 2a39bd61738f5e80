//! The send log, jobs and destinations.

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::value::RawValue;
use tidings_core::delivery::{self, State};
use tidings_core::feed::Reach;
use tidings_core::job;
use tidings_core::stored::StoredMessage;
use tidings_core::tally::Tally;
use utoipa::ToSchema;

use crate::{Address, Attempt, Received, Span, Status, Time};

/// One message on its way to one address.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Delivery {
    pub message_id: String,
    pub to: Address,
    /// The one that its address names, if it was given as an object.
    pub recipient: Option<String>,
    /// The mailbox that the recipient's profile gave.
    pub sent_to: Option<String>,
    pub status: Status,
    /// Since it was accepted or last replayed, the one under way included.
    pub attempts: u32,
    /// The earliest time of the next attempt. Null while one is under way, while it waits its turn in a
    /// lane, and once it has ended.
    pub next_attempt_at: Option<Time>,
    /// Of one that was skipped, the reason.
    pub last_error: Option<String>,
    /// The last 50 attempts, oldest first.
    pub history: Vec<Attempt>,
    /// It was delivered, and then taken back.
    pub recalled: bool,
    /// Its recipient was erased.
    pub erased: bool,
    pub created_at: Time,
    pub updated_at: Time,
}

impl Delivery {
    pub fn new(message_id: &str, delivery: delivery::Delivery) -> Self {
        Self {
            message_id: message_id.to_owned(),
            recipient: delivery.recipient().map(str::to_owned),
            sent_to: delivery.sent_to.as_deref().map(str::to_owned),
            status: delivery.status(),
            attempts: delivery.attempts,
            next_attempt_at: delivery.next_attempt_at(),
            last_error: delivery.last_error().map(str::to_owned),
            recalled: matches!(delivery.state, State::Recalled(_)),
            erased: matches!(delivery.state, State::Erased(_)),
            created_at: delivery.created_at,
            updated_at: delivery.updated_at,
            to: delivery.to,
            history: delivery.history,
        }
    }
}

/// A message, with its deliveries.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct MessageStatus {
    #[serde(flatten)]
    pub message: Received,
    /// The stored content does not match its checksum, and is left out.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub damaged: bool,
    /// How many inboxes got it. Only for a message that goes to inboxes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub collected: Option<i64>,
    /// How many of those marked it read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read: Option<i64>,
    pub deliveries: Vec<Delivery>,
}

impl MessageStatus {
    pub fn new(
        stored: &StoredMessage,
        deliveries: Vec<delivery::Delivery>,
        reach: Option<Reach>,
    ) -> Self {
        let received = Received::try_from(stored);
        let damaged = received.is_err();
        let Self { message, deliveries, .. } = Self::without_content(stored, deliveries);
        let (collected, read) = reach.map(|reach| (reach.collected, reach.read)).unzip();
        Self { message: received.unwrap_or(message), damaged, collected, read, deliveries }
    }

    pub fn without_content(stored: &StoredMessage, deliveries: Vec<delivery::Delivery>) -> Self {
        let message = Received {
            id: stored.head.id.to_string(),
            timestamp: stored.head.timestamp.0,
            to: deliveries.iter().map(|delivery| delivery.to.clone().into()).collect(),
            ..Received::default()
        };
        let deliveries =
            deliveries.into_iter().map(|one| Delivery::new(&message.id, one)).collect();
        Self { message, damaged: false, collected: None, read: None, deliveries }
    }
}

/// Serde's `flatten` cannot read the raw JSON of `data`, so the object is read twice.
impl<'de> Deserialize<'de> for MessageStatus {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Rest {
            #[serde(default)]
            damaged: bool,
            collected: Option<i64>,
            read: Option<i64>,
            deliveries: Vec<Delivery>,
        }

        let json = Box::<RawValue>::deserialize(deserializer)?;
        let message = serde_json::from_str(json.get()).map_err(de::Error::custom)?;
        let Rest { damaged, collected, read, deliveries } =
            serde_json::from_str(json.get()).map_err(de::Error::custom)?;
        Ok(Self { message, damaged, collected, read, deliveries })
    }
}

/// The dead deliveries of one destination that died for the same reason.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Cause {
    pub destination: String,
    /// As a replay or a cancel takes it.
    pub cause: String,
    pub count: u64,
    /// The destination has more dead deliveries than were looked at.
    pub at_least: bool,
    /// The message that was accepted last.
    pub example_id: String,
    pub example_error: String,
    pub last_died_at: Time,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
pub struct Replayed {
    pub replayed: u64,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
pub struct Cancelled {
    pub cancelled: u64,
}

/// The work goes on as a job.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Started {
    /// The id to follow at `/v1/jobs/{id}`.
    pub job: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Job {
    pub id: String,
    /// Such as `replay` or `cancel`.
    pub kind: String,
    pub status: JobStatus,
    /// How many it has changed so far, or counted in a dry run.
    pub count: u64,
    pub created_at: Time,
    pub updated_at: Time,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum JobStatus {
    Running,
    Done,
}

impl From<job::Job> for Job {
    fn from(job: job::Job) -> Self {
        Self {
            id: job.id.to_string(),
            kind: job.task.name().to_owned(),
            status: if job.is_done { JobStatus::Done } else { JobStatus::Running },
            count: job.count,
            created_at: job.created_at,
            updated_at: job.updated_at,
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Destination {
    /// Such as `inbox` or `queue:chat`.
    pub name: String,
    pub health: Health,
    pub paused: bool,
    /// Why it is down.
    pub error: Option<String>,
    /// Not ended yet: delayed, waiting or in flight.
    pub pending: u64,
    /// Of the pending, those that a worker holds.
    pub in_flight: u64,
    pub delivered: u64,
    pub dead: u64,
    /// How long the pending delivery that was accepted first has been due. Null if there is none.
    pub oldest_age_ms: Option<i64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    Ok,
    Paused,
    /// A dead delivery holds a lane.
    Blocked,
    /// It cannot be reached. Only a probe goes out.
    Down,
}

impl Destination {
    pub fn new(
        name: &str,
        tally: &Tally,
        paused: bool,
        outage: Option<String>,
        oldest_age: Option<Span>,
    ) -> Self {
        Self {
            name: name.to_owned(),
            health: match (paused, tally.has_blocked_lane()) {
                (true, _) => Health::Paused,
                (false, _) if outage.is_some() => Health::Down,
                (false, true) => Health::Blocked,
                (false, false) => Health::Ok,
            },
            paused,
            error: outage,
            pending: tally.count(Status::Pending),
            in_flight: tally.in_flight(),
            delivered: tally.count(Status::Delivered),
            dead: tally.count(Status::Dead),
            oldest_age_ms: oldest_age.map(|age| age.0),
        }
    }
}

/// A service that has named itself in a message.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Service {
    pub name: String,
    /// Its last heartbeat or, to within a second, its last other message.
    pub last_heard_at: Time,
}
