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

    /// Also refuses slips that would send a message to where nobody looks.
    fn check_place(&self, field: &str, place: &str) -> Result<(), Invalid> {
        check_name(field, place)?;
        let starts_an_address = |text: &str| {
            let address = Self::from(text.trim_start());
            text.contains(':') && !matches!(address.route(), Route::Unknown { .. })
        };
        let problem = if place.trim() != place {
            "has a space at the start or end of its name"
        } else if place.split([',', ';']).skip(1).any(starts_an_address) {
            "holds several addresses; give them as a list"
        } else if self.parts().0 == QUEUE && place.starts_with("queue:") {
            "says `queue:` twice; where a queue is asked for by name, leave it out"
        } else {
            return Ok(());
        };
        Err(Invalid::new(field, format!("{:?} {problem}", self.0)))
    }

    pub fn check(&self, field: &str) -> Result<(), Invalid> {
        let problem = match self.route() {
            Route::Inbox { recipient: "" } | Route::Queue { name: "" } => {
                let word = self.parts().0;
                format!("{:?} needs a name after a colon, as in \"{word}:NAME\"", self.0)
            }
            Route::Inbox { recipient: name } | Route::Queue { name } => {
                return self.check_place(field, name);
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
        (QUEUE, name) if !name.is_empty() => Address::from(destination).check(field),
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
