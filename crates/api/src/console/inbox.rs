//! A look into an inbox, which changes nothing in it.

use askama::Template;
use axum::Extension;
use axum::response::Response;
use serde::Deserialize;
use tidings_core::inbox::{Counts, Item, ItemQuery};
use tidings_core::number::Number;
use tidings_core::profile::Profile;
use tidings_engine::InboxItem;

use super::operator::{Me, Operator};
use super::respond::page;
use super::show::{ShowNumber, ShowTime};
use crate::App;
use crate::extract::Query;
use crate::problem::Result;

#[derive(Template)]
#[template(path = "inbox.html")]
struct InboxPage {
    me: Operator,
    look: Look,
    inbox: Option<Inbox>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Look {
    recipient: String,
    archived: bool,
    cursor: Option<String>,
}

struct Inbox {
    profile: Profile,
    counts: Counts,
    rows: Vec<Row>,
    next: Option<Number>,
}

struct Row {
    id: String,
    title: String,
    text: String,
    item: Item,
}

impl From<InboxItem> for Row {
    fn from(InboxItem { item, message, locale }: InboxItem) -> Self {
        let id = message.head.id.to_string();
        let (title, text) = match message.content() {
            Ok(mut content) => {
                content.personalize(locale.as_deref(), None);
                (content.title, content.text.unwrap_or_default())
            }
            Err(_) => (None, "The stored content is damaged.".to_owned()),
        };
        let title = title.filter(|title| !title.is_empty()).unwrap_or_else(|| id.clone());
        Self { id, title, text, item }
    }
}

pub async fn show(app: App, Extension(me): Me, Query(look): Query<Look>) -> Result<Response> {
    if look.recipient.is_empty() {
        return page(&InboxPage { me, look, inbox: None });
    }
    let (cursor, archived) = (look.cursor.clone(), Some(look.archived));
    let query = ItemQuery { cursor, archived, ..ItemQuery::default() };
    let found = app.engine.peek(&look.recipient, query).await?;
    let inbox = Inbox {
        profile: app.engine.profile(&look.recipient).await?,
        counts: found.counts,
        rows: found.items.into_iter().map(Row::from).collect(),
        next: found.next,
    };
    page(&InboxPage { me, look, inbox: Some(inbox) })
}
