//! Moves a whole store into a file and out of one, through the seam, and so between any two back ends.
//!
//! Both go in chunks, and go on after the last whole one when run again.

mod file;

use std::io::{Read, Write};
use std::time::Duration;

use tidings_core::number::Number;
use tidings_core::record::{Kept, Key, Record, RecordScan, Space};
use tidings_core::tally::Tally;
use tidings_core::time::Span;
use tidings_core::transfer::Transfer;

use self::file::{Chunk, Header};
use crate::{Changes, DeliveryChange, FORMAT, RecordChange, Snapshot, Store, StoreError};

const CHUNK_MESSAGES: usize = 1_000;
const CHUNK_RECORDS: usize = 2_000;
/// A chunk takes no more messages past this.
const CHUNK_BYTES: usize = 8 << 20;
/// About what a delivery takes besides its message.
const DELIVERY_BYTES: usize = 1 << 10;

type Result<T, E = TransferError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum TransferError {
    #[error("Tidings is running on this store; stop every node first")]
    InUse,
    #[error(
        "the store has been served since this export began, or the file is of another store; delete the file to start again"
    )]
    Outdated,
    #[error("the store is not empty; import into a new folder or database")]
    NotEmpty,
    #[error(
        "the store holds part of another export; finish that import, or use a new folder or database"
    )]
    OtherImport,
    #[error("this is not a file that `tidings backup` or `tidings export` wrote")]
    NotAnExport,
    #[error("the file ends too early; finish its export or copy it again, then run this again")]
    CutShort,
    #[error("the file is damaged; copy or export it again, then run this again")]
    Damaged,
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// How much has been moved.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Progress {
    pub messages: u64,
    pub deliveries: u64,
    /// How many deliveries there are in all.
    pub deliveries_total: u64,
    /// They follow the messages.
    pub records: u64,
}

impl Progress {
    fn add(&mut self, chunk: &Chunk) {
        match chunk {
            Chunk::Messages(messages, deliveries) => {
                self.messages += messages.len() as u64;
                self.deliveries += deliveries.len() as u64;
            }
            Chunk::Records(records) => self.records += records.len() as u64,
            Chunk::End => {}
        }
    }
}

/// Call before a store is served.
pub fn admit_to_serve(store: &dyn Store) -> Result<(), StoreError> {
    check_whole(store)?;
    let is_marked = mark(&mut *store.snapshot()?)?.is_some();
    if is_marked { commit(store, &Chunk::End, None) } else { Ok(()) }
}

pub fn check_whole(store: &dyn Store) -> Result<(), StoreError> {
    match mark(&mut *store.snapshot()?)? {
        Some(Transfer::Import { .. }) => Err(unfinished_import()),
        _ => Ok(()),
    }
}

fn unfinished_import() -> StoreError {
    StoreError::Unusable(
        "an import into this store has not finished; run the same `tidings import` again".into(),
    )
}

/// An export that is under way.
pub struct Export<'a> {
    store: &'a dyn Store,
    header: Header,
    next: Next,
    /// How much of the file is whole. What follows must be cut off before [`Export::finish`].
    pub whole_bytes: u64,
    progress: Progress,
}

enum Next {
    Messages(Number),
    Records(Option<Key>),
    Nothing,
}

impl<'a> Export<'a> {
    /// Goes on after `written`, which is empty for a new export.
    pub fn after(store: &'a dyn Store, written: &mut impl Read) -> Result<Self> {
        check_idle(store)?;
        let found = mark(&mut *store.snapshot()?)?;
        let (header, whole_bytes) = match file::read_header(written) {
            Ok((header, bytes)) if found == Some(Transfer::Export { id: header.id }) => {
                (header, bytes)
            }
            Ok(_) => return Err(TransferError::Outdated),
            Err(TransferError::CutShort) => (start_export(store, found)?, 0),
            Err(error) => return Err(error),
        };
        let progress = Progress { deliveries_total: header.deliveries, ..Progress::default() };
        let mut export =
            Self { store, header, next: Next::Messages(Number(0)), whole_bytes, progress };
        while export.whole_bytes > 0 {
            match file::read::<Chunk>(written) {
                Ok((chunk, bytes)) => {
                    export.whole_bytes += bytes;
                    export.step_over(&chunk);
                }
                Err(TransferError::CutShort | TransferError::Damaged) => break,
                Err(error) => return Err(error),
            }
        }
        Ok(export)
    }

    pub fn finish(
        mut self,
        output: &mut impl Write,
        report: impl Fn(Progress),
    ) -> Result<Progress> {
        if self.whole_bytes == 0 {
            file::write_header(output, &self.header)?;
        }
        while let Some(chunk) = self.next_chunk()? {
            file::write(output, &chunk)?;
            self.step_over(&chunk);
            report(self.progress);
        }
        Ok(self.progress)
    }

    fn step_over(&mut self, chunk: &Chunk) {
        self.progress.add(chunk);
        self.next = Next::after(chunk);
    }

    fn next_chunk(&self) -> Result<Option<Chunk>> {
        // A node that was frozen or cut off may have come back, and it would not remove the mark.
        if is_served(self.store)? {
            commit(self.store, &Chunk::End, None)?;
        }
        let snapshot = &mut *self.store.snapshot()?;
        if mark(snapshot)? != Some(Transfer::Export { id: self.header.id }) {
            return Err(TransferError::Outdated);
        }
        self.next.read(snapshot)
    }
}

impl Next {
    fn after(chunk: &Chunk) -> Self {
        match chunk {
            Chunk::Messages(messages, _) => match messages.last() {
                Some(last) => Next::Messages(last.head.number.plus(1)),
                None => Next::Records(None),
            },
            Chunk::Records(records) => Next::Records(records.last().map(|(key, _)| key.clone())),
            Chunk::End => Next::Nothing,
        }
    }

    fn read(&self, snapshot: &mut dyn Snapshot) -> Result<Option<Chunk>> {
        Ok(Some(match self {
            Next::Messages(first) => messages_from(snapshot, *first)?,
            Next::Records(after) => match snapshot.records_after(after.as_ref(), CHUNK_RECORDS)? {
                records if records.is_empty() => Chunk::End,
                records => Chunk::Records(records),
            },
            Next::Nothing => return Ok(None),
        }))
    }
}

fn start_export(store: &dyn Store, found: Option<Transfer>) -> Result<Header> {
    let id = match found {
        Some(Transfer::Import { .. }) => return Err(unfinished_import().into()),
        // Nothing has changed since the last export, so the two files will be the same.
        Some(Transfer::Export { id }) => id,
        None => fastrand::i64(..),
    };
    commit(store, &Chunk::End, Some(Transfer::Export { id }))?;
    header(&mut *store.snapshot()?, id)
}

fn header(snapshot: &mut dyn Snapshot, id: i64) -> Result<Header> {
    let tallies = snapshot.scan_records(&[RecordScan::first(Space::Tallies, "", usize::MAX)])?;
    let mut sum = Tally::default();
    tallies
        .iter()
        .flatten()
        .filter_map(|(_, record)| Tally::of(record))
        .for_each(|one| sum.add(one));
    Ok(Header { format: FORMAT, id, deliveries: sum.total() })
}

/// Writes what an export would, from one snapshot, and so while the store is served.
pub fn back_up(store: &dyn Store, output: &mut impl Write) -> Result<()> {
    let snapshot = &mut *store.snapshot()?;
    file::write_header(output, &header(snapshot, fastrand::i64(..))?)?;
    let mut next = Next::Messages(Number(0));
    while let Some(chunk) = next.read(snapshot)? {
        file::write(output, &chunk)?;
        next = Next::after(&chunk);
    }
    Ok(())
}

/// Reads a file to its end, and says what it holds.
pub fn verify(input: &mut impl Read, report: impl Fn(Progress)) -> Result<Progress> {
    let (header, _) = file::read_header(input)?;
    let mut progress = Progress { deliveries_total: header.deliveries, ..Progress::default() };
    loop {
        match file::read::<Chunk>(input)?.0 {
            Chunk::End => return Ok(progress),
            chunk => progress.add(&chunk),
        }
        report(progress);
    }
}

fn messages_from(snapshot: &mut dyn Snapshot, first: Number) -> Result<Chunk> {
    let mut heads = snapshot.heads_from(first, CHUNK_MESSAGES)?;
    let firsts: Vec<Number> = heads.iter().map(|head| head.number).collect();
    let (mut bytes, mut count) = (0, 0);
    for (head, delivery) in heads.iter().zip(all(snapshot.deliveries(&firsts)?)?) {
        count += usize::from(bytes < CHUNK_BYTES);
        bytes += delivery.body_bytes as usize + head.deliveries().count() * DELIVERY_BYTES;
    }
    heads.truncate(count);
    let deliveries: Vec<Number> = heads.iter().flat_map(|head| head.deliveries()).collect();
    Ok(Chunk::Messages(
        all(snapshot.messages(&firsts[..count])?)?,
        all(snapshot.deliveries(&deliveries)?)?,
    ))
}

fn all<T>(found: Vec<Option<T>>) -> Result<Vec<T>, StoreError> {
    let missing = || StoreError::Damaged("a message or one of its deliveries is missing".into());
    found.into_iter().map(|one| one.ok_or_else(missing)).collect()
}

pub fn import(
    store: &dyn Store,
    input: &mut impl Read,
    report: impl Fn(Progress),
) -> Result<Progress> {
    check_idle(store)?;
    let (Header { id, deliveries, .. }, _) = file::read_header(input)?;
    let done = match mark(&mut *store.snapshot()?)? {
        Some(Transfer::Import { id: begun, chunks }) if begun == id => chunks,
        Some(Transfer::Import { .. }) => return Err(TransferError::OtherImport),
        _ if is_empty(&mut *store.snapshot()?)? => {
            // Before the first chunk, so that a file cut inside it leaves nothing to serve either.
            commit(store, &Chunk::End, Some(Transfer::Import { id, chunks: 0 }))?;
            0
        }
        _ => return Err(TransferError::NotEmpty),
    };
    let mut progress = Progress { deliveries_total: deliveries, ..Progress::default() };
    for chunks in 1.. {
        let (chunk, _) = file::read::<Chunk>(input)?;
        let is_last = matches!(chunk, Chunk::End);
        if chunks > done {
            commit(store, &chunk, (!is_last).then_some(Transfer::Import { id, chunks }))?;
        }
        progress.add(&chunk);
        report(progress);
        if is_last {
            break;
        }
    }
    Ok(progress)
}

/// A store that was only started has its secrets, and the import replaces those.
fn is_empty(snapshot: &mut dyn Snapshot) -> Result<bool> {
    let records = snapshot.records_after(None, CHUNK_RECORDS)?;
    let is_own = |key: &Key| matches!(key.space, Space::Secrets | Space::Transfer);
    Ok(snapshot.heads_from(Number(0), 1)?.is_empty() && records.iter().all(|(key, _)| is_own(key)))
}

fn check_idle(store: &dyn Store) -> Result<()> {
    // A process that was just killed counts as running for a few seconds.
    for _ in 0..10 {
        if !is_served(store)? {
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(500));
    }
    Err(TransferError::InUse)
}

fn is_served(store: &dyn Store) -> Result<bool, StoreError> {
    Ok(store.peers().map_or(Ok(0), |peers| peers.running())? > 0)
}

fn mark(snapshot: &mut dyn Snapshot) -> Result<Option<Transfer>, StoreError> {
    Ok(snapshot.records(&[Key::transfer()])?.iter().flatten().find_map(Transfer::of).copied())
}

/// Adds a chunk and sets the mark together, so that the mark counts exactly what is there.
fn commit(store: &dyn Store, chunk: &Chunk, mark: Option<Transfer>) -> Result<(), StoreError> {
    let (key, mark) = (Key::transfer(), mark.map(Record::from));
    let mut changes = Changes::default();
    let mut newest = Number(0);
    match chunk {
        Chunk::Messages(messages, deliveries) => {
            changes.new_messages = messages.iter().collect();
            changes.deliveries = deliveries
                .iter()
                .map(|delivery| DeliveryChange { delivery, before: None })
                .collect();
            newest = deliveries.last().map_or(newest, |last| last.number);
        }
        Chunk::Records(records) => {
            let others = records.iter().filter(|(other, _)| *other != key);
            let added = others.map(|(key, record)| RecordChange {
                key,
                record: Some(record),
                alarm_before: None,
            });
            changes.records = added.collect();
        }
        Chunk::End => {}
    }
    changes.records.push(RecordChange { key: &key, record: mark.as_ref(), alarm_before: None });
    let mut tries_left = 3;
    loop {
        let mut transaction = store.begin()?;
        // What this store numbers from now on comes after what it was given.
        transaction.numbers(1, newest.time() + Span(1));
        match transaction.write(&changes).and_then(|()| transaction.commit()) {
            Err(StoreError::Conflict) if tries_left > 0 => tries_left -= 1,
            outcome => return outcome,
        }
    }
}
