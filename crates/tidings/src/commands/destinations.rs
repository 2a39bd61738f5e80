//! `tidings destinations`, `pause` and `resume`.

use anyhow::Result;
use clap::Args;
use tidings_client::{Destination, List, Span};

use super::output::{Row, or_dash, table, word};
use super::{Run, Session};

#[derive(Args)]
pub struct Destinations {}

#[derive(Args)]
pub struct Pause {
    /// Such as inbox or queue:chat
    name: String,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct Resume {
    /// Such as inbox or queue:chat
    name: Option<String>,
    /// Every destination, as after `tidings serve --paused`
    #[arg(long)]
    all: bool,
}

impl Run for Destinations {
    async fn run(self, session: &Session) -> Result<()> {
        let items = session.client.destinations().await?;
        session.show(&List { items }, |list| table(&list.items))
    }
}

impl Run for Pause {
    async fn run(self, session: &Session) -> Result<()> {
        session.show(&session.client.pause(&self.name).await?, describe)
    }
}

impl Run for Resume {
    async fn run(self, session: &Session) -> Result<()> {
        if let Some(name) = &self.name {
            return session.show(&session.client.resume(name).await?, describe);
        }
        let items = session.client.resume_all().await?;
        session.show(&List { items }, |list| table(&list.items))
    }
}

fn describe(destination: &Destination) -> String {
    table(std::slice::from_ref(destination))
}

/// Rounded down to its largest unit.
fn roughly(age: Span) -> Span {
    let units = [Span::days(1), Span::hours(1), Span::minutes(1), Span::seconds(1)];
    units.into_iter().find(|unit| age >= *unit).map_or(age, |unit| Span(age.0 - age.0 % unit.0))
}

impl Row for Destination {
    const HEADER: &[&str] =
        &["NAME", "HEALTH", "PENDING", "IN_FLIGHT", "DELIVERED", "DEAD", "OLDEST", "ERROR"];

    fn cells(&self) -> Vec<String> {
        vec![
            self.name.clone(),
            word(self.health),
            self.pending.to_string(),
            self.in_flight.to_string(),
            self.delivered.to_string(),
            self.dead.to_string(),
            or_dash(self.oldest_age_ms.map(Span).map(roughly)),
            or_dash(self.error.as_ref()),
        ]
    }
}
