//! The SQLite back end: one file in one folder, for one server.
//!
//! A row costs SQLite more than all else that Tidings does for a message, and a random key dirties
//! a page. So messages, deliveries and list entries are packed many to a row, and ids are indexed
//! behind the commits that accept them.

mod blocks;
mod connection;
mod encoding;
mod ids;
mod lists;
mod records;
mod space;

use std::fs::{DirBuilder, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use rusqlite::Connection;
use tidings_core::delivery::Delivery;
use tidings_core::index::{Entry, Scan};
use tidings_core::number::Number;
use tidings_core::record::{Key, Record, RecordScan};
use tidings_core::room::Disk;
use tidings_core::stored::{Head, StoredMessage};
use tidings_core::time::Time;

use self::blocks::{DELIVERIES, MESSAGES};
use self::ids::{IdIndex, IdReader, IdWriter};
use self::space::Ballast;
use crate::{Changes, Result, Snapshot, Store, StoreError, Transaction};

const FILE: &str = "tidings.db";
const IDLE_AFTER: Duration = Duration::from_millis(500);

pub struct SqliteStore {
    idle_readers: Mutex<Vec<Connection>>,
    writer: Mutex<Writer>,
    ids: IdIndex,
    file: PathBuf,
    /// Held until the process ends, however it ends. Declared last, so that it outlives the
    /// connections.
    _lock: File,
}

struct Writer {
    db: Connection,
    ids: IdWriter,
    last_number: Number,
    written_at: Instant,
    ballast: Ballast,
}

impl SqliteStore {
    pub fn exists(folder: &Path) -> bool {
        folder.join(FILE).exists()
    }

    /// Opens the store in `folder`, making both if they are missing.
    pub fn open(folder: &Path) -> Result<Self> {
        let lock = lock(folder)?;
        let file = folder.join(FILE);
        let ballast = Ballast::beside(&file);
        let db = connection::open_writer(&file)?;
        let (id_seed, last_number) =
            db.query_one("SELECT id_seed, last_number FROM meta", [], |row| {
                Ok((row.get::<_, i64>(0)?, row.get::<_, i64>(1)?))
            })?;
        let (ids, id_writer) = IdIndex::open(&db, id_seed as u64)?;
        let writer = Writer {
            db,
            ids: id_writer,
            last_number: Number(last_number as u64),
            written_at: Instant::now(),
            ballast,
        };
        Ok(Self {
            idle_readers: Mutex::default(),
            writer: Mutex::new(writer),
            ids,
            file,
            _lock: lock,
        })
    }
}

fn lock(folder: &Path) -> Result<File> {
    let mut builder = DirBuilder::new();
    // Messages are private.
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)?;
    // A new folder's own entry must survive a power cut too.
    #[cfg(unix)]
    File::open(folder.join(".."))?.sync_all()?;
    let lock = File::create(folder.join("lock"))?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::WouldBlock) => Err(StoreError::InUse(folder.to_owned())),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}

impl Store for SqliteStore {
    fn snapshot(&self) -> Result<Box<dyn Snapshot + '_>> {
        let idle = self.idle_readers.lock().pop();
        let db = idle.map_or_else(|| connection::open_reader(&self.file), Ok)?;
        // Before the snapshot starts, so that no id moves from memory to disk between the two.
        let ids = self.ids.pin();
        execute(&db, "BEGIN")?;
        let reading = Reading { db: Some(db), ids, store: self };
        // SQLite takes its snapshot at the first read.
        reading.db().prepare_cached("SELECT 1 FROM meta")?.exists([])?;
        Ok(Box::new(reading))
    }

    fn begin(&self) -> Result<Box<dyn Transaction + '_>> {
        let mut writer = self.writer.lock();
        let Writer { db, ballast, .. } = &mut *writer;
        let has_room = ballast.adjust(db, &self.file)?;
        execute(&writer.db, "BEGIN IMMEDIATE")?;
        Ok(Box::new(Writing {
            number_at_start: writer.last_number,
            writer,
            ids: &self.ids,
            has_room,
            has_written: false,
            has_removed: false,
            has_erased: false,
        }))
    }

    fn disk(&self) -> Result<Option<Disk>> {
        let writer = self.writer.lock();
        writer.ballast.disk(&writer.db, &self.file).map(Some)
    }

    fn writer(&self) -> u16 {
        0
    }
}

/// What reading and writing transactions have in common.
trait Open {
    fn db(&self) -> &Connection;

    /// Pairs of a position in `ids` and a message that may have that id.
    fn candidates(&self, ids: &[&str]) -> Result<Vec<(usize, Number)>>;
}

impl<T: Open> Snapshot for T {
    fn heads_by_id(&mut self, ids: &[&str]) -> Result<Vec<Option<Head>>> {
        let (positions, numbers): (Vec<_>, Vec<_>) = self.candidates(ids)?.into_iter().unzip();
        let mut found = vec![None; ids.len()];
        for (position, head) in positions.into_iter().zip(self.heads(&numbers)?) {
            if let Some(head) = head.filter(|head| *head.id == *ids[position]) {
                found[position] = Some(head);
            }
        }
        Ok(found)
    }

    fn heads(&mut self, numbers: &[Number]) -> Result<Vec<Option<Head>>> {
        MESSAGES.read(self.db(), numbers)
    }

    fn heads_from(&mut self, first: Number, limit: usize) -> Result<Vec<Head>> {
        MESSAGES.read_from(self.db(), first, limit)
    }

    fn messages(&mut self, numbers: &[Number]) -> Result<Vec<Option<StoredMessage>>> {
        MESSAGES.read(self.db(), numbers)
    }

    fn deliveries(&mut self, numbers: &[Number]) -> Result<Vec<Option<Delivery>>> {
        DELIVERIES.read(self.db(), numbers)
    }

    fn scan(&mut self, scans: &[Scan]) -> Result<Vec<Vec<Entry>>> {
        scans.iter().map(|scan| lists::scan(self.db(), scan)).collect()
    }

    fn records(&mut self, keys: &[Key]) -> Result<Vec<Option<Record>>> {
        records::read(self.db(), keys)
    }

    fn scan_records(&mut self, scans: &[RecordScan]) -> Result<Vec<Vec<(Key, Record)>>> {
        scans.iter().map(|scan| records::scan(self.db(), scan)).collect()
    }

    fn records_after(&mut self, after: Option<&Key>, limit: usize) -> Result<Vec<(Key, Record)>> {
        records::after(self.db(), after, limit)
    }

    fn alarms(&mut self, until: Time, limit: usize) -> Result<Vec<Key>> {
        records::alarms(self.db(), until, limit)
    }
}

struct Reading<'a> {
    /// Taken only when this is dropped.
    db: Option<Connection>,
    ids: IdReader,
    store: &'a SqliteStore,
}

impl Open for Reading<'_> {
    fn db(&self) -> &Connection {
        self.db.as_ref().expect("the connection is here until the drop")
    }

    fn candidates(&self, ids: &[&str]) -> Result<Vec<(usize, Number)>> {
        self.ids.candidates(self.db(), ids)
    }
}

impl Drop for Reading<'_> {
    fn drop(&mut self) {
        if let Some(db) = self.db.take().filter(|db| execute(db, "ROLLBACK").is_ok()) {
            self.store.idle_readers.lock().push(db);
        }
    }
}

struct Writing<'a> {
    writer: MutexGuard<'a, Writer>,
    ids: &'a IdIndex,
    number_at_start: Number,
    has_room: bool,
    has_written: bool,
    has_removed: bool,
    has_erased: bool,
}

impl Open for Writing<'_> {
    fn db(&self) -> &Connection {
        &self.writer.db
    }

    fn candidates(&self, ids: &[&str]) -> Result<Vec<(usize, Number)>> {
        self.writer.ids.candidates(self.db(), self.ids, ids)
    }
}

impl Transaction for Writing<'_> {
    fn numbers(&mut self, count: usize, now: Time) -> Number {
        let first = self.writer.last_number.plus(1).max(Number::first_at(now));
        self.writer.last_number = first.plus(count).previous();
        first
    }

    fn has_room(&self) -> bool {
        self.has_room
    }

    fn write(&mut self, changes: &Changes) -> Result<()> {
        self.has_written = true;
        let Writer { db, ids, .. } = &mut *self.writer;
        for message in &changes.new_messages {
            ids.add(self.ids, &message.head.id, message.head.number);
        }
        if changes.is_erasure {
            self.has_erased = true;
            db.execute_batch("PRAGMA secure_delete = ON")?;
        }
        let messages = changes.new_messages.iter().chain(&changes.replaced_messages);
        MESSAGES.write(db, messages.map(|&message| (message.head.number, message)))?;
        let deliveries = changes.deliveries.iter().map(|change| change.delivery);
        DELIVERIES.write(db, deliveries.map(|delivery| (delivery.number, delivery)))?;
        if !changes.removed_messages.is_empty() {
            self.has_removed = true;
            ids.note_removal();
        }
        MESSAGES.remove(db, changes.removed_messages.iter().map(|head| head.number))?;
        DELIVERIES
            .remove(db, changes.removed_deliveries.iter().map(|(delivery, _)| delivery.number))?;
        lists::write(db, changes)?;
        records::write(db, &changes.records)
    }

    fn commit(mut self: Box<Self>) -> Result<()> {
        let Writer { db, ids, last_number, written_at, .. } = &mut *self.writer;
        if *last_number != self.number_at_start {
            db.prepare_cached("UPDATE meta SET last_number = ?")?
                .execute([last_number.0 as i64])?;
        }
        let written = ids.write(db, self.ids)?;
        if self.has_written {
            *written_at = Instant::now();
        }
        let is_idle = written_at.elapsed() >= IDLE_AFTER;
        let has_shrunk = (self.has_removed || is_idle) && space::give_back(db, !is_idle)?;
        execute(db, "COMMIT")?;
        ids.publish(self.ids, written);
        if has_shrunk && is_idle {
            // The file shrinks only at a checkpoint. If a reader is in the way, a later one does it.
            let _ = connection::truncate_log(db, Duration::ZERO);
        }
        Ok(())
    }
}

impl Drop for Writing<'_> {
    fn drop(&mut self) {
        self.writer.ids.forget_uncommitted();
        // A full disk or an I/O error may or may not have rolled back already. If this fails too,
        // the next BEGIN reports it.
        if !self.writer.db.is_autocommit() {
            let _ = execute(&self.writer.db, "ROLLBACK");
        }
        if self.has_erased {
            // The write-ahead log still holds the old content. If a reader is in the way, later
            // commits overwrite it.
            let _ = self.writer.db.execute_batch("PRAGMA secure_delete = FAST");
            let _ = connection::truncate_log(&self.writer.db, connection::READER_WAIT);
        }
    }
}

fn execute(db: &Connection, sql: &str) -> Result<()> {
    db.prepare_cached(sql)?.execute([])?;
    Ok(())
}

/// Borrows a blob from a row.
fn blob<'r>(row: &'r rusqlite::Row, column: usize) -> Result<&'r [u8]> {
    Ok(row.get_ref(column)?.as_blob().map_err(rusqlite::Error::from)?)
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Backend(Arc::new(error))
    }
}

impl From<postcard::Error> for StoreError {
    fn from(error: postcard::Error) -> Self {
        Self::Damaged(format!("a stored value cannot be read ({error})"))
    }
}
