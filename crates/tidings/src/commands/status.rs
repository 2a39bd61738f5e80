//! `tidings status` and `recall`: one message's story.

use anyhow::Result;
use clap::Args;
use tidings_client::{Attempt, Delivery, MessageStatus, Span, Status};
use tidings_core::claim::check_wait;

use super::log::addressee;
use super::output::{Row, fields, note, or_dash, table, word};
use super::{Run, Session};

#[derive(Args)]
pub struct ShowStatus {
    /// The message's id
    id: String,
    #[command(flatten)]
    patience: Patience,
}

#[derive(Args)]
pub struct Recall {
    /// The message's id
    id: String,
}

#[derive(Args)]
pub struct Patience {
    /// Show the deliveries once they have ended, or after this long [up to 5m; alone: 30s]
    #[arg(long, value_name = "DURATION", num_args = 0..=1, default_missing_value = "30s", value_parser = wait)]
    pub wait: Option<Span>,
}

/// Checked here, so that `send` does not store a message and then fail on its `--wait`.
fn wait(text: &str) -> Result<Span> {
    Ok(check_wait(Some(text.parse()?))?)
}

impl Run for ShowStatus {
    async fn run(self, session: &Session) -> Result<()> {
        show_message(session, &self.id, self.patience.wait).await
    }
}

impl Run for Recall {
    async fn run(self, session: &Session) -> Result<()> {
        session.show(&session.client.recall(&self.id).await?, |status| table(&status.deliveries))
    }
}

pub async fn show_message(session: &Session, id: &str, wait: Option<Span>) -> Result<()> {
    let status = session.client.message(id, wait).await?;
    session.show(&status, describe)?;
    if let Some(wait) = wait {
        note_pending(count_pending(&status.deliveries), wait);
    }
    Ok(())
}

pub fn count_pending(deliveries: &[Delivery]) -> usize {
    deliveries.iter().filter(|delivery| delivery.status == Status::Pending).count()
}

pub fn note_pending(count: usize, wait: Span) {
    if count > 0 {
        note(&format!("{count} still pending after {wait}."));
    }
}

pub fn describe(status: &MessageStatus) -> String {
    let attempts = status
        .deliveries
        .iter()
        .flat_map(|delivery| delivery.history.iter().map(|attempt| AttemptRow(delivery, attempt)));
    // The deliveries show the addresses, but not their terms.
    let has_terms = status.message.to.iter().any(|to| to.terms.is_some());
    let parts = [
        fields(status, if has_terms { &["deliveries"] } else { &["to", "deliveries"] }),
        table(&status.deliveries),
        table(&attempts.collect::<Vec<_>>()),
    ];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

struct AttemptRow<'a>(&'a Delivery, &'a Attempt);

impl Row for AttemptRow<'_> {
    const HEADER: &'static [&'static str] =
        &["TO", "ATTEMPT", "ENDED", "OUTCOME", "ANSWER", "ERROR"];

    fn cells(&self) -> Vec<String> {
        let Self(delivery, attempt) = self;
        vec![
            addressee(delivery),
            attempt.attempt.to_string(),
            attempt.at.to_string(),
            word(attempt.outcome),
            or_dash(attempt.answer.as_ref()),
            or_dash(attempt.error.as_ref()),
        ]
    }
}
