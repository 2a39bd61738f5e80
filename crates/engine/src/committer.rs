//! The one thread that writes: it gathers what is waiting, commits it as a group, and answers.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use tidings_store::StoreError;

use crate::command::Queued;
use crate::commit::{Commit, Effects, Serving};
use crate::waiting_room::{Waiter, WaitingRoom};
use crate::{Error, Result, SLOW_POLL, Shared};

/// A group takes no more commands past this, so that no commit holds up the next for long.
const GROUP_BYTES_MAX: usize = 8 << 20;
const CONFLICT_RETRIES_MAX: u64 = 20;

pub enum Request {
    Command(Box<dyn Queued>),
    Pull(Waiter),
    Wake,
    Stop,
}

pub struct Committer {
    shared: Arc<Shared>,
    requests: Receiver<Request>,
    waiting_room: WaitingRoom,
    /// When a timer or a job next needs a commit.
    next_look: Instant,
    /// Timers and jobs rest after a failure, so that one bad row does not fail every call.
    upkeep_resumes: Instant,
    is_in_upkeep: bool,
    is_stopping: bool,
}

impl Committer {
    pub fn new(shared: Arc<Shared>, requests: Receiver<Request>) -> Self {
        let waiting_room = WaitingRoom::default();
        Self {
            shared,
            requests,
            waiting_room,
            next_look: Instant::now(),
            upkeep_resumes: Instant::now(),
            is_in_upkeep: false,
            is_stopping: false,
        }
    }

    pub fn run(mut self) {
        while !self.is_stopping {
            let mut commands = self.gather();
            let mut waiters = self.waiting_room.call_up();
            let outcome = self.commit_with_retries(&mut commands, &mut waiters);
            self.answer(commands, waiters, outcome);
        }
    }

    /// Waits for work, then takes all that is there. It never waits for a group to fill.
    fn gather(&mut self) -> Vec<Box<dyn Queued>> {
        let deadline = self.next_look.min(self.waiting_room.next_look());
        let mut next =
            match self.requests.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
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
                Request::Wake => {}
                Request::Stop => self.is_stopping = true,
            }
            next = (bytes < GROUP_BYTES_MAX).then(|| self.requests.try_recv().ok()).flatten();
        }
        commands
    }

    fn commit_with_retries(
        &mut self,
        commands: &mut [Box<dyn Queued>],
        waiters: &mut Vec<Waiter>,
    ) -> Result<(Vec<Serving>, Effects)> {
        let mut retries = 0;
        loop {
            // Every writer finds the same upkeep, so a retry that did it again would conflict again.
            let with_upkeep = retries == 0 && Instant::now() >= self.upkeep_resumes;
            // A bug met by one group must not end the thread that all later calls need.
            let outcome =
                catch_unwind(AssertUnwindSafe(|| self.commit(commands, waiters, with_upkeep)));
            let failed_in_upkeep = std::mem::take(&mut self.is_in_upkeep);
            match outcome.unwrap_or(Err(Error::Fault)) {
                Err(Error::Store(StoreError::Conflict)) if retries < CONFLICT_RETRIES_MAX => {
                    std::thread::sleep(Duration::from_micros(fastrand::u64(..=500 * retries)));
                }
                Err(error) if failed_in_upkeep => {
                    tracing::error!(%error, "timers or jobs failed; calls go on without them for a moment");
                    self.upkeep_resumes = Instant::now() + SLOW_POLL;
                }
                outcome => return outcome,
            }
            retries += 1;
        }
    }

    fn commit(
        &mut self,
        commands: &mut [Box<dyn Queued>],
        waiters: &mut Vec<Waiter>,
        with_upkeep: bool,
    ) -> Result<(Vec<Serving>, Effects)> {
        let Shared { store, options, .. } = &*self.shared;
        let mut commit = Commit::begin(&**store, &options.policies, (options.clock)())?;
        commands.iter().for_each(|command| command.announce(&mut commit));
        if with_upkeep {
            self.is_in_upkeep = true;
            commit.fire_timers()?;
            commit.ring_alarms()?;
            self.is_in_upkeep = false;
        }
        commands.iter_mut().try_for_each(|command| command.run(&mut commit))?;
        commit.take_stirred()?.iter().for_each(|queue| self.waiting_room.stir(queue));
        waiters.extend(self.waiting_room.call_up());
        let claims: Vec<_> = waiters.iter().map(|waiter| (&waiter.queue, &waiter.claim)).collect();
        Ok((commit.serve(&claims)?, commit.finish()?))
    }

    fn answer(
        &mut self,
        commands: Vec<Box<dyn Queued>>,
        waiters: Vec<Waiter>,
        outcome: Result<(Vec<Serving>, Effects)>,
    ) {
        let mut pause = SLOW_POLL;
        let committed = match outcome {
            Ok((servings, effects)) => {
                self.waiting_room.hand_out(waiters, servings);
                effects.stirred.iter().for_each(|queue| self.waiting_room.stir(queue));
                self.shared.signals.raise(&effects.ended);
                self.shared.listeners.tell(&effects);
                let now = (self.shared.options.clock)();
                pause = effects.next_look.map_or(pause, |at| pause.min(Duration::from(at - now)));
                Ok(())
            }
            Err(error) => {
                tracing::error!(%error, commands = commands.len(), "a commit failed");
                waiters.into_iter().for_each(|waiter| waiter.answer(Err(error.clone())));
                Err(error)
            }
        };
        commands.into_iter().for_each(|command| command.answer(&committed));
        self.waiting_room.send_away(self.shared.draining.is_cancelled());
        self.next_look = self.upkeep_resumes.max(Instant::now() + pause);
    }
}
