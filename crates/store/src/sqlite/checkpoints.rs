//! Copies the write-ahead log into the database on a thread of its own, beside the commits.
//!
//! The log starts over only once all of it is copied, so the writer still ends each round itself,
//! with little left to do.

use std::path::Path;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::JoinHandle;

use rusqlite::Connection;

use super::connection::{self, LOG_PAGES_MAX};
use crate::Result;

const LOG_PAGES: i64 = LOG_PAGES_MAX as i64;
/// Each copy costs a sync, and writes the busiest pages once more.
const PAGES_WORTH_COPYING: i64 = LOG_PAGES / 4;

pub struct Checkpoints {
    /// Both are taken only when this is dropped.
    bell: Option<SyncSender<()>>,
    thread: Option<JoinHandle<()>>,
}

impl Checkpoints {
    pub fn start(file: &Path) -> Result<Self> {
        let (db, (bell, rings)) = (connection::open_checkpointer(file)?, sync_channel(0));
        let thread = std::thread::Builder::new().name("checkpoints".into()).spawn(move || {
            for () in rings {
                // After a failure, the writer's own checkpoint does the work.
                let _ = db.execute_batch("PRAGMA wal_checkpoint(PASSIVE)");
            }
        })?;
        Ok(Self { bell: Some(bell), thread: Some(thread) })
    }

    /// Call after a commit.
    pub fn keep_up(&self, db: &Connection) {
        let progress = db.prepare_cached("PRAGMA wal_checkpoint(NOOP)");
        let progress = progress.and_then(|mut ask| {
            ask.query_one([], |row| Ok((row.get::<_, i64>(1)?, row.get::<_, i64>(2)?)))
        });
        if let (Ok((logged, copied)), Some(bell)) = (progress, &self.bell)
            && logged < LOG_PAGES
            && logged - copied >= PAGES_WORTH_COPYING
        {
            let _ = bell.try_send(());
        }
    }
}

impl Drop for Checkpoints {
    fn drop(&mut self) {
        self.bell = None;
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
