//! A store around another, that notes calls, fails commits and holds the committer up.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use tidings_core::delivery::Delivery;
use tidings_core::index::{Entry, Scan};
use tidings_core::number::Number;
use tidings_core::record::{Key, Record, RecordScan};
use tidings_core::room::Disk;
use tidings_core::stored::{Head, StoredMessage};
use tidings_core::time::Time;
use tidings_store::{Changes, Result, Snapshot, SqliteStore, Store, StoreError, Transaction};
use tokio::sync::oneshot;

/// Only transactions that write are noted or failed: the committer also runs idle ones, at times of
/// its own.
pub struct Probe {
    inner: Arc<SqliteStore>,
    writer: u16,
    /// In place of the machine's, which may be nearly full.
    pub disk: Arc<Mutex<Option<Disk>>>,
    failures: Mutex<Vec<StoreError>>,
    /// Reading the alarms fails.
    pub has_bad_alarm: AtomicBool,
    /// Reads outside of a commit fail.
    pub is_unreadable: AtomicBool,
    /// Listing messages fails in a commit, as only retention does it.
    pub has_bad_head: AtomicBool,
    calls: Mutex<Vec<&'static str>>,
    gate: Mutex<Option<(oneshot::Sender<()>, mpsc::Receiver<()>)>>,
}

impl Probe {
    pub fn new(inner: Arc<SqliteStore>, disk: Arc<Mutex<Option<Disk>>>) -> Self {
        Self {
            inner,
            writer: 0,
            disk,
            has_bad_alarm: false.into(),
            is_unreadable: false.into(),
            has_bad_head: false.into(),
            failures: Mutex::default(),
            calls: Mutex::default(),
            gate: Mutex::default(),
        }
    }

    /// The same store, as another node has it.
    pub fn second_writer(&self) -> Self {
        Self { writer: 1, ..Self::new(self.inner.clone(), self.disk.clone()) }
    }

    pub fn fail_commits(&self, count: usize, error: StoreError) {
        *self.failures.lock() = vec![error; count];
    }

    pub fn failures_left(&self) -> usize {
        self.failures.lock().len()
    }

    /// The calls made since this was last asked.
    pub fn take_calls(&self) -> Vec<&'static str> {
        std::mem::take(&mut self.calls.lock())
    }

    /// The next transaction tells the receiver that it is there, and waits until the sender is
    /// dropped.
    pub fn hold_next(&self) -> (oneshot::Receiver<()>, mpsc::Sender<()>) {
        let ((arrive, arrived), (release, released)) = (oneshot::channel(), mpsc::channel());
        *self.gate.lock() = Some((arrive, released));
        (arrived, release)
    }
}

impl Store for Probe {
    fn snapshot(&self) -> Result<Box<dyn Snapshot + '_>> {
        if self.is_unreadable.load(Ordering::SeqCst) {
            return Err(StoreError::Damaged("unreadable".into()));
        }
        self.inner.snapshot()
    }

    fn begin(&self) -> Result<Box<dyn Transaction + '_>> {
        let gate = self.gate.lock().take();
        if let Some((arrive, released)) = gate {
            let _ = (arrive.send(()), released.recv());
        }
        Ok(Box::new(Probed { inner: self.inner.begin()?, probe: self, calls: Vec::new() }))
    }

    fn disk(&self) -> Result<Option<Disk>> {
        Ok(*self.disk.lock())
    }

    fn writer(&self) -> u16 {
        self.writer
    }
}

struct Probed<'a> {
    inner: Box<dyn Transaction + 'a>,
    probe: &'a Probe,
    calls: Vec<&'static str>,
}

macro_rules! noted {
    ($($call:ident($($argument:ident: $type:ty),+) -> $answer:ty;)+) => {
        $(
            fn $call(&mut self, $($argument: $type),+) -> Result<$answer> {
                self.calls.push(stringify!($call));
                self.inner.$call($($argument),+)
            }
        )+
    };
}

impl Snapshot for Probed<'_> {
    noted! {
        heads_by_id(ids: &[&str]) -> Vec<Option<Head>>;
        heads(numbers: &[Number]) -> Vec<Option<Head>>;
        records_after(after: Option<&Key>, limit: usize) -> Vec<(Key, Record)>;
        messages(numbers: &[Number]) -> Vec<Option<StoredMessage>>;
        deliveries(numbers: &[Number]) -> Vec<Option<Delivery>>;
        scan(scans: &[Scan]) -> Vec<Vec<Entry>>;
        records(keys: &[Key]) -> Vec<Option<Record>>;
        scan_records(scans: &[RecordScan]) -> Vec<Vec<(Key, Record)>>;
    }

    fn heads_from(&mut self, first: Number, limit: usize) -> Result<Vec<Head>> {
        self.calls.push("heads_from");
        if self.probe.has_bad_head.load(Ordering::SeqCst) {
            return Err(StoreError::Damaged("a bad head".into()));
        }
        self.inner.heads_from(first, limit)
    }

    fn alarms(&mut self, until: Time, limit: usize) -> Result<Vec<Key>> {
        self.calls.push("alarms");
        if self.probe.has_bad_alarm.load(Ordering::SeqCst) {
            return Err(StoreError::Damaged("a bad alarm".into()));
        }
        self.inner.alarms(until, limit)
    }
}

impl Transaction for Probed<'_> {
    noted! {
        write(changes: &Changes) -> ();
    }

    fn has_room(&self) -> bool {
        self.inner.has_room()
    }

    fn numbers(&mut self, count: usize, now: Time) -> Number {
        self.inner.numbers(count, now)
    }

    fn commit(self: Box<Self>) -> Result<()> {
        if self.calls.contains(&"write") {
            self.probe.calls.lock().extend(self.calls.iter().chain(&["commit"]));
            if let Some(error) = self.probe.failures.lock().pop() {
                return Err(error);
            }
        }
        self.inner.commit()
    }
}
