//! The engine inside this program, with no server and no port.

use std::path::Path;
use std::sync::Arc;

pub use tidings_core::policy::{OnDead, OrderBy, Policies, Policy};
pub use tidings_engine::{Engine, Error as EngineError, Options};
use tidings_store::SqliteStore;

use crate::{Accepted, Backend, Leased, Message, Pull, Received, Result, Settle, Token};

/// Clones share the engine, which runs until [`Embedded::stop`].
#[derive(Clone)]
pub struct Embedded {
    engine: Engine,
}

impl Embedded {
    /// Opens or makes a store, the same as a server's. One program at a time can have it open.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(folder, Options::default())
    }

    /// With destinations or sources in the options, call this inside a Tokio runtime.
    pub fn open_with(folder: impl AsRef<Path>, options: Options) -> Result<Self> {
        let store = SqliteStore::open(folder.as_ref()).map_err(EngineError::from)?;
        Ok(Self { engine: Engine::start(Arc::new(store), options)? })
    }

    /// Returns once the message is on disk.
    pub async fn send(&self, message: Message) -> Result<Accepted> {
        Ok(self.engine.send(message).await?)
    }

    /// For everything else: inboxes, the send log, replays.
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Commits what was submitted, and stops. The folder is free once every clone is dropped.
    pub async fn stop(self) {
        self.engine.stop().await;
    }
}

impl Backend for Embedded {
    async fn send_batch(&self, messages: &[Message]) -> Result<Vec<Accepted>> {
        Ok(self.engine.send_batch(messages.to_vec()).await?)
    }

    async fn pull(&self, queue: &str, pull: &Pull) -> Result<Vec<Leased>> {
        let pulled = self.engine.pull(queue, pull.clone()).await?;
        let leased = pulled.into_iter().map(|one| {
            Ok(Leased {
                token: one.token,
                attempt: one.attempt,
                late: one.late,
                lane: one.lane.map(String::from),
                message: Received::for_attempt(&one.message, one.attempt)
                    .map_err(|_| EngineError::Fault)?,
            })
        });
        leased.collect()
    }

    async fn settle(&self, queue: &str, settle: &Settle) -> Result<Vec<Token>> {
        Ok(self.engine.settle(queue, settle.clone()).await?)
    }
}
