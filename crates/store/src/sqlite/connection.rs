//! Opens connections, with the settings that durability depends on.

use std::path::Path;
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};

use crate::{FORMAT, Result, StoreError};

pub const PAGE_BYTES: u64 = 8_192;
pub const LOG_PAGES_MAX: u64 = 2_048;

/// How long the writer waits for another connection to get out of its way.
pub const READER_WAIT: Duration = Duration::from_millis(200);

pub fn open_writer(file: &Path) -> Result<Connection> {
    let db = open(file, OpenFlags::default())?;
    let found = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if found != 0 && found != FORMAT {
        return Err(StoreError::Format { found, known: FORMAT });
    }
    // The first two take effect only on an empty file, and only before the journal mode is set.
    db.pragma_update(None, "page_size", PAGE_BYTES as u32)?;
    db.execute_batch(
        "PRAGMA auto_vacuum = INCREMENTAL;
         PRAGMA journal_mode = WAL;
         PRAGMA synchronous = FULL;
         PRAGMA fullfsync = ON;
         PRAGMA secure_delete = FAST;
         PRAGMA cache_size = -16384;",
    )?;
    db.busy_timeout(READER_WAIT)?;
    set_log_length(&db, LOG_PAGES_MAX)?;
    if found == 0 {
        let schema = include_str!("schema.sql");
        db.execute_batch(&format!("BEGIN; {schema} PRAGMA user_version = {FORMAT}; COMMIT;"))?;
    }
    Ok(db)
}

/// A long write-ahead log makes for few checkpoints, and a short one needs little room.
pub fn set_log_length(db: &Connection, pages: u64) -> Result<()> {
    db.pragma_update(None, "wal_autocheckpoint", pages as u32)?;
    Ok(db.pragma_update(None, "journal_size_limit", 64 << 20)?)
}

pub fn truncate_log(db: &Connection, wait: Duration) -> Result<()> {
    db.busy_timeout(wait)?;
    let truncated = db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
    Ok(db.busy_timeout(READER_WAIT).and(truncated)?)
}

pub fn open_reader(file: &Path) -> Result<Connection> {
    let db = open(file, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    db.execute_batch("PRAGMA cache_size = -4096")?;
    Ok(db)
}

fn open(file: &Path, flags: OpenFlags) -> Result<Connection> {
    let db = Connection::open_with_flags(file, flags)?;
    // Otherwise SQLite plans a range query again each time its parameters change.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    db.set_prepared_statement_cache_capacity(64);
    Ok(db)
}
