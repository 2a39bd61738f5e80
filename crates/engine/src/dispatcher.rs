//! Sends a configured destination's deliveries. It is an ordinary worker: it pulls, lets the
//! connector try, and settles.

use std::collections::VecDeque;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use foldhash::HashSet;
use futures_util::FutureExt;
use tidings_core::Name;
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
    Pull(Vec<Leased>),
    /// Pulled for a fallback that has been paused since the pull began.
    Withheld(Vec<Leased>),
    Attempt {
        tokens: Vec<Token>,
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
    /// The destination whose outlet this uses in place of the own one, while that is down.
    stand_in: Option<Name>,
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
    is_pulling: bool,
    is_settling: bool,
    renew_at: Instant,
}

impl Engine {
    pub(crate) fn start_dispatchers(&self) {
        for (name, outlet) in &self.shared.options.outlets {
            self.start_dispatcher(name, None, outlet.clone());
        }
        for (name, fallback) in &self.shared.options.fallbacks {
            if let Some(outlet) = self.shared.options.outlets.get(fallback) {
                self.start_dispatcher(name, Some(fallback.clone()), outlet.clone());
            }
        }
    }

    pub(crate) fn start_dispatcher(
        &self,
        destination: &str,
        stand_in: Option<Name>,
        outlet: Outlet,
    ) {
        let dispatcher = Dispatcher {
            engine: self.clone(),
            destination: destination.into(),
            stand_in,
            pacer: Pacer::new(outlet.pace),
            outlet,
            epoch: Instant::now(),
            waiting: VecDeque::new(),
            held: HashSet::default(),
            unsettled: Vec::new(),
            tasks: JoinSet::new(),
            attempts_under_way: 0,
            is_pulling: false,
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
                _ = outages.changed(), if self.stand_in.is_some() => {}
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

    /// The destination whose outlet this uses.
    fn tried(&self) -> &str {
        self.stand_in.as_deref().unwrap_or(self.destination.as_str())
    }

    fn is_needed(&self) -> bool {
        self.stand_in.is_none()
            || self.engine.shared.outages.borrow().contains_key(self.destination.as_str())
    }

    fn pull(&mut self) {
        let max = self
            .pacer
            .room(self.attempts_under_way, self.waiting.len(), self.epoch.elapsed())
            .min(PULL_MAX);
        if self.is_pulling || max == 0 || !self.is_needed() || self.unsettled.len() >= UNSETTLED_MAX
        {
            return;
        }
        self.is_pulling = true;
        let (engine, destination) = (self.engine.clone(), self.destination.clone());
        let (stand_in, tried) = (self.stand_in.clone(), Name::from(self.tried()));
        let outlet = self.outlet.clone();
        let wait = if self.pacer.is_down() { CHECK_AFTER } else { PULL_WAIT };
        self.tasks.spawn(async move {
            if is_withheld(&engine, stand_in.clone()).await {
                sleep(SLOW_POLL).await;
                return Done::Pull(Vec::new());
            }
            let claim = Claim { max, wait, lease: LEASE, types: Vec::new() };
            let pulled = engine.claim(destination, claim).await;
            if pulled.is_err() {
                sleep(SLOW_POLL).await;
            }
            let pulled = pulled.unwrap_or_default();
            if is_withheld(&engine, stand_in).await {
                return Done::Withheld(pulled);
            }
            let is_down = engine.shared.outages.borrow().contains_key(&tried);
            if is_down
                && pulled.is_empty()
                && !engine.shared.draining.is_cancelled()
                && let Ok(Ok(_)) =
                    timeout(outlet.pace.timeout.into(), outlet.connector.check()).await
            {
                return Done::Reached;
            }
            Done::Pull(pulled)
        });
    }

    fn line_up(&mut self, pulled: Vec<Leased>) {
        self.held.extend(pulled.iter().map(|one| one.token));
        let pulled_at = Instant::now();
        let runs = into_runs(pulled, |one| one.lane.as_deref()).into_iter();
        self.waiting.extend(runs.map(|run| Run { deliveries: run.into(), pulled_at }));
    }

    fn start_attempts(&mut self) {
        while let Some(mut run) = self.waiting.pop_front() {
            if run.pulled_at.elapsed() >= START_WITHIN || !self.is_needed() {
                self.give_back(run);
            } else if self.unsettled.len() >= UNSETTLED_MAX
                || !self.pacer.try_start(self.attempts_under_way, self.epoch.elapsed())
            {
                return self.waiting.push_front(run);
            } else if let Some(first) = run.deliveries.front() {
                let is_digest = first.addressee.as_ref().is_some_and(|one| one.is_in_digest);
                let count = if is_digest { run.deliveries.len() } else { 1 };
                let leased: Vec<Leased> = run.deliveries.drain(..count).collect();
                self.attempts_under_way += 1;
                let (engine, outlet, started) =
                    (self.engine.clone(), self.outlet.clone(), Instant::now());
                self.tasks.spawn(async move {
                    let report = attempt(&engine, &outlet, &leased).await;
                    let tokens = leased.iter().map(|one| one.token).collect();
                    Done::Attempt { tokens, report, took: started.elapsed(), rest: run }
                });
            }
        }
    }

    fn take_note(&mut self, done: Done) {
        match done {
            Done::Pull(pulled) => {
                self.is_pulling = false;
                self.line_up(pulled);
            }
            Done::Withheld(pulled) => {
                self.is_pulling = false;
                pulled.into_iter().for_each(|leased| self.answer(leased.token, Verdict::Return));
            }
            Done::Settle => self.is_settling = false,
            Done::Reached => {
                self.is_pulling = false;
                self.judge(Report::Delivered(String::new()), SLOW_POLL);
            }
            Done::Attempt { tokens, report, took, rest } => {
                self.attempts_under_way -= 1;
                let verdict = self.judge(report, took);
                let goes_on = matches!(verdict, Verdict::Ack(_)) && !rest.deliveries.is_empty();
                tokens.into_iter().for_each(|token| self.answer(token, verdict.clone()));
                if goes_on { self.waiting.push_front(rest) } else { self.give_back(rest) }
            }
        }
    }

    fn judge(&mut self, report: Report, took: Duration) -> Verdict {
        let now = self.epoch.elapsed();
        if let Report::Down(error) = &report {
            self.pacer.found_down(now);
            self.engine.set_outage(self.tried(), Some(error));
        } else {
            // Another dispatcher, with this outlet as its fallback, may have found it down.
            self.engine.set_outage(self.tried(), None);
            self.pacer.reached(took);
        }
        let told = |text: String| match &self.stand_in {
            Some(name) => format!("through {name}: {text}"),
            None => text,
        };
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
            queue: self.destination.clone(),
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

/// A fallback that is paused takes nothing.
async fn is_withheld(engine: &Engine, stand_in: Option<Name>) -> bool {
    match stand_in {
        Some(name) => engine.is_paused(name).await.unwrap_or(true),
        None => false,
    }
}

fn warn_of_stale_acks(answers: &Answers, stale: Vec<Token>) {
    let stale: HashSet<Token> = stale.into_iter().collect();
    let acks = answers.verdicts.iter().filter(|(_, verdict)| matches!(verdict, Verdict::Ack(_)));
    let count = acks.filter(|(token, _)| stale.contains(token)).count();
    if count > 0 {
        tracing::warn!(
            destination = %answers.queue,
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
