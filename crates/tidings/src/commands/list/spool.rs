//! Keeps a list's messages between the passes, in a temporary file, so that memory stays flat and
//! what is sent is what was checked.

use anyhow::{Context, Result};
use rusqlite::{Connection, params};
use tidings_client::Message;

const NO_ROOM: &str = "cannot write a temporary file; set TMPDIR to a folder with room";

pub struct Spool(Connection);

impl Spool {
    pub fn new() -> Result<Self> {
        // With no name, SQLite makes a private file that goes when the process does.
        let connection = Connection::open("")?;
        connection.execute_batch(
            "PRAGMA journal_mode = OFF;
             PRAGMA cache_size = -8192;
             CREATE TABLE rows (line INTEGER PRIMARY KEY, id TEXT UNIQUE, fingerprint, message);
             BEGIN",
        )?;
        Ok(Self(connection))
    }

    /// If a message has its id already, adds nothing and gives that one's line and fingerprint.
    pub fn add(
        &self,
        line: u64,
        message: &Message,
        fingerprint: u64,
    ) -> Result<Option<(u64, u64)>> {
        let json = serde_json::to_string(message)?;
        let values = params![line.cast_signed(), message.id, fingerprint.cast_signed(), json];
        let mut insert = self.0.prepare_cached("INSERT OR IGNORE INTO rows VALUES (?, ?, ?, ?)")?;
        if insert.execute(values).context(NO_ROOM)? == 1 {
            return Ok(None);
        }
        let mut select =
            self.0.prepare_cached("SELECT line, fingerprint FROM rows WHERE id = ?")?;
        let (line, fingerprint): (i64, i64) =
            select.query_row([&message.id], |row| row.try_into())?;
        Ok(Some((line.cast_unsigned(), fingerprint.cast_unsigned())))
    }

    /// The next messages, each with its line.
    pub fn after(&self, line: u64, most: usize) -> Result<Vec<(u64, Message)>> {
        let query = "SELECT line, message FROM rows WHERE line > ? ORDER BY line LIMIT ?";
        let mut select = self.0.prepare_cached(query)?;
        let rows = select.query_and_then([line.cast_signed(), most.try_into()?], |row| {
            let (line, json): (i64, String) = row.try_into()?;
            Ok((line.cast_unsigned(), serde_json::from_str(&json)?))
        })?;
        rows.collect()
    }
}
