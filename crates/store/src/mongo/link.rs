//! Blocking calls on the async driver, each bounded in time, and what their errors mean.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryStreamExt};
use mongodb::bson::Document;
use mongodb::error::{
    Error, ErrorKind, TRANSIENT_TRANSACTION_ERROR, UNKNOWN_TRANSACTION_COMMIT_RESULT, WriteFailure,
};
use mongodb::options::{FindOptions, ReadConcern, WriteModel};
use mongodb::{ClientSession, Database};
use serde::de::DeserializeOwned;
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use crate::{Result, StoreError};

/// Longer than an election takes at MongoDB's default settings, so that a call outlasts one.
pub const PRIMARY_WAIT: Duration = Duration::from_secs(20);
/// The driver has no time-out of its own for a server that has gone silent.
const ANSWER_WAIT: Duration = Duration::from_secs(30);
/// An answer is then cut only at MongoDB's 16 MiB.
const BATCH_DOCUMENTS: u32 = 1 << 20;

const UNAUTHORIZED: i32 = 13;
const DUPLICATE_KEY: i32 = 11_000;
const WRITE_CONFLICT: i32 = 112;
/// Another node took this one for dead, and ended its transaction.
const INTERRUPTED: i32 = 11_601;

pub type Driven<T> = mongodb::error::Result<T>;

#[derive(Debug, thiserror::Error)]
enum Trouble {
    #[error("MongoDB gave no answer in {} s", ANSWER_WAIT.as_secs())]
    Silence,
    #[error("an earlier call of this transaction failed")]
    SessionLost,
    /// Without the driver's own text, which lists every server, and would reach callers.
    #[error("no primary of MongoDB can be reached")]
    NoPrimary,
    #[error(
        "the MongoDB user lacks a privilege: it needs `readWrite` on the database, and `enableSharding` on shards"
    )]
    Unauthorized,
    #[error("MongoDB: {0}")]
    Driver(Box<ErrorKind>),
}

/// The driver's threads, which end when this is dropped.
pub struct Driver {
    handle: Handle,
    _stop: oneshot::Sender<()>,
}

pub struct Link {
    pub db: Database,
    pub is_sharded: bool,
    pub driver: Driver,
    /// No primary was found for as long as an election takes. Calls then fail at once, and do not queue up.
    pub is_cut_off: Arc<AtomicBool>,
}

impl Driver {
    pub fn start() -> Result<Self> {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let (handle, (_stop, stopped)) = (runtime.handle().clone(), oneshot::channel());
        // A thread of its own owns the runtime, because one cannot be dropped inside another.
        std::thread::Builder::new()
            .name("mongodb".into())
            .spawn(move || runtime.block_on(stopped))?;
        Ok(Self { handle, _stop })
    }

    pub fn spawn(&self, task: impl Future<Output: Send> + Send + 'static) {
        self.handle.spawn(task);
    }

    pub fn finish<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<T> {
        let mut work = Box::pin(work);
        let outcome =
            self.handle.block_on(async { tokio::time::timeout(ANSWER_WAIT, &mut work).await });
        outcome.map_err(|_| {
            // The driver's futures must not be dropped half way.
            self.spawn(work);
            Trouble::Silence.into()
        })
    }
}

impl Link {
    pub fn wait<T: Send + 'static>(
        &self,
        work: impl Future<Output = Driven<T>> + Send + 'static,
    ) -> Result<T> {
        self.check_in_touch()?;
        Ok(self.driver.finish(work)??)
    }

    fn check_in_touch(&self) -> Result<()> {
        if self.is_cut_off.load(Ordering::Relaxed) {
            Err(Trouble::NoPrimary.into())
        } else {
            Ok(())
        }
    }

    /// Dropping a session may start a task.
    pub fn let_go(&self, session: Option<ClientSession>) {
        let _inside = self.driver.handle.enter();
        drop(session);
    }
}

/// A snapshot or a transaction.
pub struct Session<'a> {
    pub link: &'a Link,
    /// `None` after a failure that leaves its state in doubt.
    inner: Option<ClientSession>,
}

impl<'a> Session<'a> {
    pub fn new(link: &'a Link, session: ClientSession) -> Self {
        Self { link, inner: Some(session) }
    }

    pub fn take(&mut self) -> Option<ClientSession> {
        self.inner.take()
    }

    fn call<T: Send + 'static>(
        &mut self,
        call: impl FnOnce(Database, &mut ClientSession) -> BoxFuture<'_, Driven<T>> + Send + 'static,
    ) -> Result<T> {
        self.link.check_in_touch()?;
        let (mut session, db) = (self.take().ok_or(Trouble::SessionLost)?, self.link.db.clone());
        let work = async move {
            let outcome = call(db, &mut session).await.map_err(StoreError::from);
            let is_sound = matches!(outcome, Ok(_) | Err(StoreError::Conflict));
            (outcome, is_sound.then_some(session))
        };
        let outcome;
        (outcome, self.inner) = self.link.driver.finish(work)?;
        outcome
    }

    pub fn find<T: DeserializeOwned + Send + Sync + 'static>(
        &mut self,
        collection: &'static str,
        filter: Document,
        options: FindOptions,
    ) -> Result<Vec<T>> {
        self.call(move |db, session| {
            Box::pin(async move {
                let collection = db.collection::<T>(collection);
                let find =
                    collection.find(filter).with_options(options).batch_size(BATCH_DOCUMENTS);
                find.session(&mut *session).await?.stream(session).try_collect().await
            })
        })
    }

    pub fn aggregate<T: DeserializeOwned + Send + Sync + 'static>(
        &mut self,
        pipeline: Vec<Document>,
    ) -> Result<Vec<T>> {
        self.call(move |db, session| {
            Box::pin(async move {
                let aggregate = db.aggregate(pipeline).batch_size(BATCH_DOCUMENTS);
                let mut cursor = aggregate.session(&mut *session).await?.with_type::<T>();
                cursor.stream(session).try_collect().await
            })
        })
    }

    pub fn write(&mut self, models: Vec<WriteModel>) -> Result<()> {
        if models.is_empty() {
            return Ok(());
        }
        self.call(move |db, session| {
            // In order, mongos would send one part after the other each time the shard changes.
            Box::pin(async move {
                db.client().bulk_write(models).ordered(false).session(session).await.map(drop)
            })
        })
    }

    /// The client's write concern, which is `majority`, goes for the commit.
    pub fn begin(&mut self) -> Result<()> {
        self.call(|_, session| {
            session.start_transaction().read_concern(ReadConcern::snapshot()).into_future().boxed()
        })
    }

    /// After any error but a conflict, it may have committed.
    pub fn commit(&mut self) -> Result<()> {
        let deadline = Instant::now() + PRIMARY_WAIT;
        self.call(move |_, session| {
            Box::pin(async move {
                loop {
                    match session.commit_transaction().await {
                        Err(error) if error.contains_label(TRANSIENT_TRANSACTION_ERROR) => {
                            return Err(error);
                        }
                        Err(error) if is_in_doubt(&error) && Instant::now() < deadline => {
                            tokio::time::sleep(Duration::from_millis(50)).await;
                        }
                        // Never a conflict: to run the transaction again could do its work twice.
                        outcome => {
                            return outcome.map_err(|error| {
                                std::io::Error::other(StoreError::from(error)).into()
                            });
                        }
                    }
                }
            })
        })
    }

    pub fn abort(&mut self) {
        if self.call(|_, session| session.abort_transaction().into_future().boxed()).is_err() {
            self.link.let_go(self.inner.take());
        }
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        self.link.let_go(self.inner.take());
    }
}

fn is_in_doubt(error: &Error) -> bool {
    error.contains_label(UNKNOWN_TRANSACTION_COMMIT_RESULT) || code(error) == Some(INTERRUPTED)
}

pub fn code(error: &Error) -> Option<i32> {
    match &*error.kind {
        ErrorKind::Command(error) => Some(error.code),
        ErrorKind::Write(WriteFailure::WriteError(error)) => Some(error.code),
        ErrorKind::BulkWrite(error) => error.write_errors.values().next().map(|error| error.code),
        _ => None,
    }
}

pub fn is_duplicate(error: &Error) -> bool {
    code(error) == Some(DUPLICATE_KEY)
}

impl From<Error> for StoreError {
    fn from(error: Error) -> Self {
        // A bulk write wraps the error of its last command.
        let cause =
            std::error::Error::source(&error).and_then(|cause| cause.downcast_ref::<Error>());
        let is_conflict = [Some(&error), cause].into_iter().flatten().any(|error| {
            error.contains_label(TRANSIENT_TRANSACTION_ERROR)
                || matches!(code(error), Some(DUPLICATE_KEY | WRITE_CONFLICT | INTERRUPTED))
        });
        match *error.kind {
            ErrorKind::ServerSelection { .. } => Trouble::NoPrimary.into(),
            kind if is_conflict => {
                tracing::debug!(cause = %kind, "a transaction met a conflict");
                Self::Conflict
            }
            ErrorKind::Command(error) if error.code == UNAUTHORIZED => Trouble::Unauthorized.into(),
            ErrorKind::Bson(error) => error.into(),
            kind => Trouble::Driver(Box::new(kind)).into(),
        }
    }
}

impl From<mongodb::bson::error::Error> for StoreError {
    fn from(error: mongodb::bson::error::Error) -> Self {
        Self::Damaged(format!("a document does not have the form that Tidings gives it ({error})"))
    }
}

impl From<Trouble> for StoreError {
    fn from(trouble: Trouble) -> Self {
        Self::Backend(Arc::new(trouble))
    }
}
