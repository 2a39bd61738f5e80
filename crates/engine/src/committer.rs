//! The one thread that writes: it gathers what is waiting, commits it as a group, and answers.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use tidings_core::time::Time;
use tidings_store::StoreError;

use crate::command::Queued;
use crate::commit::{Commit, Effects, Serving};
use crate::contention::{Contender, PATIENCE, SetAside, back_off};
use crate::upkeep::Upkeep;
use crate::waiting_room::{Waiter, WaitingRoom};
use crate::{Error, Result, SLOW_POLL, Shared};

/// A group takes no more commands past this, so that no commit holds up the next for long.
const GROUP_BYTES_MAX: usize = 8 << 20;
/// Pulls then wait for the next group, so that they do not hold it up.
const PULL_TRIES_MAX: u32 = 3;
/// While commits keep failing, the log says so this often.
const COMPLAIN_EVERY: Duration = Duration::from_secs(10);

pub enum Request {
    Command(Box<dyn Queued>),
    Pull(Waiter),
    /// Another node has something for the pulls.
    Stir,
    /// Asks for a commit with upkeep.
    Wake,
    Stop,
}

pub struct Committer {
    shared: Arc<Shared>,
    requests: Receiver<Request>,
    waiting_room: WaitingRoom,
    upkeep: Upkeep,
    set_aside: SetAside,
    /// When the log last said that a commit failed, unless one has succeeded since.
    complained_at: Option<Instant>,
    /// What the commit under way is doing, to tell what has failed.
    stage: Stage,
    retention_rests_until: Instant,
    is_stopping: bool,
}

/// What goes into one commit.
#[derive(Default)]
struct Group {
    commands: Vec<Box<dyn Queued>>,
    waiters: Vec<Waiter>,
    with_upkeep: bool,
    /// It also serves the pulls that its commands bring something for.
    calls_up: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Timers,
    Retention,
    Calls,
}

type Outcome = Result<(Vec<Serving>, Effects)>;

impl Committer {
    pub fn new(shared: Arc<Shared>, requests: Receiver<Request>) -> Self {
        let (waiting_room, upkeep) = (WaitingRoom::default(), Upkeep::due());
        Self {
            shared,
            requests,
            waiting_room,
            upkeep,
            set_aside: SetAside::default(),
            complained_at: None,
            stage: Stage::Calls,
            retention_rests_until: Instant::now(),
            is_stopping: false,
        }
    }

    pub fn run(mut self) {
        while !self.is_stopping || self.set_aside.wait().is_some() {
            let commands = self.gather();
            let with_upkeep = self.upkeep.wait(self.now()).is_zero();
            let waiters = self.waiting_room.call_up();
            if with_upkeep || !commands.is_empty() || !waiters.is_empty() {
                self.work_off(Group { commands, waiters, with_upkeep, calls_up: true });
            }
            if let Some(contender) = self.set_aside.take_due() {
                self.insist(contender);
            }
            self.waiting_room.send_away(self.shared.draining.is_cancelled());
        }
    }

    fn now(&self) -> Time {
        (self.shared.options.clock)()
    }

    /// Waits for work, then takes all that is there. It never waits for a group to fill.
    fn gather(&mut self) -> Vec<Box<dyn Queued>> {
        let for_pulls = self.waiting_room.next_look().saturating_duration_since(Instant::now());
        let wait = self
            .set_aside
            .wait()
            .into_iter()
            .fold(for_pulls.min(self.upkeep.wait(self.now())), Duration::min);
        let mut next = match self.requests.recv_timeout(wait) {
            Ok(request) => Some(request),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => Some(Request::Stop),
        };
        let mut commands = Vec::new();
        let mut bytes = 0;
        while let Some(request) = next {
            match request {
                Request::Command(command) => {
                    bytes += command.weight_bytes();
                    commands.push(command);
                }
                Request::Pull(waiter) => self.waiting_room.enter(waiter),
                Request::Stir => {
                    let mut stirred = self.shared.waiting.stirred_by_peers.lock();
                    stirred.drain().for_each(|queue| self.waiting_room.stir(&queue));
                }
                Request::Wake => self.upkeep.hasten(),
                Request::Stop => self.is_stopping = true,
            }
            next = (bytes < GROUP_BYTES_MAX).then(|| self.requests.try_recv().ok()).flatten();
        }
        commands
    }

    fn work_off(&mut self, mut group: Group) {
        let started = Instant::now();
        let outcome = self.try_to_commit(&mut group);
        match outcome {
            // Every node finds the same timers and the same ready deliveries. Commands alone seldom conflict.
            Err(Error::Store(StoreError::Conflict)) => {
                let Group { commands, waiters, with_upkeep, .. } = group;
                if !commands.is_empty() {
                    self.insist(Contender::new(commands));
                }
                if with_upkeep {
                    self.keep_up_alone(started.elapsed());
                }
                self.serve_alone(waiters);
            }
            // One bad row must not fail every call.
            Err(error) if self.stage == Stage::Timers => {
                tracing::error!(%error, "timers or jobs failed; calls go on without them for a moment");
                self.upkeep.rest(SLOW_POLL);
                self.work_off(Group { with_upkeep: false, ..group });
            }
            Err(error) if self.stage == Stage::Retention => {
                tracing::error!(%error, "retention failed; all else goes on without it for a minute");
                self.retention_rests_until = Instant::now() + Duration::from_secs(60);
                self.work_off(group);
            }
            outcome => self.answer(group, outcome),
        }
    }

    fn insist(&mut self, mut contender: Contender) {
        loop {
            let mut group =
                Group { commands: std::mem::take(&mut contender.commands), ..Group::default() };
            let started = Instant::now();
            let outcome = self.try_to_commit(&mut group);
            contender.tries += 1;
            if !is_conflict(&outcome) || contender.must_give_up() {
                return self.answer(group, outcome);
            }
            contender.commands = group.commands;
            if !contender.is_in_a_race() {
                return self.set_aside.add(contender);
            }
            std::thread::sleep(back_off(started.elapsed(), contender.tries));
        }
    }

    /// If this conflicts too, another node is most likely doing the same work.
    fn keep_up_alone(&mut self, attempt: Duration) {
        let mut group = Group { with_upkeep: true, ..Group::default() };
        let outcome = self.try_to_commit(&mut group);
        match is_conflict(&outcome) {
            true => self.upkeep.rest(back_off(attempt, PULL_TRIES_MAX)),
            false => self.answer(group, outcome),
        }
    }

    fn serve_alone(&mut self, waiters: Vec<Waiter>) {
        if waiters.is_empty() {
            return;
        }
        let mut group = Group { waiters, ..Group::default() };
        for tries in 1..=PULL_TRIES_MAX {
            let started = Instant::now();
            let outcome = self.try_to_commit(&mut group);
            if !is_conflict(&outcome) {
                return self.answer(group, outcome);
            }
            std::thread::sleep(back_off(started.elapsed(), tries));
        }
        for waiter in group.waiters {
            match Instant::now() < waiter.deadline + PATIENCE {
                true => self.waiting_room.enter(waiter),
                false => waiter.answer(Err(StoreError::Conflict.into())),
            }
        }
    }

    /// A bug met by one group must not end the thread that all later calls need.
    fn try_to_commit(&mut self, group: &mut Group) -> Outcome {
        let started = Instant::now();
        let outcome =
            catch_unwind(AssertUnwindSafe(|| self.commit(group))).unwrap_or(Err(Error::Fault));
        let mut vitals = self.shared.monitor.vitals.lock();
        match &outcome {
            Ok(_) if group.commands.is_empty() && group.waiters.is_empty() => {}
            Ok(_) => vitals.note_commit(started.elapsed()),
            Err(Error::Store(StoreError::Conflict)) => vitals.conflicts += 1,
            Err(_) => vitals.commit_failures += 1,
        }
        outcome
    }

    fn commit(&mut self, group: &mut Group) -> Outcome {
        self.stage = Stage::Calls;
        let Shared { store, options, .. } = &*self.shared;
        let mut commit = Commit::begin(&**store, &options.policies, (options.clock)())?;
        commit.started_paused = options.starts_paused;
        group.commands.iter().for_each(|command| command.announce(&mut commit));
        if group.with_upkeep {
            self.stage = Stage::Timers;
            commit.fire_timers()?;
            commit.ring_alarms()?;
            if Instant::now() >= self.retention_rests_until {
                self.stage = Stage::Retention;
                commit.trim_log(options.retention)?;
            }
            self.stage = Stage::Calls;
        }
        group.commands.iter_mut().try_for_each(|command| command.run(&mut commit))?;
        if group.calls_up {
            commit.take_stirred()?.iter().for_each(|queue| self.waiting_room.stir(queue));
            group.waiters.extend(self.waiting_room.call_up());
        }
        let claims: Vec<_> =
            group.waiters.iter().map(|waiter| (&waiter.queue, &waiter.claim)).collect();
        Ok((commit.serve(&claims)?, commit.finish()?))
    }

    fn answer(&mut self, group: Group, outcome: Outcome) {
        let committed = match outcome {
            Ok((servings, effects)) => {
                self.waiting_room.hand_out(group.waiters, servings);
                effects.stirred.iter().for_each(|queue| self.waiting_room.stir(queue));
                self.shared.waiting.spread(&effects.news, self.shared.store.peers());
                self.upkeep.note_commit(group.with_upkeep, effects.next_look);
                if self.complained_at.take().is_some() {
                    tracing::info!("commits succeed again");
                }
                Ok(())
            }
            Err(error) => {
                if self.complained_at.is_none_or(|at| at.elapsed() >= COMPLAIN_EVERY) {
                    self.complained_at = Some(Instant::now());
                    tracing::error!(%error, "a commit failed");
                }
                group.waiters.into_iter().for_each(|waiter| waiter.answer(Err(error.clone())));
                if group.with_upkeep {
                    self.upkeep.rest(SLOW_POLL);
                }
                Err(error)
            }
        };
        group.commands.into_iter().for_each(|command| command.answer(&committed));
    }
}

fn is_conflict(outcome: &Outcome) -> bool {
    matches!(outcome, Err(Error::Store(StoreError::Conflict)))
}
