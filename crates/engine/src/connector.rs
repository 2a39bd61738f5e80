//! What an outside system must do to be a destination or a source.
//!
//! A connector tries once and reports. Retries, order, concurrency, rate, time-outs and probing are
//! the engine's, the same for all.

use std::sync::Arc;

use async_trait::async_trait;
use tidings_core::address::Address;
use tidings_core::invalid::Invalid;
use tidings_core::message::Message;
use tidings_core::pace::Pace;
use tidings_core::stored::StoredMessage;
use tidings_core::target::Target;
use tidings_core::time::{Span, Time};

pub use crate::intake::{Fetched, Intake, Stopping};

#[async_trait]
pub trait Connector: Send + Sync {
    /// Runs at accept, for each address of this destination, and refuses what could never be sent.
    /// Returns further places that need a delivery of their own, such as a mail's `cc`.
    fn admit(&self, to: &Target, message: &Message) -> Result<Vec<String>, Invalid>;

    /// Makes what the settings say must exist, such as a queue, so that others find it before the
    /// first delivery. A failure is left for that delivery to report.
    async fn set_up(&self) {}

    /// One attempt. At its time-out the future is dropped, and whatever connection it was using must
    /// not be used again.
    async fn send(&self, parcel: &Parcel) -> Report;

    /// Tries to connect, and sends nothing. Says what it found, either way.
    async fn check(&self) -> Result<String, String>;
}

/// One delivery, for one attempt.
#[derive(Debug, Clone)]
pub struct Parcel {
    pub to: Address,
    /// The message's, or one that stands for a digest. The same on each try.
    pub id: Arc<str>,
    /// Of a digest, the first.
    pub stored: StoredMessage,
    /// The message's fields, without `id` and `timestamp`, which are in `stored.head`. For a mail,
    /// as its reader should see them.
    pub content: Message,
    /// Starts at 1.
    pub attempt: u32,
    /// The key of its lane, if it is in one.
    pub lane: Option<tidings_core::Name>,
    pub due_at: Time,
    /// The message does not name this address: the connector asked for it, as for a `cc`.
    pub is_copy: bool,
    pub unsubscribe_url: Option<String>,
}

/// How an attempt went. Each text goes into the send log, so it holds no secret.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Report {
    /// With the far side's answer.
    Delivered(String),
    /// It may work later. This spends an attempt.
    Failed(String),
    /// As `Failed`, and the far side asks that nothing be sent for this long.
    Busy(String, Span),
    /// It will never work.
    Refused(String),
    /// As `Refused`, because the mailbox does not exist.
    Bounced(String),
    /// The destination cannot be reached or used, for no fault of this message, and has not got it.
    /// This spends no attempt, so a failure that the message could have caused must not be reported so.
    Down(String),
}

/// A configured destination.
#[derive(Clone)]
pub struct Outlet {
    pub connector: Arc<dyn Connector>,
    pub pace: Pace,
}

#[async_trait]
pub trait Source: Send + Sync {
    /// Connects, and hands all that comes to the intake. It lets go of a row or acks a broker only
    /// after [`Intake::store`] has returned.
    ///
    /// Returns `Ok` once the intake is stopping. After an error the engine runs it again.
    async fn run(&self, intake: &Intake) -> Result<(), String>;

    /// Tries to connect, and takes nothing. Says what it found, either way.
    async fn check(&self) -> Result<String, String>;
}

/// Turns what a source fetched into a message, or says why it cannot.
pub type Decoder = Arc<dyn Fn(&[u8]) -> Result<Message, String> + Send + Sync>;

/// A configured source.
#[derive(Clone)]
pub struct Inlet {
    pub source: Arc<dyn Source>,
    pub decode: Decoder,
}
