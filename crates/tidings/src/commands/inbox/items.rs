//! The actions of `tidings inbox` that read or change items.

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::json;
use tidings_client::{Counts, Item, ItemQuery, Mark, WithCounts};
use tidings_core::shorten;

use super::Action;
use crate::commands::Session;
use crate::commands::log::Paging;
use crate::commands::output::{Listing, Row, fields, note, or_dash, table};

const SUMMARY_BYTES_MAX: usize = 100;

/// The flags of `list` and `mark`.
#[derive(Args)]
pub struct Choice {
    /// List only this category
    #[arg(long)]
    category: Option<String>,
    #[command(flatten)]
    paging: Paging,
    /// With `mark --all`: only this item and older ones
    #[arg(long, value_name = "ID")]
    until: Option<String>,
    #[command(flatten)]
    state: State,
}

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "State to list, or to mark as")]
struct State {
    /// Read, and so seen as well
    #[arg(long, conflicts_with = "unread")]
    read: bool,
    /// Not read
    #[arg(long)]
    unread: bool,
    /// Seen
    #[arg(long, conflicts_with = "unseen")]
    seen: bool,
    /// Not seen, and so not read either
    #[arg(long)]
    unseen: bool,
    /// Archived, and so left out of the usual list and the counts
    #[arg(long, conflicts_with = "unarchived")]
    archived: bool,
    /// Not archived
    #[arg(long)]
    unarchived: bool,
}

impl Choice {
    pub(super) fn check(&self, action: Action) -> Result<()> {
        let (lists, marks) = (action == Action::List, action == Action::Mark);
        let Paging { limit, cursor, all } = &self.paging;
        ensure!(
            lists || (self.category.is_none() && limit.is_none() && cursor.is_none()),
            "--category, --limit and --cursor go only with `list`"
        );
        ensure!(
            lists || marks || (!all && self.state == State::default()),
            "--all and states such as --read go only with `list` and `mark`"
        );
        ensure!(self.until.is_none() || (marks && *all), "--until goes only with `mark --all`");
        Ok(())
    }
}

pub async fn list(session: &Session, recipient: &str, choice: Choice) -> Result<()> {
    let Choice { category, mut paging, state, .. } = choice;
    let mut query = ItemQuery {
        unread: either(state.unread, state.read),
        unseen: either(state.unseen, state.seen),
        archived: either(state.archived, state.unarchived),
        category,
        ..ItemQuery::default()
    };
    let mut listing = Listing::new(session.json, "items");
    let counts = loop {
        (query.limit, query.cursor) = paging.page();
        let page = session.client.items(recipient, &query).await?;
        listing.add(&page.items)?;
        if !paging.turn(page.next, session) {
            break page.counts;
        }
    };
    if !session.json {
        note(&tell(&counts));
    }
    listing.finish(&[("next", json!(paging.cursor)), ("counts", json!(counts))])
}

pub async fn count(session: &Session, recipient: &str) -> Result<()> {
    session.show(&session.client.counts(recipient).await?, tell)
}

pub async fn show(session: &Session, recipient: &str, id: &str) -> Result<()> {
    session.show(&session.client.item(recipient, id).await?, |item| fields(item, &["position"]))
}

pub async fn poll(session: &Session, recipient: &str) -> Result<()> {
    let polled = session.client.poll(recipient).await?;
    session.show(&polled, |polled| table(&polled.items))?;
    if !session.json {
        note(&tell(&polled.counts));
    }
    Ok(())
}

pub async fn mark(
    session: &Session,
    recipient: &str,
    ids: &[String],
    choice: Choice,
) -> Result<()> {
    let Choice { paging: Paging { all, .. }, until, state, .. } = choice;
    ensure!(all == ids.is_empty(), "give either the ids of the items to mark, or --all");
    ensure!(state != State::default(), "give the state to mark them as, such as --read");
    let mark = Mark {
        ids: (!all).then(|| ids.to_vec()),
        all: all.then_some(true),
        until,
        read: either(state.read, state.unread),
        seen: either(state.seen, state.unseen),
        archived: either(state.archived, state.unarchived),
    };
    show_changed(session, session.client.mark(recipient, &mark).await?)
}

pub async fn delete(session: &Session, recipient: &str, id: &str) -> Result<()> {
    show_changed(session, session.client.delete_item(recipient, id).await?)
}

fn show_changed(session: &Session, counts: Counts) -> Result<()> {
    session.show(&WithCounts { counts }, |answer| tell(&answer.counts))
}

/// Which of two opposite flags was given, if one was.
fn either(yes: bool, no: bool) -> Option<bool> {
    (yes || no).then_some(yes)
}

fn tell(counts: &Counts) -> String {
    format!("{} in all, {} unread, {} unseen", counts.total, counts.unread, counts.unseen)
}

impl Row for Item {
    const HEADER: &[&str] = &["ID", "SENT", "STATE", "CATEGORY", "MESSAGE"];

    fn cells(&self) -> Vec<String> {
        let state = match self {
            Self { read: true, .. } => "read",
            Self { seen: true, .. } => "seen",
            _ => "new",
        };
        let parts = [&self.title, &self.text].into_iter().flatten();
        let summary = parts.cloned().reduce(|title, text| format!("{title}: {text}"));
        vec![
            self.id.clone(),
            self.sent_at.to_string(),
            state.to_owned(),
            or_dash(self.category.as_ref()),
            or_dash(summary.as_deref().map(|summary| shorten(summary, SUMMARY_BYTES_MAX))),
        ]
    }
}
