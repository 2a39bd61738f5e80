//! Where a message goes.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Name;
use crate::invalid::{Invalid, check_name};
use crate::text::{excerpt, plain_schema};

pub const INBOX: &str = "inbox";
const QUEUE: &str = "queue";

/// One entry of `to`: a destination and, after the colon, a place within it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Address(Name);

plain_schema!(Address, [String], "Such as `inbox:alice` or `queue:chat`.");

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Route<'a> {
    Inbox { recipient: &'a str },
    Queue { name: &'a str },
    Unknown { destination: &'a str },
}

impl Address {
    pub fn queue(name: &str) -> Self {
        Self(compact_str::format_compact!("{QUEUE}:{name}"))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    fn parts(&self) -> (&str, &str) {
        match self.0.bytes().position(|byte| byte == b':') {
            Some(colon) => (&self.0[..colon], &self.0[colon + 1..]),
            None => (&self.0, ""),
        }
    }

    pub fn route(&self) -> Route<'_> {
        match self.parts() {
            (INBOX, recipient) => Route::Inbox { recipient },
            (QUEUE, name) => Route::Queue { name },
            (destination, _) => Route::Unknown { destination },
        }
    }

    /// The name under which its deliveries are counted, ordered and paused. Each queue is a
    /// destination of its own.
    pub fn destination(&self) -> &str {
        match self.parts() {
            (QUEUE, _) => &self.0,
            (destination, _) => destination,
        }
    }

    /// Whether Tidings itself completes the delivery, with nobody to pull it.
    pub fn is_local(&self) -> bool {
        matches!(self.route(), Route::Inbox { .. })
    }

    pub fn check(&self, field: &str) -> Result<(), Invalid> {
        let problem = match self.route() {
            Route::Inbox { recipient: "" } | Route::Queue { name: "" } => {
                let word = self.parts().0;
                format!("{:?} needs a name after a colon, as in \"{word}:NAME\"", self.0)
            }
            Route::Inbox { recipient: name } | Route::Queue { name } => {
                return check_name(field, name);
            }
            Route::Unknown { destination } => format!(
                "unknown destination {:?}; use \"inbox:NAME\" or \"queue:NAME\"",
                excerpt(destination)
            ),
        };
        Err(Invalid::new(field, problem))
    }
}

/// Checks the name of a destination, as pause and the log's filter take it.
pub fn check_destination(field: &str, destination: &str) -> Result<(), Invalid> {
    match Address::from(destination).parts() {
        (INBOX, "") if destination == INBOX => Ok(()),
        (QUEUE, name) if !name.is_empty() => check_name(field, name),
        _ => Err(Invalid::new(
            field,
            format!(
                "unknown destination {:?}; use \"inbox\" or \"queue:NAME\"",
                excerpt(destination)
            ),
        )),
    }
}

impl From<&str> for Address {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl From<String> for Address {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}
