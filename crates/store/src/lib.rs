//! Where Tidings keeps its data.
//!
//! The calls are named after data, not operations: a back end loads, scans and writes what it is
//! told to, and holds no rules. Every read takes a batch, so that a back end across a network needs
//! few round trips for a group of commands of any size.

#[cfg(feature = "mongodb")]
mod mongo;
mod sqlite;
pub mod transfer;

use std::error::Error;
use std::path::PathBuf;
use std::sync::Arc;

use tidings_core::delivery::Delivery;
use tidings_core::index::{Entry, Scan, Standing};
use tidings_core::number::Number;
use tidings_core::record::{Key, Record, RecordScan};
use tidings_core::room::Disk;
use tidings_core::stored::{Head, StoredMessage};
use tidings_core::time::Time;

#[cfg(feature = "mongodb")]
pub use mongo::MongoStore;
pub use sqlite::SqliteStore;

/// Goes up whenever anything that is stored or exported changes its form.
const FORMAT: i64 = 1;

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

pub trait Store: Send + Sync {
    /// A view that holds every commit made before this call. From its first read on, it does not change.
    fn snapshot(&self) -> Result<Box<dyn Snapshot + '_>>;

    fn begin(&self) -> Result<Box<dyn Transaction + '_>>;

    /// Tells this writer from others that use the store at the same time.
    fn writer(&self) -> u16;

    /// `None` if the back end cannot find out.
    fn disk(&self) -> Result<Option<Disk>>;

    /// How many snapshots are worth having open at once.
    fn parallel_reads(&self) -> usize {
        4
    }

    /// `None` for a store that only one process can open.
    fn peers(&self) -> Option<&dyn Peers> {
        None
    }
}

/// The other processes that have the store open.
pub trait Peers {
    /// Does not wait. News may get lost, or come late or twice.
    fn tell(&self, news: Vec<u8>);

    fn listen(&self, hear: Hear);

    fn running(&self) -> Result<u64>;
}

pub type Hear = Box<dyn Fn(&[u8]) + Send + Sync>;

/// Each call answers in the order of its arguments.
pub trait Snapshot {
    fn heads_by_id(&mut self, ids: &[&str]) -> Result<Vec<Option<Head>>>;

    fn heads(&mut self, numbers: &[Number]) -> Result<Vec<Option<Head>>>;

    /// In order of number. It may stop short of the limit, after one, if they are costly to reach.
    fn heads_from(&mut self, first: Number, limit: usize) -> Result<Vec<Head>>;

    fn messages(&mut self, numbers: &[Number]) -> Result<Vec<Option<StoredMessage>>>;

    fn deliveries(&mut self, numbers: &[Number]) -> Result<Vec<Option<Delivery>>>;

    fn scan(&mut self, scans: &[Scan]) -> Result<Vec<Vec<Entry>>>;

    fn records(&mut self, keys: &[Key]) -> Result<Vec<Option<Record>>>;

    fn scan_records(&mut self, scans: &[RecordScan]) -> Result<Vec<Vec<(Key, Record)>>>;

    /// All records, in an order that is the back end's own.
    fn records_after(&mut self, after: Option<&Key>, limit: usize) -> Result<Vec<(Key, Record)>>;

    /// The records that have a [`Record::alarm`], earliest first.
    fn alarms(&mut self, until: Time, limit: usize) -> Result<Vec<Key>>;
}

/// Reads see the transaction's own writes. Dropping it undoes them.
pub trait Transaction: Snapshot {
    /// The first of `count` numbers in a row, which no committed transaction was given before.
    /// It is at least [`Number::first_at`] `now`. `count` is at most
    /// [`AT_ONCE_MAX`](tidings_core::number::AT_ONCE_MAX).
    fn numbers(&mut self, count: usize, now: Time) -> Number;

    /// Whether the disk has room for new messages, besides what it takes to deliver those that it has.
    fn has_room(&self) -> bool;

    fn write(&mut self, changes: &Changes) -> Result<()>;

    /// Returns once the writes would survive a power cut.
    fn commit(self: Box<Self>) -> Result<()>;
}

/// Each message, delivery and record appears at most once.
#[derive(Debug, Default)]
pub struct Changes<'a> {
    /// Messages whose ids are not taken yet. Of two writers that add one id, one gets a conflict.
    pub new_messages: Vec<&'a StoredMessage>,
    /// What is replaced or deleted should not linger on the disk.
    pub is_erasure: bool,
    /// These replace stored messages.
    pub replaced_messages: Vec<&'a StoredMessage>,
    /// Their ids are free again.
    pub removed_messages: Vec<&'a Head>,
    pub deliveries: Vec<DeliveryChange<'a>>,
    /// Each with how it stood when last written.
    pub removed_deliveries: Vec<(&'a Delivery, Standing)>,
    pub records: Vec<RecordChange<'a>>,
}

impl Changes<'_> {
    pub fn is_empty(&self) -> bool {
        self.new_messages.is_empty()
            && self.replaced_messages.is_empty()
            && self.removed_messages.is_empty()
            && self.removed_deliveries.is_empty()
            && self.deliveries.is_empty()
            && self.records.is_empty()
    }
}

#[derive(Debug)]
pub struct DeliveryChange<'a> {
    pub delivery: &'a Delivery,
    /// How it stood when last written. `None` for a new one.
    pub before: Option<Standing>,
}

#[derive(Debug)]
pub struct RecordChange<'a> {
    pub key: &'a Key,
    /// `None` deletes it.
    pub record: Option<&'a Record>,
    /// Its alarm when last written.
    pub alarm_before: Option<Time>,
}

#[derive(Debug, Clone, thiserror::Error)]
pub enum StoreError {
    #[error("another Tidings is using {}; stop it first, or name another store with --store", .0.display())]
    InUse(PathBuf),
    #[error(
        "the store has format {found}, and this Tidings reads format {known}; use the Tidings that wrote it, or a newer one"
    )]
    Format { found: i64, known: i64 },
    #[error("{0}")]
    Unusable(String),
    /// Another writer changed the same data. Nothing was written, and a new transaction may succeed.
    #[error("another writer changed the same data")]
    Conflict,
    #[error("the store is damaged: {0}")]
    Damaged(String),
    #[error("the store failed: {0}")]
    Backend(Arc<dyn Error + Send + Sync>),
}

impl From<std::io::Error> for StoreError {
    fn from(error: std::io::Error) -> Self {
        Self::Backend(Arc::new(error))
    }
}
