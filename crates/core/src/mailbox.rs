//! What is known about a mailbox, whether or not a profile names it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Name;
use crate::time::Time;

/// The categories that a mailbox has unsubscribed from.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unsubscribed(pub BTreeSet<Name>);

/// A mailbox that a mail server said does not exist. Mail to it is skipped, unless it is `required`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Suppression {
    pub mailbox: String,
    /// The server's words.
    pub reason: String,
    pub since: Time,
}

/// What an unsubscribe link stands for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subscription {
    pub mailbox: Name,
    pub category: Name,
    pub destination: Name,
    pub recipient: Option<Name>,
}

/// People type their mailbox in any case, and mean the same one.
pub fn canonical(mailbox: &str) -> Name {
    mailbox.trim().to_lowercase().into()
}
