//! Where a message goes.

use std::fmt;

use compact_str::format_compact;
use serde::{Deserialize, Serialize};

use crate::Name;
use crate::invalid::{Invalid, check_name, check_text};
use crate::limits::PLACE_BYTES_MAX;
use crate::text::{excerpt, plain_schema};

pub const INBOX: &str = "inbox";
pub(crate) const BROADCAST: &str = "broadcast";
pub(crate) const TOPIC: &str = "topic";
const QUEUE: &str = "queue";
const SOURCE: &str = "source";
/// No configured destination may have one of these names.
pub const BUILT_IN: [&str; 5] = [INBOX, BROADCAST, TOPIC, QUEUE, SOURCE];

/// One entry of `to`: a destination and, after the colon, a place within it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Address(Name);

plain_schema!(
    Address,
    [String],
    "Such as `inbox:alice`, `broadcast`, `topic:ops` or `queue:chat`."
);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Route<'a> {
    Inbox {
        recipient: &'a str,
    },
    Broadcast,
    Topic,
    Queue {
        name: &'a str,
    },
    /// Holds what a source fetched and could not turn into a message.
    Source,
    /// Any other destination. Whether there is one of that name is for the configuration to say.
    Configured,
}

impl Address {
    pub fn inbox(recipient: &str) -> Self {
        Self(format_compact!("{INBOX}:{recipient}"))
    }

    pub fn broadcast(group: Option<&str>) -> Self {
        Self(group.map_or(BROADCAST.into(), |group| format_compact!("{BROADCAST}:{group}")))
    }

    pub fn topic(name: &str) -> Self {
        Self(format_compact!("{TOPIC}:{name}"))
    }

    pub fn queue(name: &str) -> Self {
        Self(format_compact!("{QUEUE}:{name}"))
    }

    pub fn source(name: &str) -> Self {
        Self(format_compact!("{SOURCE}:{name}"))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    #[inline]
    fn parts(&self) -> (&str, Option<&str>) {
        // Asked a score of times for each delivery, and mostly of these two.
        let is_usual = matches!(self.0.as_bytes().first_chunk(), Some(b"queue:" | b"inbox:"));
        match is_usual
            .then_some(QUEUE.len())
            .or_else(|| self.0.bytes().position(|byte| byte == b':'))
        {
            Some(colon) => (&self.0[..colon], Some(&self.0[colon + 1..])),
            None => (&self.0, None),
        }
    }

    #[inline]
    pub fn route(&self) -> Route<'_> {
        match self.parts() {
            (QUEUE, name) => Route::Queue { name: name.unwrap_or_default() },
            (INBOX, recipient) => Route::Inbox { recipient: recipient.unwrap_or_default() },
            (BROADCAST, _) => Route::Broadcast,
            (TOPIC, _) => Route::Topic,
            (SOURCE, _) => Route::Source,
            _ => Route::Configured,
        }
    }

    /// The name under which its deliveries are counted, ordered and paused. Each queue and each
    /// source is a destination of its own.
    #[inline]
    pub fn destination(&self) -> &str {
        match self.parts() {
            (QUEUE | SOURCE, _) => &self.0,
            (destination, _) => destination,
        }
    }

    /// What follows the destination and its colon.
    pub fn place(&self) -> Option<&str> {
        self.0.get(self.destination().len() + 1..)
    }

    /// What tells it from other addresses: a mailbox is the same with any display name.
    pub fn identity(&self) -> (&str, Option<&str>) {
        let place = self.place();
        let bracketed = place.and_then(|place| place.strip_suffix('>')?.rsplit_once('<'));
        let mailbox = bracketed
            .filter(|(_, inside)| inside.contains('@') && self.route() == Route::Configured)
            .map(|(_, mailbox)| mailbox);
        (self.destination(), mailbox.or(place))
    }

    /// Whether it leads to inboxes, so that Tidings itself completes the delivery.
    pub fn is_local(&self) -> bool {
        matches!(self.route(), Route::Inbox { .. } | Route::Broadcast | Route::Topic)
    }

    /// Whether it stands for many recipients.
    pub fn is_shared(&self) -> bool {
        matches!(self.route(), Route::Broadcast | Route::Topic)
    }

    pub fn check(&self, field: &str) -> Result<(), Invalid> {
        let problem = match (self.route(), self.parts()) {
            (Route::Configured, (word, _)) if !is_destination_name(word) => {
                return Err(unknown(field, word));
            }
            (Route::Broadcast | Route::Configured, (_, None)) => return Ok(()),
            (Route::Configured, (_, Some(place))) if !place.is_empty() => {
                return check_text(field, place, PLACE_BYTES_MAX);
            }
            (_, (word, None | Some(""))) => {
                format!("needs a name after a colon, as in \"{word}:NAME\"")
            }
            (_, (word, Some(place))) => {
                match check_name(field, place).map(|()| slip(word, place))? {
                    Some(slip) => slip.to_owned(),
                    None => return Ok(()),
                }
            }
        };
        Err(Invalid::new(field, format!("{:?} {problem}", self.0)))
    }
}

/// A mistake that would send a message to where nobody looks.
fn slip(word: &str, place: &str) -> Option<&'static str> {
    let starts_an_address = |text: &str| {
        text.contains(':') && Address::from(text.trim_start()).route() != Route::Configured
    };
    if place.trim() != place {
        Some("has a space at the start or end of its name")
    } else if place.ends_with(':') {
        Some("ends in a colon with nothing after it")
    } else if place.split([',', ';']).skip(1).any(starts_an_address) {
        Some("holds several addresses; give them as a list")
    } else if place.strip_prefix(word).is_some_and(|rest| rest.starts_with(':')) {
        Some(
            "says its destination twice; where only a name is asked for, leave out what is before the colon",
        )
    } else if word == BROADCAST && place.ends_with('*') {
        Some("needs no `*`: a broadcast reaches every name that starts with its group and a colon")
    } else {
        None
    }
}

/// For a configured destination or source.
pub fn is_destination_name(name: &str) -> bool {
    let is_plain = name.chars().all(|letter| letter.is_alphanumeric() || "-_.".contains(letter));
    is_plain && check_name("", name).is_ok()
}

pub fn unknown(field: &str, destination: &str) -> Invalid {
    let known =
        "use inbox, broadcast, topic, queue:NAME, or one from [destinations] in the configuration";
    Invalid::new(field, format!("unknown destination {:?}; {known}", excerpt(destination)))
}

/// Checks the form of the name of a destination, as pause and the log's filter take it.
pub fn check_destination(field: &str, destination: &str) -> Result<(), Invalid> {
    let address = Address::from(destination);
    match address.parts() {
        (INBOX | BROADCAST | TOPIC, None) => Ok(()),
        (QUEUE | SOURCE, _) | (_, None) => address.check(field),
        _ => Err(unknown(field, destination)),
    }
}

impl AsRef<Self> for Address {
    fn as_ref(&self) -> &Self {
        self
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

impl From<Address> for Name {
    fn from(address: Address) -> Self {
        address.0
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}
