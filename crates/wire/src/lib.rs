//! The forms in which requests and answers travel, shared by the API and the client.
//!
//! Requests are mostly the types of `tidings_core`, and refuse fields that they do not know. Answers
//! pass over such fields, so that an older client can read a newer server.

mod inbox;
mod json;
mod key;
mod log;
mod message;
mod preferences;
pub mod protobuf;
mod queue;
mod template;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

pub use inbox::{
    InboxPage, InboxToken, Item, ItemEvent, Lifetime, Polled, Profile, RemovedEvent, StreamQuery,
    TokenRequest, WithCounts,
};
pub use json::{JsonError, from_json};
pub use key::{KeyInfo, KeyRequest, NewKey};
pub use log::{
    Cancelled, Cause, Delivery, Destination, Health, Job, JobStatus, MessageStatus, Replayed,
    Service, Started,
};
pub use message::{Batch, BatchResults, Received};
pub use preferences::{Choices, SuppressionQuery};
pub use queue::{Leased, Pulled, PulledJson, Settled};
pub use template::{Preview, Rendered};
pub use tidings_core::address::Address;
pub use tidings_core::alert::{Alert, AlertName};
pub use tidings_core::claim::{Failure, Pull, Settle};
pub use tidings_core::correction::Correction;
pub use tidings_core::delivery::{Attempt, Outcome, Status};
pub use tidings_core::inbox::{Counts, ItemQuery, Mark};
pub use tidings_core::key::Scope;
pub use tidings_core::log::{LogQuery, Selection};
pub use tidings_core::mailbox::Suppression;
pub use tidings_core::message::{Attachment, Binary, Image, Message, Sender};
pub use tidings_core::preferences::{Mute, Preferences, QuietHours};
pub use tidings_core::profile::ProfilePatch;
pub use tidings_core::submission::Accepted;
pub use tidings_core::target::{Target, Terms, Unless};
pub use tidings_core::time::{Span, Time, Timestamp};
pub use tidings_core::token::Token;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct List<T> {
    pub items: Vec<T>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The `cursor` for the next page. Null at the end.
    pub next: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Wait {
    /// How long to wait for it to end, up to 5 minutes. Default: not at all.
    pub wait: Option<Span>,
}

/// An error, as RFC 9457 has it.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema, thiserror::Error)]
#[error("{detail}")]
pub struct Problem {
    /// Names the kind of error. Programs branch on this.
    #[serde(rename = "type")]
    pub kind: String,
    pub title: String,
    pub status: u16,
    /// For people: the field at fault, and the fix.
    pub detail: String,
}
