//! The one thread that writes: it gathers what is waiting, commits it as a group, and answers.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use tidings_core::time::Time;
use tidings_store::StoreError;

use crate::command::Queued;
use crate::commit::{Commit, Effects, Serving};
use crate::upkeep::Upkeep;
use crate::waiting_room::{Waiter, WaitingRoom};
use crate::{Error, Result, SLOW_POLL, Shared};

/// A group takes no more commands past this, so that no commit holds up the next for long.
const GROUP_BYTES_MAX: usize = 8 << 20;
/// Longer than a dead node's transaction stays open.
const CONFLICT_PATIENCE: Duration = Duration::from_secs(8);
/// Commands get so many tries however long they take, as during an election.
const COMMAND_TRIES_MIN: u32 = 10;
/// Pulls then wait for the next group, so that they do not hold it up.
const PULL_TRIES_MAX: u32 = 3;
const BACK_OFF_MAX: Duration = Duration::from_millis(200);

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
    is_in_upkeep: bool,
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

type Outcome = Result<(Vec<Serving>, Effects)>;

impl Committer {
    pub fn new(shared: Arc<Shared>, requests: Receiver<Request>) -> Self {
        let (waiting_room, upkeep) = (WaitingRoom::default(), Upkeep::due());
        Self { shared, requests, waiting_room, upkeep, is_in_upkeep: false, is_stopping: false }
    }

    pub fn run(mut self) {
        while !self.is_stopping {
            let commands = self.gather();
            let with_upkeep = self.upkeep.wait(self.now()).is_zero();
            let waiters = self.waiting_room.call_up();
            if with_upkeep || !commands.is_empty() || !waiters.is_empty() {
                self.work_off(Group { commands, waiters, with_upkeep, calls_up: true });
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
        let mut next = match self.requests.recv_timeout(for_pulls.min(self.upkeep.wait(self.now())))
        {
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
                Request::Wake => self.upkeep = Upkeep::due(),
                Request::Stop => self.is_stopping = true,
            }
            next = (bytes < GROUP_BYTES_MAX).then(|| self.requests.try_recv().ok()).flatten();
        }
        commands
    }

    fn work_off(&mut self, mut group: Group) {
        let started = Instant::now();
        let outcome = self.try_to_commit(&mut group);
        let is_in_upkeep = std::mem::take(&mut self.is_in_upkeep);
        match outcome {
            // Every node finds the same timers and the same ready deliveries. Commands alone seldom conflict.
            Err(Error::Store(StoreError::Conflict)) => {
                if group.with_upkeep {
                    self.upkeep.rest(back_off(started.elapsed(), PULL_TRIES_MAX));
                }
                let Group { commands, waiters, .. } = group;
                self.insist(Group { commands, ..Group::default() });
                self.insist(Group { waiters, ..Group::default() });
            }
            // One bad row must not fail every call.
            Err(error) if is_in_upkeep => {
                tracing::error!(%error, "timers or jobs failed; calls go on without them for a moment");
                self.upkeep.rest(SLOW_POLL);
                self.work_off(Group { with_upkeep: false, ..group });
            }
            outcome => self.answer(group, outcome),
        }
    }

    /// Commits a group of commands alone or of pulls alone, through conflicts.
    fn insist(&mut self, mut group: Group) {
        if group.commands.is_empty() && group.waiters.is_empty() {
            return;
        }
        let first_try = Instant::now();
        for tries in 1.. {
            let started = Instant::now();
            let outcome = self.try_to_commit(&mut group);
            let is_conflict = matches!(outcome, Err(Error::Store(StoreError::Conflict)));
            if !is_conflict
                || (tries >= COMMAND_TRIES_MIN && first_try.elapsed() >= CONFLICT_PATIENCE)
            {
                return self.answer(group, outcome);
            }
            std::thread::sleep(back_off(started.elapsed(), tries));
            if group.commands.is_empty() && tries == PULL_TRIES_MAX {
                break;
            }
        }
        for waiter in group.waiters {
            match Instant::now() < waiter.deadline + CONFLICT_PATIENCE {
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
        let Shared { store, options, .. } = &*self.shared;
        let mut commit = Commit::begin(&**store, &options.policies, (options.clock)())?;
        commit.pauses_what_is_new = self.shared.pauses_what_is_new.load(Ordering::Relaxed);
        group.commands.iter().for_each(|command| command.announce(&mut commit));
        if group.with_upkeep {
            self.is_in_upkeep = true;
            commit.fire_timers()?;
            commit.ring_alarms()?;
            commit.trim_log(options.retention)?;
            self.is_in_upkeep = false;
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
                Ok(())
            }
            Err(error) => {
                tracing::error!(%error, commands = group.commands.len(), "a commit failed");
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

/// About as long as the winner may still need, and by chance, so that nodes fall out of step.
fn back_off(attempt: Duration, tries: u32) -> Duration {
    (attempt + Duration::from_micros(500))
        .saturating_mul(tries)
        .min(BACK_OFF_MAX)
        .mul_f32(fastrand::f32())
}
