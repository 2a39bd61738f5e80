//! `tidings alerts` and `causes`: what is wrong, and why.

use anyhow::Result;
use clap::Args;
use tidings_client::{Alert, Cause, List};

use super::output::{Row, or_dash, table, word};
use super::{Run, Session};

#[derive(Args)]
pub struct Alerts {}

#[derive(Args)]
pub struct Causes {}

impl Run for Alerts {
    async fn run(self, session: &Session) -> Result<()> {
        let items = session.client.alerts().await?;
        session.show(&List { items }, |list| table(&list.items))
    }
}

impl Run for Causes {
    async fn run(self, session: &Session) -> Result<()> {
        let items = session.client.causes().await?;
        session.show(&List { items }, |list| table(&list.items))
    }
}

impl Row for Alert {
    const HEADER: &[&str] = &["NAME", "DESTINATION", "SINCE", "DETAIL"];

    fn cells(&self) -> Vec<String> {
        vec![
            word(self.name),
            or_dash(self.destination.as_ref()),
            self.since.to_string(),
            self.detail.clone(),
        ]
    }
}

impl Row for Cause {
    const HEADER: &[&str] = &["DESTINATION", "DEAD", "LAST", "EXAMPLE", "CAUSE"];

    fn cells(&self) -> Vec<String> {
        vec![
            self.destination.clone(),
            format!("{}{}", self.count, if self.at_least { "+" } else { "" }),
            self.last_died_at.to_string(),
            self.example_id.clone(),
            self.cause.clone(),
        ]
    }
}
