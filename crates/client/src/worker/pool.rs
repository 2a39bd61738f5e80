//! One handler's pull loop, and the tasks that run it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tidings_core::claim::into_runs;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout_at};

use super::Shift;
use super::handler::{Failed, Handler, Next};
use super::leases::Answer;
use crate::backoff::Backoff;
use crate::{Backend, Error, Failure, Leased, Pull, Span};

const PULL_MAX: usize = 100;
/// Short, because a stop waits for it: a pull that is cut off may have leased deliveries.
const PULL_WAIT: Span = Span::seconds(1);
/// How long a stop waits for a pull that hangs.
const LAST_PULL_WAIT: Duration = Duration::from_secs(5);
/// A pull takes about this much work beyond what can start at once.
const WORK_AHEAD: Duration = Duration::from_millis(100);
/// What has not started by then goes back, for other workers.
const START_WAIT: Duration = Duration::from_millis(500);

type Answers = mpsc::Sender<Answer>;

pub struct Pool {
    /// Empty for all.
    pub types: Vec<String>,
    pub concurrency: usize,
    handler: Handler,
    /// A moving average of the time that one call takes.
    pace: Mutex<Option<Duration>>,
}

impl Pool {
    pub fn new(types: Vec<String>, concurrency: usize, handler: Handler) -> Self {
        Self { types, concurrency, handler, pace: Mutex::default() }
    }

    pub async fn work<B: Backend>(self, shift: Arc<Shift<B>>, answers: Answers) {
        let pool = Arc::new(self);
        let mut running = JoinSet::new();
        while pool.has_room(&shift, &mut running).await {
            let pulled = pool.pull(&shift, pool.concurrency - running.len()).await;
            let start_by = Instant::now() + START_WAIT;
            for run in into_runs(pulled, |one| one.lane.as_deref()) {
                if timeout_at(start_by, pool.has_room(&shift, &mut running)).await == Ok(true) {
                    running.spawn(pool.clone().handle_run(shift.clone(), answers.clone(), run));
                } else {
                    release(&answers, run).await;
                }
            }
        }
        running.join_all().await;
    }

    /// Waits until another run can start. False if the worker is stopping.
    async fn has_room<B>(&self, shift: &Shift<B>, running: &mut JoinSet<()>) -> bool {
        while running.try_join_next().is_some() {}
        if running.len() >= self.concurrency {
            shift.stopping.run_until_cancelled(running.join_next()).await;
        }
        !shift.stopping.is_cancelled()
    }

    async fn pull<B: Backend>(&self, shift: &Shift<B>, free: usize) -> Vec<Leased> {
        let ahead = self.pace.lock().map_or(0, |pace| {
            (WORK_AHEAD.div_duration_f64(pace) * self.concurrency as f64) as usize
        });
        let pull = Pull {
            max: Some(PULL_MAX.min(free.saturating_add(ahead))),
            wait: Some(PULL_WAIT),
            lease: Some(shift.leases.length),
            types: (!self.types.is_empty()).then(|| self.types.clone()),
        };
        let mut backoff = Backoff::default();
        while !shift.stopping.is_cancelled() {
            let pulled = tokio::select! {
                pulled = shift.backend.pull(&shift.queue, &pull) => pulled,
                () = async { shift.stopping.cancelled().await; sleep(LAST_PULL_WAIT).await } => break,
            };
            match pulled {
                Ok(pulled) => {
                    shift.leases.add(pulled.iter().map(|one| one.token));
                    return pulled;
                }
                Err(error) if error.is_transient() => {
                    shift.stopping.run_until_cancelled(backoff.wait_after(&error)).await;
                }
                Err(error) => shift.fail(error),
            }
        }
        Vec::new()
    }

    /// After a failure the rest goes back, and the queue's policy decides whether the lane goes on.
    async fn handle_run<B>(
        self: Arc<Self>,
        shift: Arc<Shift<B>>,
        answers: Answers,
        run: Vec<Leased>,
    ) {
        let mut run = run.into_iter().peekable();
        while let Some(delivery) =
            run.next_if(|next| !shift.stopping.is_cancelled() && shift.leases.holds(next.token))
        {
            let answer = self.handle(&shift, delivery).await;
            let has_failed = !matches!(answer, Answer::Ack(_));
            if answers.send(answer).await.is_err() || has_failed {
                break;
            }
        }
        release(&answers, run).await;
    }

    async fn handle<B>(&self, shift: &Shift<B>, delivery: Leased) -> Answer {
        let (token, attempt, id) = (delivery.token, delivery.attempt, delivery.message.id.clone());
        let started = Instant::now();
        let handled = self.handler.call(delivery).await;
        let took = started.elapsed();
        let mut pace = self.pace.lock();
        *pace = Some(pace.map_or(took, |pace| (pace * 7 + took) / 8));
        drop(pace);

        let Err(Failed { next, reason }) = handled else { return Answer::Ack(token) };
        let failure = |reason| {
            tracing::warn!(?id, attempt, ?reason, "an attempt failed");
            Failure { token, error: Some(reason) }
        };
        match next {
            Next::Retry => Answer::Retry(failure(reason)),
            Next::Reject => Answer::Reject(failure(reason)),
            Next::Halt => {
                shift.fail(Error::Halted(reason));
                Answer::Release(token)
            }
        }
    }
}

async fn release(answers: &Answers, deliveries: impl IntoIterator<Item = Leased>) {
    for delivery in deliveries {
        // If nobody takes answers any more, the lease runs out.
        let _ = answers.send(Answer::Release(delivery.token)).await;
    }
}
