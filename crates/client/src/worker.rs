//! Runs handlers for the messages of a queue.

mod handler;
mod leases;
mod pool;

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use self::handler::Handler;
pub use self::handler::{Failed, Handled};
use self::leases::Leases;
use self::pool::Pool;
use crate::{Backend, Error, Leased, Result, Span};

/// ```no_run
/// use tidings_client::{Client, Failed, Worker};
///
/// # async fn example(client: Client) -> Result<(), tidings_client::Error> {
/// Worker::new(client, "chat")
///     .handle("text", 16, |delivery| async move {
///         println!("{}", delivery.message.text.ok_or(Failed::reject("no text"))?);
///         Ok(())
///     })
///     .run_until(tokio::signal::ctrl_c())
///     .await
/// # }
/// ```
#[must_use]
pub struct Worker<B> {
    backend: B,
    queue: String,
    lease: Span,
    pools: Vec<Pool>,
}

/// What the tasks of a running worker share.
struct Shift<B> {
    backend: B,
    queue: String,
    leases: Leases,
    stopping: CancellationToken,
    /// The first error that stopped it.
    error: Mutex<Option<Error>>,
}

impl<B> Shift<B> {
    fn fail(&self, error: Error) {
        self.error.lock().get_or_insert(error);
        self.stopping.cancel();
    }
}

impl<B: Backend> Worker<B> {
    /// `queue` is a name such as `chat`, for messages sent to `queue:chat`.
    pub fn new(backend: B, queue: impl Into<String>) -> Self {
        Self { backend, queue: queue.into(), lease: Span::seconds(30), pools: Vec::new() }
    }

    /// How long its deliveries stay taken if this worker dies. Default: 30 seconds. A handler may
    /// take longer, since leases are renewed.
    pub fn lease(self, lease: Span) -> Self {
        Self { lease, ..self }
    }

    /// Handles messages of one type, up to `concurrency` at once.
    pub fn handle<F>(
        self,
        kind: &str,
        concurrency: usize,
        handler: impl Fn(Leased) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Handled> + Send + 'static,
    {
        self.handle_types(&[kind], concurrency, handler)
    }

    /// Handles messages of every type. It must be the worker's only handler.
    pub fn handle_all<F>(
        self,
        concurrency: usize,
        handler: impl Fn(Leased) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Handled> + Send + 'static,
    {
        self.handle_types(&[], concurrency, handler)
    }

    /// Handles several types, which share `concurrency`. An empty list stands for all.
    pub fn handle_types<F>(
        mut self,
        kinds: &[&str],
        concurrency: usize,
        handler: impl Fn(Leased) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Handled> + Send + 'static,
    {
        let types = kinds.iter().map(|&kind| kind.to_owned()).collect();
        self.pools.push(Pool::new(types, concurrency, Handler::new(handler)));
        self
    }

    /// Works until `stop` completes. Then it gives back what it has not started, and finishes and
    /// settles the rest. It waits out a server that is down, and ends on an error that would last,
    /// such as a wrong key.
    ///
    /// Dropping the future cancels the handlers, and their leases run out.
    pub async fn run_until(self, stop: impl Future) -> Result<()> {
        self.check()?;
        let Self { backend, queue, lease, pools } = self;
        let (answers, answered) = leases::channel();
        let shift = Arc::new(Shift {
            backend,
            queue,
            leases: Leases::new(lease),
            stopping: CancellationToken::new(),
            error: Mutex::default(),
        });
        let mut tasks = JoinSet::new();
        for pool in pools {
            tasks.spawn(pool.work(shift.clone(), answers.clone()));
        }
        drop(answers);
        tasks.spawn(leases::settle_and_renew(shift.clone(), answered));

        shift.stopping.run_until_cancelled(stop).await;
        shift.stopping.cancel();
        tasks.join_all().await;
        shift.error.lock().take().map_or(Ok(()), Err)
    }

    fn check(&self) -> Result<()> {
        let pools = &self.pools;
        let mut taken = HashSet::new();
        let problem = if pools.is_empty() {
            "it has no handler"
        } else if pools.iter().any(|pool| pool.concurrency == 0) {
            "a handler's concurrency must be at least 1"
        } else if pools.len() > 1 && pools.iter().any(|pool| pool.types.is_empty()) {
            "a handler for all types would take the other handlers' messages; name its types"
        } else if !pools.iter().flat_map(|pool| &pool.types).all(|kind| taken.insert(kind)) {
            "a type has two handlers"
        } else if self.lease < Span::seconds(1) {
            "a lease of under 1s is too short to renew"
        } else {
            return Ok(());
        };
        Err(Error::Setup(problem))
    }
}
