//! `tidings log`, and the paging that it shares with `tidings inbox`.

use anyhow::Result;
use clap::Args;
use serde_json::json;
use tidings_client::{Delivery, LogQuery, Status};
use tidings_core::limits::PAGE_MAX;

use super::filter::{self, Filter};
use super::output::{Listing, Row, note, or_dash, word};
use super::{Run, Session};

#[derive(Args)]
pub struct Log {
    /// Only pending, delivered, dead, expired, cancelled or skipped ones
    #[arg(long, value_parser = filter::variant::<Status>)]
    status: Option<Status>,
    /// Only those to this recipient's inbox, and those whose address names them
    #[arg(long, value_name = "NAME")]
    recipient: Option<String>,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    paging: Paging,
}

#[derive(Args)]
pub struct Paging {
    /// How many on a page, up to 1,000
    #[arg(long, value_name = "COUNT")]
    pub limit: Option<usize>,
    /// Go on where the page before ended
    #[arg(long, allow_hyphen_values = true)]
    pub cursor: Option<String>,
    /// All of them, not one page
    #[arg(long)]
    pub all: bool,
}

impl Run for Log {
    async fn run(self, session: &Session) -> Result<()> {
        let Self {
            status,
            recipient,
            filter: Filter { destination, to, since, until },
            mut paging,
        } = self;
        let mut query =
            LogQuery { status, destination, to, recipient, since, until, ..LogQuery::default() };
        let mut listing = Listing::new(session.json, "items");
        loop {
            (query.limit, query.cursor) = paging.page();
            let page = session.client.deliveries(&query).await?;
            listing.add(&page.items)?;
            if !paging.turn(page.next, session) {
                return listing.finish(&[("next", json!(paging.cursor))]);
            }
        }
    }
}

impl Paging {
    /// The `limit` and `cursor` to ask for.
    pub fn page(&self) -> (Option<usize>, Option<String>) {
        (self.limit.or(self.all.then_some(PAGE_MAX)), self.cursor.clone())
    }

    /// Moves on to the next page, and says whether to fetch it.
    pub fn turn(&mut self, next: Option<String>, session: &Session) -> bool {
        self.cursor = next;
        if let Some(cursor) = self.cursor.as_ref().filter(|_| !self.all && !session.json) {
            note(&format!("There are more: add --cursor {cursor}, or --all."));
        }
        self.all && self.cursor.is_some()
    }
}

/// Such as `mail for ana at ana@example.com`.
pub fn addressee(Delivery { to, recipient, sent_to, .. }: &Delivery) -> String {
    let part = |word, part: &Option<String>| {
        part.as_ref().map(|part| format!(" {word} {part}")).unwrap_or_default()
    };
    format!("{to}{}{}", part("for", recipient), part("at", sent_to))
}

impl Row for Delivery {
    const HEADER: &[&str] =
        &["ID", "TO", "STATUS", "ATTEMPTS", "ACCEPTED", "NEXT_ATTEMPT", "LAST_ERROR"];

    fn cells(&self) -> Vec<String> {
        vec![
            self.message_id.clone(),
            addressee(self),
            if self.recalled { "recalled".to_owned() } else { word(self.status) },
            self.attempts.to_string(),
            self.created_at.to_string(),
            or_dash(self.next_attempt_at),
            or_dash(self.last_error.as_ref()),
        ]
    }
}
