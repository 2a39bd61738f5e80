//! `tidings suppressions`.

use anyhow::Result;
use clap::{Args, Subcommand};
use serde_json::json;
use tidings_client::{Suppression, SuppressionQuery};

use super::log::Paging;
use super::output::{Listing, Row, escape};
use super::{Run, Session};

#[derive(Args)]
pub struct Suppressions {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    paging: Paging,
}

#[derive(Subcommand)]
enum Action {
    /// Let mail go to a mailbox again
    Clear { mailbox: String },
}

impl Run for Suppressions {
    async fn run(self, session: &Session) -> Result<()> {
        let Some(Action::Clear { mailbox }) = self.action else {
            return list(session, self.paging).await;
        };
        session.show(&session.client.clear_suppression(&mailbox).await?, |cleared| {
            escape(&format!("{} is no longer suppressed", cleared.mailbox))
        })
    }
}

async fn list(session: &Session, mut paging: Paging) -> Result<()> {
    let mut listing = Listing::new(session.json, "items");
    loop {
        let (limit, cursor) = paging.page();
        let page = session.client.suppressions(&SuppressionQuery { limit, cursor }).await?;
        listing.add(&page.items)?;
        if !paging.turn(page.next, session) {
            return listing.finish(&[("next", json!(paging.cursor))]);
        }
    }
}

impl Row for Suppression {
    const HEADER: &[&str] = &["MAILBOX", "SINCE", "REASON"];

    fn cells(&self) -> Vec<String> {
        vec![self.mailbox.clone(), self.since.to_string(), self.reason.clone()]
    }
}
