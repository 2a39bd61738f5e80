//! `tidings replay`, `cancel` and `job`.

use anyhow::{Context, Result};
use clap::Args;
use serde_json::json;
use tidings_client::{Client, Job, JobStatus, Selection, Span, Status, Swept};

use super::filter::{self, Filter};
use super::output::{Row, note, table, word};
use super::{Run, Session};

/// How long each call waits for a job. Short enough for a proxy in between.
const JOB_WAIT: Span = Span::seconds(20);

#[derive(Args)]
pub struct Replay {
    #[command(flatten)]
    choice: Choice,
    /// With pending, end their wait for the next attempt [default: dead]
    #[arg(long, value_parser = filter::variant::<Status>)]
    status: Option<Status>,
}

#[derive(Args)]
pub struct Cancel {
    #[command(flatten)]
    choice: Choice,
    /// Only pending ones, or only dead ones
    #[arg(long, value_parser = filter::variant::<Status>)]
    status: Option<Status>,
}

#[derive(Args)]
#[command(group = clap::ArgGroup::new("condition")
    .args(["ids", "destination", "to", "since", "until"]).required(true).multiple(true))]
struct Choice {
    /// Only this message. Repeat it for several
    #[arg(long = "id", value_name = "ID")]
    ids: Option<Vec<String>>,
    #[command(flatten)]
    filter: Filter,
    /// Only those that died of this, as `tidings causes` lists it
    #[arg(long)]
    cause: Option<String>,
    /// Count them, and change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Args)]
pub struct ShowJob {
    /// The job's id
    id: String,
    /// Wait until it is done
    #[arg(long)]
    wait: bool,
}

impl Run for Replay {
    async fn run(self, session: &Session) -> Result<()> {
        let selection = self.choice.selection(self.status);
        let swept = session.client.replay(&selection).await?;
        let count = report(session, "replayed", &selection, swept).await?;
        if count == 0 && self.status.is_none() && !session.json {
            note("No dead delivery matches. To retry pending ones now, add `--status pending`.");
        }
        Ok(())
    }
}

impl Run for Cancel {
    async fn run(self, session: &Session) -> Result<()> {
        let selection = self.choice.selection(self.status);
        report(session, "cancelled", &selection, session.client.cancel(&selection).await?).await?;
        Ok(())
    }
}

impl Run for ShowJob {
    async fn run(self, session: &Session) -> Result<()> {
        let (client, id) = (&session.client, &self.id);
        let job = if self.wait { follow(client, id).await? } else { client.job(id, None).await? };
        session.show(&job, |job| table(std::slice::from_ref(job)))
    }
}

impl Choice {
    fn selection(self, status: Option<Status>) -> Selection {
        let Filter { destination, to, since, until } = self.filter;
        let (message_ids, dry_run) = (self.ids, self.dry_run.then_some(true));
        Selection {
            status,
            destination,
            to,
            message_ids,
            cause: self.cause,
            recipient: None,
            since,
            until,
            dry_run,
        }
    }
}

async fn report(session: &Session, fate: &str, selection: &Selection, swept: Swept) -> Result<u64> {
    let count = match swept {
        Swept::Count(count) => count,
        Swept::Job(id) => {
            note(&format!("Waiting for job {id}, which goes on if you stop waiting."));
            let job = follow(&session.client, &id).await;
            job.with_context(|| format!("lost sight of the job; try `tidings job {id}`"))?.count
        }
    };
    let noun = if count == 1 { "delivery" } else { "deliveries" };
    let mood = if selection.dry_run == Some(true) { "would be " } else { "" };
    session.show(&json!({fate: count}), |_| format!("{count} {noun} {mood}{fate}"))?;
    Ok(count)
}

async fn follow(client: &Client, id: &str) -> Result<Job> {
    loop {
        let job = client.job(id, Some(JOB_WAIT)).await?;
        if job.status != JobStatus::Running {
            return Ok(job);
        }
    }
}

impl Row for Job {
    const HEADER: &[&str] = &["ID", "KIND", "STATUS", "COUNT", "STARTED", "UPDATED"];

    fn cells(&self) -> Vec<String> {
        vec![
            self.id.clone(),
            self.kind.clone(),
            word(self.status),
            self.count.to_string(),
            self.created_at.to_string(),
            self.updated_at.to_string(),
        ]
    }
}
