//! The engine: everything that Tidings does, with no server around it.
//!
//! Calls that change something become commands for one thread, the committer. It runs all that
//! are waiting as one group, in one transaction: it loads what they need, lets the rules in
//! `tidings_core` decide, writes the changes, and answers once they are on disk. Calls that only
//! read use a snapshot of their own.

mod accept;
mod alerts;
mod backup;
mod causes;
mod command;
mod commit;
mod committer;
pub mod connector;
mod contention;
mod correction;
mod destinations;
mod dispatcher;
mod error;
mod inbox;
mod intake;
mod jobs;
mod keys;
mod links;
mod listeners;
mod log;
mod monitor;
mod news;
mod options;
mod packing;
mod preferences;
mod queue;
mod readers;
mod reading;
mod recipients;
mod signals;
mod stream;
pub mod templates;
mod upkeep;
mod visit;
mod waiting_room;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::Mutex;
use tidings_core::Name;
use tidings_core::time::Time;
use tidings_store::{Snapshot, Store, StoreError, transfer};
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use causes::Cause;
pub use commit::{Addressee, Leased};
pub use destinations::Destination;
pub use error::{Error, Result};
pub use inbox::{InboxItem, InboxPage};
pub use links::UNSUBSCRIBE_PATH;
pub use log::{LogEntry, LogPage, MessageLog};
pub use monitor::{Sample, Vitals};
pub use options::{Clock, MemoryGauge, Options};
pub use stream::{InboxEvent, InboxStream};

use crate::committer::{Committer, Request};
use crate::keys::KeyRing;
use crate::monitor::Monitor;
use crate::news::Waiting;
use crate::readers::Readers;

/// Wake-ups are only hints. Whatever waits also looks for itself this often.
const SLOW_POLL: Duration = Duration::from_secs(1);
/// How long attempts and sources get to finish, after the order to stop.
const STOP_WAIT: Duration = Duration::from_secs(5);

/// A load balancer that asks whether this node is ready wants its answer soon.
const CHECK_WAIT: Duration = Duration::from_secs(10);

/// A handle to a running engine. Clones share it, and it runs until [`Engine::stop`].
#[derive(Clone)]
pub struct Engine {
    shared: Arc<Shared>,
    requests: mpsc::Sender<Request>,
    committer: Arc<Mutex<Option<JoinHandle<()>>>>,
}

/// What the handles and the committer both use.
struct Shared {
    store: Arc<dyn Store>,
    options: Options,
    started_at: Time,
    keys: KeyRing,
    monitor: Monitor,
    backups: Arc<Semaphore>,
    waiting: Arc<Waiting>,
    stream_seats: Arc<Semaphore>,
    /// Bounds the memory of commands that wait for the committer. One permit is one byte.
    backlog: Arc<Semaphore>,
    /// Bounds the pulls that wait for a message.
    seats: Arc<Semaphore>,
    readers: Arc<Readers>,
    draining: CancellationToken,
    /// The dispatchers, the sources, the monitor and the readers.
    tasks: TaskTracker,
    /// Why each destination or source that is down is so.
    outages: watch::Sender<BTreeMap<Name, String>>,
    link_key: OnceLock<aws_lc_rs::hmac::Key>,
}

impl Engine {
    /// Call this inside a Tokio runtime.
    pub fn start(store: Arc<dyn Store>, options: Options) -> Result<Self> {
        // On a thread of its own, because a store may not block inside async code.
        let admitted =
            std::thread::scope(|scope| scope.spawn(|| prepare(&*store, &options)).join());
        admitted.map_err(|_| Error::Fault)??;
        let tasks = TaskTracker::new();
        let shared = Arc::new(Shared {
            readers: Readers::new(store.clone(), tasks.clone()),
            started_at: (options.clock)(),
            keys: KeyRing::default(),
            monitor: Monitor::default(),
            backups: Arc::new(Semaphore::new(1)),
            store,
            options,
            waiting: Arc::default(),
            stream_seats: Arc::new(Semaphore::new(stream::STREAMS_MAX)),
            backlog: Arc::new(Semaphore::new(command::BACKLOG_BYTES_MAX)),
            seats: Arc::new(Semaphore::new(waiting_room::SEATS)),
            draining: CancellationToken::new(),
            tasks,
            outages: watch::Sender::default(),
            link_key: OnceLock::new(),
        });
        let (requests, received) = mpsc::channel();
        if let Some(peers) = shared.store.peers() {
            shared.waiting.clone().listen_to(peers, requests.clone());
        }
        let committer = Committer::new(shared.clone(), received);
        let thread = std::thread::Builder::new().name("committer".into()).spawn(|| committer.run());
        let committer = Arc::new(Mutex::new(Some(thread.map_err(StoreError::from)?)));
        let engine = Self { shared, requests, committer };
        engine.start_dispatchers();
        engine.start_sources();
        engine.start_monitor();
        Ok(engine)
    }

    /// Ends every long poll, now and from now on, so that a server can finish its requests.
    pub fn drain(&self) {
        self.shared.draining.cancel();
        let _ = self.requests.send(Request::Wake);
    }

    /// Lets attempts that are under way finish, commits what was already submitted, and stops. Later calls fail with [`Error::Stopped`].
    pub async fn stop(&self) {
        self.drain();
        self.shared.tasks.close();
        self.shared.tasks.wait().await;
        let _ = self.requests.send(Request::Stop);
        let committer = self.committer.lock().take();
        let _ = tokio::task::spawn_blocking(|| committer.map(JoinHandle::join)).await;
    }

    /// Succeeds if the store answers and the committer runs. Timers that are due have fired by then,
    /// up to one slice of them.
    pub async fn check(&self) -> Result<()> {
        let _ = self.requests.send(Request::Wake);
        tokio::time::timeout(CHECK_WAIT, self.change(1, |_| Ok(())))
            .await
            .map_err(|_| Error::Busy)?
    }

    pub fn templates(&self) -> &templates::Templates {
        &self.shared.options.templates
    }

    pub fn thresholds(&self) -> &tidings_core::alert::Thresholds {
        &self.shared.options.alerts
    }

    pub fn routes(&self) -> &tidings_core::service::Routes {
        &self.shared.options.routes
    }

    pub fn now(&self) -> Time {
        (self.shared.options.clock)()
    }

    /// Runs `read` on a snapshot, off the async threads.
    async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&mut dyn Snapshot) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.shared.readers.read(read).await
    }
}

fn prepare(store: &dyn Store, options: &Options) -> Result<()> {
    transfer::admit_to_serve(store)?;
    if options.starts_paused {
        destinations::pause_all(store, options)?;
    }
    Ok(())
}
