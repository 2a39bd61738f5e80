//! The mailboxes that get no mail because a mail server said that they do not exist.

use askama::Template;
use axum::Extension;
use axum::response::Response;
use serde::Deserialize;
use tidings_core::mailbox::{Suppression, canonical};

use super::form::Form;
use super::operator::{Me, Operator};
use super::respond::{go_to, link, page};
use super::show::ShowTime;
use crate::App;
use crate::extract::Query;
use crate::problem::Result;

pub const PATH: &str = "/console/suppressions";
const PAGE_SIZE: usize = 50;

#[derive(Template)]
#[template(path = "suppressions.html")]
struct SuppressionsPage {
    me: Operator,
    search: String,
    rows: Vec<Suppression>,
    more: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Look {
    /// How the mailboxes start.
    search: String,
    cursor: Option<String>,
}

#[derive(Deserialize)]
struct Clear {
    mailbox: String,
    #[serde(default)]
    search: String,
}

pub async fn show(app: App, Extension(me): Me, Query(look): Query<Look>) -> Result<Response> {
    let Look { search, cursor } = look;
    let (mut rows, next) =
        app.engine.suppressions(cursor.as_ref().unwrap_or(&search), PAGE_SIZE).await?;
    let start = canonical(&search);
    let matches = |mailbox: &str| canonical(mailbox).starts_with(start.as_str());
    rows.retain(|row| matches(&row.mailbox));
    let next = next.filter(|next| matches(next));
    let more = next.map(|next| link(PATH, &[("search", &search), ("cursor", &next)]));
    page(&SuppressionsPage { me, search, rows, more })
}

pub async fn clear(app: App, Extension(form): Extension<Form>) -> Result<Response> {
    let Clear { mailbox, search } = form.parse()?;
    app.engine.clear_suppression(&mailbox).await?;
    go_to(PATH, &[("search", &search), ("done", "clear")])
}
