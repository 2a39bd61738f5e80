//! Keeps room on the disk for delivering what is stored, and gives back what is no longer needed.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use rusqlite::Connection;
use tidings_core::room::Disk;

use super::connection::{LOG_PAGES_MAX, PAGE_BYTES, set_log_length};
use crate::Result;

const BALLAST_BYTES_MAX: u64 = 2 * LOG_PAGES_MAX * PAGE_BYTES;
const LOG_PAGES_MIN: u64 = 32;
/// Each page that is given back may move another, so one commit gives back only so many.
const PAGES_GIVEN_BACK_MAX: u64 = 1_024;
/// So many free pages, and in a busy store an eighth of all, are kept for what comes next.
const FREE_PAGES_KEPT: u64 = 64;

/// A file that only takes up room, to be deleted when another program fills the disk.
pub struct Ballast {
    file: PathBuf,
    is_there: bool,
    log_pages: u64,
}

fn disk(db: &Connection, file: &Path, has_ballast: bool) -> Result<Disk> {
    let space = fs4::statvfs(file)?;
    let (pages, free_pages) = pages(db)?;
    let (stored_bytes, file_bytes) = (pages * PAGE_BYTES, fs::metadata(file)?.len());
    // The file grows only at a checkpoint.
    let still_to_come = stored_bytes.saturating_sub(file_bytes);
    let disk = Disk {
        stored_bytes,
        free_bytes: space.available_space(),
        total_bytes: space.total_space(),
    };
    let free_bytes = match has_ballast {
        true => disk.free_bytes + free_pages * PAGE_BYTES,
        // It is made again before anything else.
        false => disk.free_bytes.saturating_sub(ballast_bytes(disk)),
    };
    Ok(Disk { free_bytes: free_bytes.saturating_sub(still_to_come), ..disk })
}

fn ballast_bytes(disk: Disk) -> u64 {
    disk.reserve_bytes().min(BALLAST_BYTES_MAX)
}

fn pages(db: &Connection) -> Result<(u64, u64)> {
    let count = |sql| -> Result<u64> {
        Ok(db.prepare_cached(sql)?.query_one([], |row| row.get::<_, u32>(0))?.into())
    };
    Ok((count("PRAGMA page_count")?, count("PRAGMA freelist_count")?))
}

/// Call inside a transaction.
pub fn give_back(db: &Connection, is_busy: bool) -> Result<bool> {
    let (pages, free_pages) = pages(db)?;
    let surplus =
        free_pages.saturating_sub(FREE_PAGES_KEPT.max(if is_busy { pages / 8 } else { 0 }));
    if surplus > 0 {
        let mut vacuum = db.prepare(&format!(
            "PRAGMA incremental_vacuum({})",
            surplus.min(PAGES_GIVEN_BACK_MAX)
        ))?;
        // It frees one page with each step.
        let mut steps = vacuum.query([])?;
        while steps.next()?.is_some() {}
    }
    Ok(surplus > 0)
}

impl Ballast {
    pub fn beside(store: &Path) -> Self {
        let file = store.with_file_name("ballast");
        let mut ballast = Self { is_there: file.exists(), file, log_pages: LOG_PAGES_MAX };
        // Even opening the store takes room.
        if let Ok(found) = fs::metadata(&ballast.file)
            && fs4::available_space(&ballast.file).is_ok_and(|outside| outside < found.len() / 2)
        {
            ballast.drop_overboard();
        }
        ballast
    }

    fn drop_overboard(&mut self) {
        self.is_there = false;
        let _ = fs::remove_file(&self.file);
    }

    pub fn disk(&self, db: &Connection, store: &Path) -> Result<Disk> {
        disk(db, store, self.is_there)
    }

    /// Returns whether the disk has room for new messages.
    pub fn adjust(&mut self, db: &Connection, store: &Path) -> Result<bool> {
        let disk = self.disk(db, store)?;
        let bytes = ballast_bytes(disk);
        // Free pages inside the file are no use to the write-ahead log.
        let outside = fs4::available_space(store)?;
        if self.is_there && outside < bytes / 2 {
            self.drop_overboard();
        } else if !self.is_there && !disk.is_full() {
            self.is_there = true;
            // Not every file system can do this, and the store works without.
            let _ = File::create(&self.file).and_then(|file| fs4::FileExt::allocate(&file, bytes));
        }
        let is_full = disk.is_full() || !self.is_there;
        // A checkpoint can grow the file by the log's length, and the ballast must leave room after that.
        let log_pages = if is_full { 0 } else { bytes / 2 / PAGE_BYTES }.max(LOG_PAGES_MIN);
        if std::mem::replace(&mut self.log_pages, log_pages) != log_pages {
            set_log_length(db, log_pages)?;
        }
        Ok(!is_full)
    }
}
