//! Runs reads off the async threads.
//!
//! Waking a thread and opening a snapshot cost more than a short read does. So one thread takes the
//! reads that are waiting one after the other, on one snapshot, and more join only when it is slow.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tidings_store::{Snapshot, Store, StoreError};
use tokio::sync::oneshot;
use tokio_util::task::TaskTracker;

use crate::{Error, Result};

const WAITING_MAX: usize = 100_000;
/// A read that has waited this long calls another thread.
const PATIENCE: Duration = Duration::from_millis(2);

const WAIT_MAX: Duration = Duration::from_secs(45);

type Read = Box<dyn FnOnce(Result<&mut dyn Snapshot, StoreError>) + Send>;

pub struct Readers {
    store: Arc<dyn Store>,
    line: Mutex<Line>,
    /// A stop waits for these, so that the store is free afterwards.
    tasks: TaskTracker,
}

#[derive(Default)]
struct Line {
    waiting: VecDeque<(Instant, Read)>,
    threads: usize,
}

impl Readers {
    pub fn new(store: Arc<dyn Store>, tasks: TaskTracker) -> Arc<Self> {
        Arc::new(Self { store, line: Mutex::default(), tasks })
    }

    pub async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        read: impl FnOnce(&mut dyn Snapshot) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (caller, mut answer) = oneshot::channel();
        let read: Read = Box::new(move |snapshot| {
            if !caller.is_closed() {
                let _ = caller.send(snapshot.map_err(Error::from).and_then(read));
            }
        });
        {
            let mut line = self.line.lock();
            if line.waiting.len() == WAITING_MAX {
                return Err(Error::Busy);
            }
            line.waiting.push_back((Instant::now(), read));
            // Across a network, every read is slow.
            if line.threads == 0 || self.store.peers().is_some() {
                self.call_thread(&mut line);
            }
        }
        if let Ok(answer) = tokio::time::timeout(PATIENCE, &mut answer).await {
            return answer.map_err(|_| Error::Fault)?;
        }
        self.call_thread(&mut self.line.lock());
        let answer = tokio::time::timeout(WAIT_MAX, answer).await.map_err(|_| Error::Busy)?;
        answer.map_err(|_| Error::Fault)?
    }

    fn call_thread(self: &Arc<Self>, line: &mut Line) {
        if !line.waiting.is_empty() && line.threads < self.store.parallel_reads() {
            line.threads += 1;
            let readers = self.clone();
            self.tasks.spawn_blocking(move || readers.work());
        }
    }

    fn work(&self) {
        let mut open: Option<(Instant, Box<dyn Snapshot>)> = None;
        while let Some((asked_at, read)) = self.next() {
            // A snapshot must hold all that was committed before the read was asked for.
            open.take_if(|(taken_at, _)| *taken_at <= asked_at || taken_at.elapsed() > PATIENCE);
            let now = Instant::now();
            let snapshot =
                open.take().map_or_else(|| self.store.snapshot().map(|new| (now, new)), Ok);
            match snapshot {
                Ok((taken_at, mut snapshot)) => {
                    let outcome = catch_unwind(AssertUnwindSafe(|| read(Ok(&mut *snapshot))));
                    open = outcome.ok().map(|()| (taken_at, snapshot));
                }
                Err(error) => read(Err(error)),
            }
        }
    }

    fn next(&self) -> Option<(Instant, Read)> {
        let mut line = self.line.lock();
        let next = line.waiting.pop_front();
        line.threads -= usize::from(next.is_none());
        next
    }
}
