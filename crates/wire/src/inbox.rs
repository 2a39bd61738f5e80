//! An inbox, as its owner sees it.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tidings_core::stored::StoredMessage;
use tidings_core::{inbox, profile};
use utoipa::{IntoParams, ToSchema};

use crate::{Counts, Image, Sender, Span, Time};

/// It never shows the message's other addresses.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Item {
    /// The message's id.
    pub id: String,
    pub title: Option<String>,
    pub text: Option<String>,
    pub url: Option<String>,
    pub category: Option<String>,
    #[schema(value_type = Option<serde_json::Value>)]
    pub data: Option<Box<RawValue>>,
    pub image: Option<Image>,
    pub sender: Sender,
    /// When it came due.
    pub sent_at: Time,
    pub read: bool,
    pub seen: bool,
    pub archived: bool,
    /// Sorts, as text, in the order of the list: a newer item's is higher.
    pub position: String,
    /// The stored content does not match its checksum, and is left out.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub damaged: bool,
}

impl Item {
    pub fn new(
        item: &inbox::Item,
        message: &StoredMessage,
        locale: Option<&str>,
        system_sender: &Sender,
    ) -> Self {
        let content = message.content();
        let damaged = content.is_err();
        let mut content = content.unwrap_or_default();
        content.personalize(locale, None);
        Self {
            id: message.head.id.to_string(),
            title: content.title,
            text: content.text,
            url: content.url,
            category: content.category,
            data: content.data,
            image: content.image,
            sender: content.sender.unwrap_or_default().or(system_sender),
            sent_at: item.sent_at,
            read: item.shelf.is_read(),
            seen: item.shelf.is_seen(),
            archived: item.shelf.archived,
            position: item.position.to_string(),
            damaged,
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct InboxPage {
    /// Newest first.
    pub items: Vec<Item>,
    /// The `cursor` for the next page. Null at the end.
    pub next: Option<String>,
    pub counts: Counts,
}

/// The counts after a change.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
pub struct WithCounts {
    pub counts: Counts,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Polled {
    /// Oldest first.
    pub items: Vec<Item>,
    pub counts: Counts,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct StreamQuery {
    /// How many items a snapshot holds, up to 1,000. Default: 20.
    pub limit: Option<usize>,
    /// The recipient's token, for a client that cannot set a header.
    pub token: Option<String>,
}

/// The data of the stream's event `item`: one that is new or changed.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ItemEvent {
    pub item: Item,
    pub counts: Counts,
}

/// The data of the stream's event `removed`.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RemovedEvent {
    pub id: String,
    pub counts: Counts,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Profile {
    pub name: Option<String>,
    pub email: Option<String>,
    pub locale: Option<String>,
    pub time_zone: Option<String>,
    /// Broadcasts from before this time are not collected.
    pub joined_at: Option<Time>,
}

impl From<profile::Profile> for Profile {
    fn from(profile: profile::Profile) -> Self {
        let profile::Profile { name, email, locale, time_zone, joined_at, .. } = profile;
        Self { name, email, locale, time_zone, joined_at }
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with expires_in, or an empty one")]
pub struct TokenRequest {
    /// Default: an hour.
    pub expires_in: Option<Lifetime>,
}

/// A duration, or whole seconds as OAuth has it.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(
    untagged,
    expecting = "not a duration such as \"15m\", nor a number of seconds without quotes"
)]
pub enum Lifetime {
    Span(Span),
    Seconds(u32),
}

impl From<Lifetime> for Span {
    fn from(lifetime: Lifetime) -> Self {
        match lifetime {
            Lifetime::Span(span) => span,
            Lifetime::Seconds(seconds) => Self::seconds(seconds.into()),
        }
    }
}

/// Opens one inbox to its owner.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct InboxToken {
    pub token: String,
    pub expires_at: Time,
}
