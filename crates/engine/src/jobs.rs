//! Replay and cancel, and following the jobs that do them.

use std::time::Duration;

use tidings_core::claim::check_wait;
use tidings_core::index::Entry;
use tidings_core::invalid::Invalid;
use tidings_core::job::{Action, Job, Rest, SLICE, Sweep, Task};
use tidings_core::limits::BATCH_DELIVERIES_MAX;
use tidings_core::log::{Filter, Selection};
use tidings_core::number::Number;
use tidings_core::record::Key;
use tidings_core::time::Span;
use tidings_store::Snapshot;

use crate::{Engine, Error, Result, reading};

/// A replay or cancel that takes longer is answered with its job still running.
const PATIENCE: Duration = Duration::from_secs(1);

impl Engine {
    /// Replays or cancels the selected deliveries. The job goes on, through restarts, until done.
    pub async fn sweep(&self, action: Action, selection: Selection) -> Result<Job> {
        let action = action.for_status(selection.status);
        let filter = self.check_filter(selection.filter(action.applies_to())?).await?;
        let rest = match selection.message_ids {
            Some(ids) => {
                let filter = filter.clone();
                Rest::Listed(
                    self.read(move |snapshot| deliveries_of(snapshot, &ids, &filter)).await?,
                )
            }
            None => Rest::From(Entry::MIN),
        };
        let sweep = Sweep { action, filter, dry_run: selection.dry_run == Some(true), rest };
        let task = Task::Sweep(Box::new(sweep));
        let job = self.change(SLICE, move |commit| Ok(commit.start_job(task.clone())?)).await?;
        self.follow(job, PATIENCE).await
    }

    /// With `wait`, answers once the job is done.
    pub async fn job(&self, id: &str, wait: Option<Span>) -> Result<Job> {
        let number = id.parse().map_err(|_| Error::not_found("job", id))?;
        self.follow(self.read_job(number).await?, check_wait(wait)?.into()).await
    }

    pub(crate) async fn follow(&self, job: Job, wait: Duration) -> Result<Job> {
        if job.is_done || wait.is_zero() {
            return Ok(job);
        }
        self.wait_for(job.id, wait, || self.read_job(job.id), |job| job.is_done).await
    }

    async fn read_job(&self, id: Number) -> Result<Job> {
        let job = self.read(move |snapshot| Ok(reading::record(snapshot, Key::job(id))?)).await?;
        job.ok_or_else(|| Error::not_found("job", &id.to_string()))
    }
}

/// The deliveries of these messages that match, in rank order.
fn deliveries_of(
    snapshot: &mut dyn Snapshot,
    ids: &[String],
    filter: &Filter,
) -> Result<Vec<Number>> {
    let heads = snapshot.heads_by_id(&ids.iter().map(String::as_str).collect::<Vec<_>>())?;
    let numbers: Vec<Number> = heads.iter().flatten().flat_map(|head| head.deliveries()).collect();
    let mut matches = std::collections::BTreeSet::new();
    for slice in numbers.chunks(SLICE) {
        let deliveries = snapshot.deliveries(slice)?.into_iter().flatten();
        matches.extend(deliveries.filter(|one| filter.matches(one)).map(|one| one.rank_entry()));
        if matches.len() > BATCH_DELIVERIES_MAX {
            let problem = format!(
                "more than {BATCH_DELIVERIES_MAX} deliveries match; give fewer ids at a time"
            );
            return Err(Invalid::new("message_ids", problem).into());
        }
    }
    Ok(matches.into_iter().map(|entry| entry.number).collect())
}
