//! `tidings inbox`.

use anyhow::{Result, bail, ensure};
use clap::{Args, ValueEnum};
use serde_json::json;
use tidings_client::{Counts, Item, ItemQuery, Mark, WithCounts};
use tidings_core::shorten;

use super::log::Paging;
use super::output::{Listing, Row, fields, note, or_dash};
use super::{Run, Session};

const SUMMARY_BYTES_MAX: usize = 100;

#[derive(Args)]
pub struct Inbox {
    /// Such as alice, for messages sent to inbox:alice
    recipient: String,
    // Not a subcommand, which the parser would prefer to a recipient who is called `mark`.
    /// What to do
    #[arg(value_enum, default_value_t)]
    action: Action,
    /// The items to show, mark or delete
    #[arg(value_name = "ID")]
    ids: Vec<String>,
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

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum Action {
    /// The items, newest first
    #[default]
    List,
    /// How many are there, unread and unseen
    Counts,
    /// One item in full
    Show,
    /// Change the state of some items, or of --all
    Mark,
    /// Remove one item for good
    Delete,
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

impl Run for Inbox {
    async fn run(self, session: &Session) -> Result<()> {
        self.check_flags()?;
        let (client, recipient) = (&session.client, &self.recipient);
        let counts = match (self.action, self.ids.as_slice()) {
            (Action::List, []) => return self.list(session).await,
            (Action::Counts, []) => return session.show(&client.counts(recipient).await?, tell),
            (Action::Show, [id]) => {
                return session.show(&client.item(recipient, id).await?, |item| fields(item, &[]));
            }
            (Action::Mark, _) => client.mark(recipient, &self.mark()?).await?,
            (Action::Delete, [id]) => client.delete_item(recipient, id).await?,
            (Action::List | Action::Counts, _) => bail!("`list` and `counts` take no id"),
            (Action::Show | Action::Delete, _) => bail!("give the id of one item"),
        };
        session.show(&WithCounts { counts }, |answer| tell(&answer.counts))
    }
}

impl Inbox {
    /// A flag that was passed over could make `mark --all` change more than was meant.
    fn check_flags(&self) -> Result<()> {
        let (lists, marks) = (self.action == Action::List, self.action == Action::Mark);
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

    async fn list(self, session: &Session) -> Result<()> {
        let Self { recipient, category, mut paging, state, .. } = self;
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
            let page = session.client.items(&recipient, &query).await?;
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

    fn mark(&self) -> Result<Mark> {
        let (state, all) = (&self.state, self.paging.all);
        ensure!(all == self.ids.is_empty(), "give either the ids of the items to mark, or --all");
        ensure!(*state != State::default(), "give the state to mark them as, such as --read");
        Ok(Mark {
            ids: (!all).then(|| self.ids.clone()),
            all: all.then_some(true),
            until: self.until.clone(),
            read: either(state.read, state.unread),
            seen: either(state.seen, state.unseen),
            archived: either(state.archived, state.unarchived),
        })
    }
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
