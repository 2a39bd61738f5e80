//! Ends the transaction of a node that died or froze inside one.
//!
//! MongoDB would keep it open for a minute, and nobody else could write what it has written. So
//! each node shows every second that it runs, and names its session for the others to end.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::TryStreamExt;
use mongodb::bson::{Bson, Document, doc};
use mongodb::options::{CollectionOptions, WriteConcern};
use mongodb::{ClientSession, Collection};
use parking_lot::Mutex;

use super::link::{Driven, Link, PRIMARY_WAIT};
use crate::{Result, StoreError};

const NODES: &str = "nodes";
const SHOW_EVERY: Duration = Duration::from_secs(1);
/// A mistake costs a healthy node one retry.
const SILENCE_MAX_MS: i32 = 3_000;
const FAREWELL_WAIT: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Presence {
    nodes: Collection<Document>,
    /// The id of the session that this node writes in.
    session: Arc<Mutex<Option<Bson>>>,
}

impl Presence {
    pub fn start(link: &Link) -> Self {
        let options = CollectionOptions::builder().write_concern(WriteConcern::nodes(1)).build();
        let presence = Self {
            nodes: link.db.collection_with_options(NODES, options),
            session: Arc::default(),
        };
        let watch = presence.clone();
        let is_cut_off = link.is_cut_off.clone();
        link.driver.spawn(async move {
            loop {
                tokio::time::sleep(SHOW_EVERY).await;
                // Apart, so that a call which hangs on a silent server does not stop the next.
                let round = tokio::spawn(watch.clone().round(is_cut_off.clone()));
                if tokio::time::timeout(PRIMARY_WAIT - SHOW_EVERY * 2, round).await.is_err() {
                    is_cut_off.store(true, Ordering::Relaxed);
                }
            }
        });
        presence
    }

    async fn round(self, is_cut_off: Arc<AtomicBool>) {
        if self.show().await.is_ok() {
            is_cut_off.store(false, Ordering::Relaxed);
            if let Err(error) = self.end_the_silent().await {
                tracing::warn!(error = %StoreError::from(error), "cannot end the transactions of silent nodes");
            }
        }
    }

    /// A new session to write in, which the others know of.
    pub fn session(&self, link: &Link) -> Result<ClientSession> {
        let presence = self.clone();
        link.wait(async move {
            let session = presence.nodes.client().start_session().await?;
            *presence.session.lock() = session.id().get("id").cloned();
            presence.show().await.map(|()| session)
        })
    }

    async fn show(&self) -> Driven<()> {
        let Some(session) = self.session.lock().clone() else { return Ok(()) };
        let now = doc! {"$currentDate": {"seen_at": true}};
        self.nodes.update_one(doc! {"_id": session}, now).upsert(true).await.map(drop)
    }

    async fn end_the_silent(&self) -> Driven<()> {
        let silent: Vec<Document> = self.nodes.find(seen("$lt")).await?.try_collect().await?;
        for node in silent {
            let end = doc! {"killSessions": [{"id": node.get("_id")}]};
            self.nodes.client().database("admin").run_command(end).await?;
            self.nodes.delete_one(node).await?;
        }
        Ok(())
    }

    pub fn others(&self, link: &Link) -> Result<u64> {
        let (nodes, mut filter) = (self.nodes.clone(), seen("$gte"));
        filter.insert("_id", doc! {"$ne": self.session.lock().clone()});
        link.wait(async move { nodes.count_documents(filter).await })
    }

    /// Blocks for a moment at most, and may be called inside async code.
    pub fn leave(&self, link: &Link) {
        let (nodes, session) = (self.nodes.clone(), self.session.lock().take());
        let (done, is_done) = std::sync::mpsc::channel();
        link.driver
            .spawn(async move { done.send(nodes.delete_one(doc! {"_id": session}).await.is_ok()) });
        let _ = is_done.recv_timeout(FAREWELL_WAIT);
    }
}

/// Compares with the oldest time that counts as running, on MongoDB's clock.
fn seen(comparison: &str) -> Document {
    doc! {"$expr": {comparison: ["$seen_at", {"$subtract": ["$$NOW", SILENCE_MAX_MS]}]}}
}
