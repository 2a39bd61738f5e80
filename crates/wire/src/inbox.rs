//! An inbox, as its owner sees it.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tidings_core::inbox;
use tidings_core::stored::StoredMessage;
use utoipa::ToSchema;

use crate::{Counts, Image, Sender, Time};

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
    /// The stored content does not match its checksum, and is left out.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub damaged: bool,
}

impl Item {
    pub fn new(item: &inbox::Item, message: &StoredMessage, system_sender: &Sender) -> Self {
        let content = message.content();
        let damaged = content.is_err();
        let content = content.unwrap_or_default();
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
