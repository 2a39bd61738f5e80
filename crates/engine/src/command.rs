//! A change that waits for the committer, and its way back to the caller.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use crate::commit::Commit;
use crate::committer::Request;
use crate::{Engine, Error, Result};

pub const BACKLOG_BYTES_MAX: usize = 48 << 20;
/// About what a commit spends on each delivery or item that it touches.
pub const BYTES_FOR_EACH_CHANGE: usize = 1 << 10;
/// How long a call waits for room before it is refused.
const ADMISSION_WAIT: Duration = Duration::from_secs(10);

pub trait Command: Send + 'static {
    type Answer: Send;

    /// About how much memory it takes until it is answered.
    fn weight_bytes(&self) -> usize;

    /// Names what it will read, so that the whole group's needs are loaded together.
    fn announce(&self, _commit: &mut Commit) {}

    /// Runs again if the transaction meets a conflict.
    ///
    /// A store error fails the whole group. Any other error fails this command alone, and so must
    /// come before its first change.
    fn run(&self, commit: &mut Commit) -> Result<Self::Answer>;
}

/// A command of any type.
pub trait Queued: Send {
    fn weight_bytes(&self) -> usize;

    fn announce(&self, commit: &mut Commit);

    fn run(&mut self, commit: &mut Commit) -> Result<()>;

    fn answer(self: Box<Self>, committed: &Result<()>);
}

struct Call<C: Command> {
    command: C,
    answer: Result<C::Answer>,
    caller: oneshot::Sender<(Result<C::Answer>, C)>,
    room: OwnedSemaphorePermit,
}

impl<C: Command> Queued for Call<C> {
    fn weight_bytes(&self) -> usize {
        self.room.num_permits()
    }

    fn announce(&self, commit: &mut Commit) {
        self.command.announce(commit);
    }

    fn run(&mut self, commit: &mut Commit) -> Result<()> {
        self.answer = match self.command.run(commit) {
            Err(error @ Error::Store(_)) => return Err(error),
            answer => answer,
        };
        Ok(())
    }

    fn answer(self: Box<Self>, committed: &Result<()>) {
        // The command goes back too, so that freeing it costs the committer nothing.
        let _ = self.caller.send((committed.clone().and(self.answer), self.command));
    }
}

impl Engine {
    /// Runs `change`, which touches about so many deliveries or items, as [`Command::run`].
    pub(crate) async fn change<T: Send + 'static>(
        &self,
        changes: usize,
        change: impl Fn(&mut Commit) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.submit(Plain { changes, change }).await
    }

    /// Answers once the command's changes, and all that it saw, are on disk.
    pub(crate) async fn submit<C: Command>(&self, command: C) -> Result<C::Answer> {
        let weight = command.weight_bytes().clamp(BYTES_FOR_EACH_CHANGE, BACKLOG_BYTES_MAX);
        let room = admit(&self.shared.backlog, weight).await?;
        let (caller, answer) = oneshot::channel();
        let call = Call { command, answer: Err(Error::Fault), caller, room };
        self.requests.send(Request::Command(Box::new(call))).map_err(|_| Error::Stopped)?;
        answer.await.map_err(|_| Error::Stopped)?.0
    }
}

async fn admit(room: &Arc<Semaphore>, permits: usize) -> Result<OwnedSemaphorePermit> {
    let acquire = room.clone().acquire_many_owned(permits as u32);
    tokio::time::timeout(ADMISSION_WAIT, acquire).await.ok().and_then(Result::ok).ok_or(Error::Busy)
}

/// A command that is rare enough to announce nothing.
struct Plain<Change> {
    changes: usize,
    change: Change,
}

impl<T: Send, Change: Fn(&mut Commit) -> Result<T> + Send + 'static> Command for Plain<Change> {
    type Answer = T;

    fn weight_bytes(&self) -> usize {
        self.changes * BYTES_FOR_EACH_CHANGE
    }

    fn run(&self, commit: &mut Commit) -> Result<T> {
        (self.change)(commit)
    }
}
