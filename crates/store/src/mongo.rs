//! The MongoDB back end: one database for any number of nodes.
//!
//! A group of commands is one transaction, and each call of the seam is one round trip in it.
//! MongoDB finds the conflicts between nodes, so they need not know of each other.

mod disk;
mod documents;
mod link;
mod news;
mod nodes;
mod reads;
mod seat;
mod setup;
mod writes;

use std::sync::atomic::{AtomicBool, AtomicU16, Ordering};

use mongodb::ClientSession;
use parking_lot::{Mutex, MutexGuard};
use tidings_core::delivery::Delivery;
use tidings_core::index::{Entry, List, Scan};
use tidings_core::number::Number;
use tidings_core::record::{Key, Record, RecordScan};
use tidings_core::room::Disk;
use tidings_core::stored::{Head, StoredMessage};
use tidings_core::time::Time;

use self::link::{Link, Session};
use self::news::News;
use self::nodes::Presence;
use self::reads::FEW_RANGES;
use self::seat::Seat;
use crate::{Changes, Hear, Peers, Result, Snapshot, Store, StoreError, Transaction};

/// A read waits for the network, not for a core.
const PARALLEL_READS: usize = 32;

/// Every call blocks, [`MongoStore::open`] too: make them outside of async code.
pub struct MongoStore {
    writer: Mutex<Writer>,
    /// The seat's, where a call inside a transaction can read it.
    writer_id: AtomicU16,
    /// As the last call of [`Store::disk`] found.
    is_disk_full: AtomicBool,
    presence: Presence,
    news: News,
    link: Link,
}

struct Writer {
    /// Kept from one transaction to the next, so that other nodes know which one to end.
    session: Option<ClientSession>,
    seat: Seat,
}

impl MongoStore {
    /// Opens the URL's database, by default `tidings`, and sets it up if it is new.
    pub fn open(url: &str) -> Result<Self> {
        let link = setup::connect(url)?;
        let seat = Seat::take(&link)?;
        let store = Self {
            writer_id: seat.id.into(),
            writer: Mutex::new(Writer { session: None, seat }),
            is_disk_full: false.into(),
            presence: Presence::start(&link),
            news: News::start(&link),
            link,
        };
        // From its first transaction on, a node counts as running.
        drop(store.begin()?);
        if store.link.is_sharded {
            // A shard ends the transaction in which it first meets the pipeline that many scans
            // share, to look up where its input lives. Outside of one, mongos just tries again.
            store.snapshot()?.scan(&vec![Scan::first(List::Timers, 1); FEW_RANGES + 1])?;
        }
        Ok(store)
    }
}

impl Store for MongoStore {
    fn snapshot(&self) -> Result<Box<dyn Snapshot + '_>> {
        let client = self.link.db.client().clone();
        let session = self.link.wait(async move { client.start_session().snapshot(true).await })?;
        Ok(Box::new(Session::new(&self.link, session)))
    }

    fn begin(&self) -> Result<Box<dyn Transaction + '_>> {
        let mut writer = self.writer.lock();
        let session =
            writer.session.take().map_or_else(|| self.presence.session(&self.link), Ok)?;
        let mut session = Session::new(&self.link, session);
        session.begin()?;
        let revision = fastrand::i64(..);
        Ok(Box::new(Writing { session, writer, store: self, revision, is_open: true }))
    }

    fn disk(&self) -> Result<Option<Disk>> {
        let disk = disk::fullest(&self.link)?;
        self.is_disk_full.store(disk.is_some_and(Disk::is_full), Ordering::Relaxed);
        Ok(disk)
    }

    fn writer(&self) -> u16 {
        self.writer_id.load(Ordering::Relaxed)
    }

    fn parallel_reads(&self) -> usize {
        PARALLEL_READS
    }

    fn peers(&self) -> Option<&dyn Peers> {
        Some(self)
    }
}

impl Peers for MongoStore {
    fn tell(&self, news: Vec<u8>) {
        self.news.tell(news);
    }

    fn listen(&self, hear: Hear) {
        self.news.listen(&self.link, hear);
    }

    fn running(&self) -> Result<u64> {
        self.presence.others(&self.link)
    }
}

impl Drop for MongoStore {
    fn drop(&mut self) {
        self.presence.leave(&self.link);
        self.link.let_go(self.writer.get_mut().session.take());
    }
}

struct Writing<'a> {
    session: Session<'a>,
    writer: MutexGuard<'a, Writer>,
    store: &'a MongoStore,
    /// Goes into what is replaced. MongoDB skips a write that changes nothing, and finds no conflict with it.
    revision: i64,
    is_open: bool,
}

macro_rules! in_session {
    ($($call:ident($($argument:ident: $type:ty),+) -> $answer:ty;)+) => {
        $(
            fn $call(&mut self, $($argument: $type),+) -> Result<$answer> {
                self.session.$call($($argument),+)
            }
        )+
    };
}

impl Snapshot for Writing<'_> {
    in_session! {
        heads_by_id(ids: &[&str]) -> Vec<Option<Head>>;
        heads(numbers: &[Number]) -> Vec<Option<Head>>;
        heads_from(first: Number, limit: usize) -> Vec<Head>;
        messages(numbers: &[Number]) -> Vec<Option<StoredMessage>>;
        deliveries(numbers: &[Number]) -> Vec<Option<Delivery>>;
        scan(scans: &[Scan]) -> Vec<Vec<Entry>>;
        records(keys: &[Key]) -> Vec<Option<Record>>;
        scan_records(scans: &[RecordScan]) -> Vec<Vec<(Key, Record)>>;
        records_after(after: Option<&Key>, limit: usize) -> Vec<(Key, Record)>;
        alarms(until: Time, limit: usize) -> Vec<Key>;
    }
}

impl Transaction for Writing<'_> {
    fn numbers(&mut self, count: usize, now: Time) -> Number {
        self.writer.seat.numbers(count, now)
    }

    fn has_room(&self) -> bool {
        !self.store.is_disk_full.load(Ordering::Relaxed)
    }

    fn write(&mut self, changes: &Changes) -> Result<()> {
        self.session.write(writes::models(&self.store.link, changes, self.revision)?)
    }

    fn commit(mut self: Box<Self>) -> Result<()> {
        if !self.writer.seat.reserve_what_was_given(&self.store.link)? {
            self.writer.seat = Seat::take(&self.store.link)?;
            self.store.writer_id.store(self.writer.seat.id, Ordering::Relaxed);
            return Err(StoreError::Conflict);
        }
        self.is_open = false;
        self.session.commit()
    }
}

impl Drop for Writing<'_> {
    fn drop(&mut self) {
        if self.is_open {
            self.session.abort();
        }
        self.writer.session = self.session.take();
    }
}
