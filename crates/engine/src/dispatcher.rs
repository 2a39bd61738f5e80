//! Sends a configured destination's deliveries. It is an ordinary worker: it pulls, lets the
//! connector try, and settles.

use std::collections::VecDeque;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use futures_util::FutureExt;
use tidings_core::address::Address;
use tidings_core::claim::{Claim, into_runs};
use tidings_core::delivery::Verdict;
use tidings_core::limits::PULL_MAX;
use tidings_core::pace::Pacer;
use tidings_core::time::Span;
use tidings_core::token::Token;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::connector::{Outlet, Report};
use crate::queue::Answers;
use crate::{Engine, Leased, SLOW_POLL, STOP_WAIT};

/// Short, and renewed, so that what a crash interrupted goes out again soon.
const LEASE: Span = Span::seconds(10);
const RENEW_EVERY: Duration = Duration::from_secs(3);
const PULL_WAIT: Span = Span::seconds(20);
/// A destination that is down is checked when it has had nothing to send for this long.
const CHECK_AFTER: Span = Span::seconds(5);
/// What has not started this long after its pull goes back: it may have been cancelled since.
const START_WITHIN: Duration = Duration::from_millis(250);
/// Nothing more starts while this many outcomes wait for the store, since a crash would repeat them.
const UNSETTLED_MAX: usize = 2_000;

/// Deliveries to send one after the other: a lane's run, or a single one.
struct Run {
    deliveries: VecDeque<Leased>,
    pulled_at: Instant,
}

enum Done {
    /// With the index of its queue.
    Pull(usize, Vec<Leased>),
    Withheld(usize, Vec<Leased>),
    Attempt {
        tokens: Vec<Token>,
        is_own: bool,
        report: Report,
        took: Duration,
        rest: Run,
    },
    Settle,
    /// A destination that was down, and has nothing to probe it with, can be reached again.
    Reached,
}

struct Dispatcher {
    engine: Engine,
    destination: Address,
    /// Its own, then those that it is the fallback of, and takes from while they are down.
    queues: Arc<[Address]>,
    outlet: Outlet,
    pacer: Pacer,
    /// The moment that the pacer's times count from.
    epoch: Instant,
    waiting: VecDeque<Run>,
    /// Every token that has no verdict yet.
    held: HashSet<Token>,
    unsettled: Vec<(Token, Verdict)>,
    tasks: JoinSet<Done>,
    attempts_under_way: usize,
    is_pulling: Vec<bool>,
    is_settling: bool,
    renew_at: Instant,
}

impl Engine {
    pub(crate) fn start_dispatchers(&self) {
        for (name, outlet) in &self.shared.options.outlets {
            self.start_dispatcher(name, outlet.clone());
        }
    }

    pub(crate) fn start_dispatcher(&self, destination: &str, outlet: Outlet) {
        let fallbacks = self.shared.options.fallbacks.iter();
        let covered = fallbacks
            .filter(|(_, fallback)| *fallback == destination)
            .map(|(name, _)| name.as_str());
        let queues: Arc<[Address]> =
            [destination].into_iter().chain(covered).map(Address::from).collect();
        let dispatcher = Dispatcher {
            engine: self.clone(),
            destination: destination.into(),
            is_pulling: vec![false; queues.len()],
            queues,
            pacer: Pacer::new(outlet.pace),
            outlet,
            epoch: Instant::now(),
            waiting: VecDeque::new(),
            held: HashSet::default(),
            unsettled: Vec::new(),
            tasks: JoinSet::new(),
            attempts_under_way: 0,
            is_settling: false,
            renew_at: Instant::now(),
        };
        self.shared.tasks.spawn(dispatcher.run());
    }
}

impl Dispatcher {
    async fn run(mut self) {
        let draining = self.engine.shared.draining.clone();
        let set_up = timeout(self.outlet.pace.timeout.into(), self.outlet.connector.set_up());
        draining.run_until_cancelled(set_up).await;
        let mut outages = self.engine.shared.outages.subscribe();
        while !draining.is_cancelled() {
            self.start_attempts();
            self.pull();
            self.renew_leases();
            self.settle();
            let next_look = self.next_look();
            tokio::select! {
                Some(Ok(done)) = self.tasks.join_next() => self.take_note(done),
                () = sleep_until(next_look) => {}
                _ = outages.changed(), if self.queues.len() > 1 => {}
                () = draining.cancelled() => {}
            }
        }
        // What is cut off here comes again when its lease runs out.
        let _ = timeout(STOP_WAIT, self.finish()).await;
    }

    async fn finish(&mut self) {
        loop {
            std::mem::take(&mut self.waiting).into_iter().for_each(|run| self.give_back(run));
            self.settle();
            let Some(Ok(done)) = self.tasks.join_next().await else { return };
            self.take_note(done);
        }
    }

    fn next_look(&self) -> Instant {
        let paced = self.pacer.next_look(self.epoch.elapsed()).map(|at| self.epoch + at);
        let overdue = self.waiting.front().map(|run| run.pulled_at + START_WITHIN);
        paced.into_iter().chain(overdue).fold(self.renew_at, Instant::min)
    }

    fn takes_from(&self, destination: &str) -> bool {
        destination == self.destination.as_str()
            || self.engine.shared.outages.borrow().contains_key(destination)
    }

    fn pull(&mut self) {
        let room =
            self.pacer.room(self.attempts_under_way, self.waiting.len(), self.epoch.elapsed());
        if room == 0 || self.unsettled.len() >= UNSETTLED_MAX {
            return;
        }
        for (index, queue) in self.queues.iter().enumerate() {
            if self.is_pulling[index] || !self.takes_from(queue.as_str()) {
                continue;
            }
            self.is_pulling[index] = true;
            let is_down = self.pacer.is_down();
            let wait = if is_down { CHECK_AFTER } else { PULL_WAIT };
            let claim = Claim { max: room.min(PULL_MAX), wait, lease: LEASE, types: Vec::new() };
            let (engine, own, queue) =
                (self.engine.clone(), self.destination.clone(), queue.clone());
            let to_check = (index == 0 && is_down).then(|| self.outlet.clone());
            self.tasks.spawn(async move {
                // A fallback that is paused takes nothing, also if that happened during the pull.
                let is_withheld = async || {
                    index > 0 && engine.is_paused(own.clone().into()).await.unwrap_or(true)
                };
                let pulled =
                    if is_withheld().await { None } else { engine.claim(queue, claim).await.ok() };
                let Some(pulled) = pulled else {
                    sleep(SLOW_POLL).await;
                    return Done::Pull(index, Vec::new());
                };
                if is_withheld().await {
                    return Done::Withheld(index, pulled);
                }
                if let Some(outlet) =
                    to_check.filter(|_| pulled.is_empty() && !engine.shared.draining.is_cancelled())
                    && let Ok(Ok(_)) =
                        timeout(outlet.pace.timeout.into(), outlet.connector.check()).await
                {
                    return Done::Reached;
                }
                Done::Pull(index, pulled)
            });
        }
    }

    fn line_up(&mut self, pulled: Vec<Leased>) {
        self.held.extend(pulled.iter().map(|one| one.token));
        let pulled_at = Instant::now();
        let runs = into_runs(pulled, |one| one.lane.as_deref()).into_iter();
        self.waiting.extend(runs.map(|run| Run { deliveries: run.into(), pulled_at }));
    }

    fn start_attempts(&mut self) {
        while let Some(mut run) = self.waiting.pop_front() {
            let is_taken =
                run.deliveries.front().is_some_and(|first| self.takes_from(first.to.destination()));
            if run.pulled_at.elapsed() >= START_WITHIN || !is_taken {
                self.give_back(run);
            } else if self.unsettled.len() >= UNSETTLED_MAX
                || !self.pacer.try_start(self.attempts_under_way, self.epoch.elapsed())
            {
                return self.waiting.push_front(run);
            } else if let Some(first) = run.deliveries.front() {
                let is_digest = first.addressee.as_ref().is_some_and(|one| one.is_in_digest);
                let is_own = first.to.destination() == self.destination.as_str();
                let count = if is_digest { run.deliveries.len() } else { 1 };
                let leased: Vec<Leased> = run.deliveries.drain(..count).collect();
                self.attempts_under_way += 1;
                let (engine, outlet, started) =
                    (self.engine.clone(), self.outlet.clone(), Instant::now());
                self.tasks.spawn(async move {
                    let report = attempt(&engine, &outlet, &leased).await;
                    let tokens = leased.iter().map(|one| one.token).collect();
                    Done::Attempt { tokens, is_own, report, took: started.elapsed(), rest: run }
                });
            }
        }
    }

    fn take_note(&mut self, done: Done) {
        match done {
            Done::Pull(queue, pulled) => {
                self.is_pulling[queue] = false;
                self.line_up(pulled);
            }
            Done::Withheld(queue, pulled) => {
                self.is_pulling[queue] = false;
                pulled.into_iter().for_each(|leased| self.answer(leased.token, Verdict::Return));
            }
            Done::Settle => self.is_settling = false,
            Done::Reached => {
                self.is_pulling[0] = false;
                self.judge(Report::Delivered(String::new()), SLOW_POLL, true);
            }
            Done::Attempt { tokens, is_own, report, took, rest } => {
                self.attempts_under_way -= 1;
                let verdict = self.judge(report, took, is_own);
                let goes_on = matches!(verdict, Verdict::Ack(_)) && !rest.deliveries.is_empty();
                tokens.into_iter().for_each(|token| self.answer(token, verdict.clone()));
                if goes_on { self.waiting.push_front(rest) } else { self.give_back(rest) }
            }
        }
    }

    fn judge(&mut self, report: Report, took: Duration, is_own: bool) -> Verdict {
        let now = self.epoch.elapsed();
        let tried = self.destination.as_str();
        if let Report::Down(error) = &report {
            self.pacer.found_down(now);
            self.engine.set_outage(tried, Some(error));
        } else {
            if self.pacer.is_down() {
                self.engine.set_outage(tried, None);
            }
            self.pacer.reached(took);
        }
        let told = |text: String| if is_own { text } else { format!("through {tried}: {text}") };
        match report {
            Report::Delivered(answer) => Verdict::Ack(Some(told(answer))),
            Report::Failed(error) => Verdict::Retry { error: told(error), after: Span::ZERO },
            Report::Busy(error, after) => {
                self.pacer.throttle(after, now);
                Verdict::Retry { error: told(error), after }
            }
            Report::Refused(error) => Verdict::Reject(told(error)),
            Report::Bounced(error) => Verdict::Bounce(told(error)),
            Report::Down(error) => Verdict::Down(told(error)),
        }
    }

    fn answer(&mut self, token: Token, verdict: Verdict) {
        self.held.remove(&token);
        self.unsettled.push((token, verdict));
    }

    fn give_back(&mut self, run: Run) {
        run.deliveries.into_iter().for_each(|leased| self.answer(leased.token, Verdict::Return));
    }

    fn renew_leases(&mut self) {
        if Instant::now() >= self.renew_at {
            self.renew_at = Instant::now() + RENEW_EVERY;
            if self.unsettled.len() < UNSETTLED_MAX {
                self.unsettled.extend(self.held.iter().map(|&token| (token, Verdict::Extend)));
            }
        }
    }

    /// One at a time, so that a lane's verdicts reach the store in their order.
    fn settle(&mut self) {
        if self.is_settling || self.unsettled.is_empty() {
            return;
        }
        self.is_settling = true;
        let answers = Answers {
            queues: self.queues.clone(),
            verdicts: std::mem::take(&mut self.unsettled).into(),
        };
        let engine = self.engine.clone();
        self.tasks.spawn(async move {
            let stale = loop {
                match engine.submit(answers.clone()).await {
                    Ok(stale) => break stale,
                    Err(_) => sleep(SLOW_POLL).await,
                }
            };
            warn_of_stale_acks(&answers, stale);
            Done::Settle
        });
    }
}

fn warn_of_stale_acks(answers: &Answers, stale: Vec<Token>) {
    let stale: HashSet<Token> = stale.into_iter().collect();
    let acks = answers.verdicts.iter().filter(|(_, verdict)| matches!(verdict, Verdict::Ack(_)));
    let count = acks.filter(|(token, _)| stale.contains(token)).count();
    if count > 0 {
        tracing::warn!(
            destination = %answers.queues[0],
            count,
            "sent after a cancel, or noted too late and so to be sent again"
        );
    }
}

async fn attempt(engine: &Engine, outlet: &Outlet, leased: &[Leased]) -> Report {
    let parcel = match engine.pack(leased).await {
        Ok(parcel) => parcel,
        Err(report) => return report,
    };
    let limit = outlet.pace.timeout;
    let sending = AssertUnwindSafe(outlet.connector.send(&parcel)).catch_unwind();
    match timeout(limit.into(), sending).await {
        Ok(Ok(Report::Delivered(answer))) if leased.len() > 1 => {
            Report::Delivered(format!("in a digest of {}: {answer}", leased.len()))
        }
        Ok(Ok(report)) => report,
        Ok(Err(_)) => Report::Failed("the connector failed; Tidings' log says where".to_owned()),
        Err(_) => Report::Failed(format!("timed out: no answer within {limit}")),
    }
}
