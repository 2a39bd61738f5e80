//! `tidings pull` and `settle`: a worker, by hand.

use std::convert::Infallible;

use anyhow::{Result, anyhow, ensure};
use clap::{ArgGroup, Args};
use tidings_client::{Failure, Leased, Pull, Pulled, Settle, Settled, Span, Token};

use super::output::{self, Row, members, or_dash, table};
use super::{Run, Session};

#[derive(Args)]
pub struct PullQueue {
    /// Such as chat, for messages sent to queue:chat
    #[arg(value_parser = queue_name)]
    queue: String,
    /// How many at most, up to 1,000 [default: 100]
    #[arg(long, value_name = "COUNT")]
    max: Option<usize>,
    /// How long to wait for the first one, up to 5m [default: not at all]
    #[arg(long, value_name = "DURATION")]
    wait: Option<Span>,
    /// How long you have to settle them, up to 12h [default: 30s]
    #[arg(long, value_name = "DURATION")]
    lease: Option<Span>,
    /// Only messages of this type. Repeat it for several
    #[arg(long = "type", value_name = "TYPE")]
    types: Option<Vec<String>>,
    /// Ack them once they are printed
    #[arg(long)]
    ack: bool,
}

#[derive(Args)]
#[command(group = ArgGroup::new("answer")
    .args(["ack", "retry", "reject", "extend", "release"]).required(true).multiple(true))]
#[command(group = ArgGroup::new("failed").args(["retry", "reject"]).multiple(true))]
pub struct SettleQueue {
    /// The queue that they were pulled from
    #[arg(value_parser = queue_name)]
    queue: String,
    /// Done
    #[arg(long, value_name = "TOKEN", num_args = 1..)]
    ack: Option<Vec<Token>>,
    /// Failed: try again after the queue's next wait
    #[arg(long, value_name = "TOKEN", num_args = 1..)]
    retry: Option<Vec<Token>>,
    /// Failed for good: straight to dead
    #[arg(long, value_name = "TOKEN", num_args = 1..)]
    reject: Option<Vec<Token>>,
    /// Still working: renew the lease for as long again
    #[arg(long, value_name = "TOKEN", num_args = 1..)]
    extend: Option<Vec<Token>>,
    /// Not started: give it back, and spend no attempt
    #[arg(long, value_name = "TOKEN", num_args = 1..)]
    release: Option<Vec<Token>>,
    /// Why they failed, for the send log
    #[arg(long, value_name = "TEXT", requires = "failed")]
    error: Option<String>,
}

/// Takes the queue's address too, since that is how other commands show it.
pub fn queue_name(text: &str) -> Result<String, Infallible> {
    Ok(text.strip_prefix("queue:").unwrap_or(text).to_owned())
}

impl Run for PullQueue {
    async fn run(self, session: &Session) -> Result<()> {
        let Self { queue, max, wait, lease, types, ack } = self;
        let deliveries = session.client.pull(&queue, &Pull { max, wait, lease, types }).await?;
        let tokens: Vec<Token> = deliveries.iter().map(|leased| leased.token).collect();
        let shown = session.show(&Pulled { deliveries }, |pulled| table(&pulled.deliveries));
        if !ack || tokens.is_empty() {
            return shown;
        }
        // A new error, because a closed output would otherwise pass for success.
        shown.map_err(|error| {
            anyhow!("{error:#}, so nothing was acked; they come back when their lease runs out")
        })?;
        let settle = Settle { ack: Some(tokens), ..Settle::default() };
        check_none_stale(&session.client.settle(&queue, &settle).await?)
    }
}

impl Run for SettleQueue {
    async fn run(self, session: &Session) -> Result<()> {
        let Self { queue, ack, retry, reject, extend, release, error } = self;
        let failures = |tokens: Vec<Token>| {
            tokens.into_iter().map(|token| Failure { token, error: error.clone() }).collect()
        };
        let settle = Settle {
            ack,
            retry: retry.map(failures),
            reject: reject.map(failures),
            extend,
            release,
        };
        let settled = Settled { stale: session.client.settle(&queue, &settle).await? };
        let count = settle.into_verdicts()?.len().saturating_sub(settled.stale.len());
        output::ignore_closed(session.show(&settled, |_| format!("{count} settled")))?;
        check_none_stale(&settled.stale)
    }
}

fn check_none_stale(stale: &[Token]) -> Result<()> {
    ensure!(
        stale.is_empty(),
        "these tokens are stale, and changed nothing: {}; each was settled before, is of another \
         queue, or has lost its lease (pull with a longer --lease)",
        stale.iter().map(Token::to_string).collect::<Vec<_>>().join(" ")
    );
    Ok(())
}

impl Row for Leased {
    const HEADER: &[&str] = &["TOKEN", "ATTEMPT", "ID", "TYPE", "CONTENT"];

    /// The content is whole, since after `--ack` it is not handed out again.
    fn cells(&self) -> Vec<String> {
        let content = members(&self.message, &["id", "type", "to", "timestamp"]);
        let content = content.into_iter().map(|(name, value)| format!("{name}: {value}"));
        vec![
            self.token.to_string(),
            self.attempt.to_string(),
            self.message.id.clone(),
            self.message.kind.clone(),
            or_dash(content.reduce(|line, field| line + "  " + &field)),
        ]
    }
}
