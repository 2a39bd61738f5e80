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
const CONFLICT_RETRIES_MAX: usize = 20;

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
    is_stopping: bool,
}

impl Committer {
    pub fn new(shared: Arc<Shared>, requests: Receiver<Request>) -> Self {
        let waiting_room = WaitingRoom::default();
        Self { shared, requests, waiting_room, next_look: Instant::now(), is_stopping: false }
    }

    pub fn run(mut self) {
        while !self.is_stopping {
            let mut commands = self.gather();
            let waiters = self.waiting_room.call_up();
            let outcome = self.commit_with_retries(&mut commands, &waiters);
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
        &self,
        commands: &mut [Box<dyn Queued>],
        waiters: &[Waiter],
    ) -> Result<(Vec<Serving>, Effects)> {
        let mut retries = 0;
        loop {
            // A bug met by one group must not end the thread that all later calls need.
            let outcome = catch_unwind(AssertUnwindSafe(|| self.commit(commands, waiters)));
            match outcome.unwrap_or(Err(Error::Fault)) {
                Err(Error::Store(StoreError::Conflict)) if retries < CONFLICT_RETRIES_MAX => {
                    retries += 1
                }
                outcome => return outcome,
            }
        }
    }

    fn commit(
        &self,
        commands: &mut [Box<dyn Queued>],
        waiters: &[Waiter],
    ) -> Result<(Vec<Serving>, Effects)> {
        let Shared { store, options, .. } = &*self.shared;
        let mut commit = Commit::begin(&**store, &options.policies, (options.clock)())?;
        commands.iter().for_each(|command| command.announce(&mut commit));
        commit.fire_timers()?;
        commands.iter_mut().try_for_each(|command| command.run(&mut commit))?;
        commit.ring_alarms()?;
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
        self.next_look = Instant::now() + pause;
    }
}
