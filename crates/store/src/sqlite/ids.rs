//! The index from ids to messages, which trails behind the commits.
//!
//! Ids are random, so a B-tree would dirty a page for each one. Instead a commit appends its pairs
//! of hash and number to a journal, and adds them to a tail in memory. The hashes are split into
//! parts. Every so many ids, the part whose turn it is moves its tail into a sorted segment on disk,
//! so that no commit does much of this work. A start rebuilds the tails from the journal.
//!
//! A match is only a candidate: the caller compares the message's id. So the pair of a removed
//! message may stay, until a turn finds its segment mostly out of date, and keeps only the rest.

mod filter;
mod segment;

use std::sync::Arc;

use hashbrown::HashTable;
use parking_lot::{Mutex, RwLock};
use rusqlite::Connection;
use tidings_core::number::Number;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use self::segment::{Pair, Segment};
use super::blob;
use super::blocks::MESSAGES;
use crate::{Result, StoreError};

const PARTS: usize = if cfg!(test) { 4 } else { 256 };
/// A part takes its turn after this many ids. The tails hold half of `PARTS` times this.
const TURN_IDS: usize = if cfg!(test) { 8 } else { 2_048 };
/// So many segments of one level merge into one of the next.
const MERGE_WIDTH: usize = 4;
/// Segments of this level merge no further: a larger merge would stall its commit.
const LEVEL_MAX: u8 = 3;
const SAMPLE_PAIRS: usize = 16;
/// Past this, new segments go without a filter in memory, and lookups in them read a page.
const FILTER_BYTES_MAX: usize = if cfg!(test) { 1 << 10 } else { 64 << 20 };

type Tail = HashTable<Pair>;
type Tails = Arc<Vec<Arc<RwLock<Tail>>>>;

fn part_of(hash: u64) -> usize {
    // Other bits than those that place it in a tail, a page or a filter.
    (hash >> 24) as usize % PARTS
}

fn insert(tail: &mut Tail, pair: Pair) {
    tail.insert_unique(pair.hash, pair, |pair| pair.hash);
}

fn search(tail: &Tail, hash: u64) -> impl Iterator<Item = Number> {
    tail.iter_hash(hash).filter(move |pair| pair.hash == hash).map(|pair| pair.number)
}

/// What readers and the writer share.
pub struct IdIndex {
    /// Random for each store, so that nobody can choose ids that collide.
    seed: u64,
    tails: Mutex<Tails>,
}

/// Keeps hold of tails that the writer replaces once they are on disk.
pub struct IdReader {
    seed: u64,
    tails: Tails,
}

pub struct IdWriter {
    /// For each part, oldest first.
    segments: Vec<Vec<Segment>>,
    uncommitted: Tail,
    next_part: usize,
    ids_since_turn: usize,
    /// Until a message is removed, no turn need look for what is out of date.
    has_seen_removal: bool,
}

/// What a transaction wrote, to take effect in memory if it commits.
pub struct Written {
    turns: Vec<Turn>,
}

struct Turn {
    part: usize,
    /// How many of the part's segments were not merged into the new one.
    kept: usize,
    /// One of those that was merged into it all the same, being mostly out of date.
    pruned: Option<usize>,
    segment: Option<Segment>,
}

impl IdIndex {
    pub fn open(db: &Connection, seed: u64) -> Result<(Self, IdWriter)> {
        let mut segments: Vec<Vec<Segment>> = (0..PARTS).map(|_| Vec::new()).collect();
        let mut next_part = 0;
        for (part, segment) in Segment::load_all(db, FILTER_BYTES_MAX)? {
            segments[part % PARTS].push(segment);
            next_part = (part + 1) % PARTS;
        }
        let mut writer = IdWriter {
            segments,
            uncommitted: Tail::new(),
            next_part,
            ids_since_turn: 0,
            has_seen_removal: false,
        };

        let mut tails = vec![Tail::new(); PARTS];
        let last_turn =
            (0..PARTS).map(|part| writer.newest_on_disk(part)).max().unwrap_or_default();
        let mut select = db.prepare("SELECT pairs FROM id_journal")?;
        let mut rows = select.query([])?;
        while let Some(row) = rows.next()? {
            for pair in segment::unpack(blob(row, 0)?) {
                let part = part_of(pair.hash);
                if pair.number > writer.newest_on_disk(part) {
                    insert(&mut tails[part], pair);
                }
                writer.ids_since_turn += usize::from(pair.number > last_turn);
            }
        }
        let tails = tails.into_iter().map(|tail| Arc::new(RwLock::new(tail))).collect();
        Ok((Self { seed, tails: Mutex::new(Arc::new(tails)) }, writer))
    }

    pub fn pin(&self) -> IdReader {
        IdReader { seed: self.seed, tails: self.tails.lock().clone() }
    }
}

fn hash(id: &str, seed: u64) -> u64 {
    xxh3_64_with_seed(id.as_bytes(), seed)
}

impl IdReader {
    pub fn candidates(&self, db: &Connection, ids: &[&str]) -> Result<Vec<(usize, Number)>> {
        let mut found = Vec::new();
        for (position, id) in ids.iter().enumerate() {
            let hash = hash(id, self.seed);
            let part = part_of(hash);
            found.extend(search(&self.tails[part].read(), hash).map(|number| (position, number)));
            for place in segment::places(db, part)? {
                found.extend(place.search(db, hash)?.into_iter().map(|number| (position, number)));
            }
        }
        Ok(found)
    }
}

impl IdWriter {
    pub fn candidates(
        &self,
        db: &Connection,
        index: &IdIndex,
        ids: &[&str],
    ) -> Result<Vec<(usize, Number)>> {
        let tails = index.pin().tails;
        let hashes: Vec<u64> = ids.iter().map(|id| hash(id, index.seed)).collect();
        let mut found = Vec::new();
        for (position, &hash) in hashes.iter().enumerate() {
            let tail = tails[part_of(hash)].read();
            let numbers = search(&self.uncommitted, hash).chain(search(&tail, hash));
            found.extend(numbers.map(|number| (position, number)));
        }
        // A loop of its own, with no lock in it, lets the processor overlap the filters' cache misses.
        for (position, &hash) in hashes.iter().enumerate() {
            for segment in
                self.segments[part_of(hash)].iter().filter(|segment| segment.may_hold(hash))
            {
                found.extend(
                    segment.place.search(db, hash)?.into_iter().map(|number| (position, number)),
                );
            }
        }
        Ok(found)
    }

    pub fn add(&mut self, index: &IdIndex, id: &str, number: Number) {
        insert(&mut self.uncommitted, Pair { hash: hash(id, index.seed), number });
    }

    pub fn note_removal(&mut self) {
        self.has_seen_removal = true;
    }

    pub fn forget_uncommitted(&mut self) {
        self.uncommitted.clear();
    }

    /// No pair of the part up to this number is only in the journal.
    fn newest_on_disk(&self, part: usize) -> Number {
        self.segments[part].last().map(|segment| segment.newest).unwrap_or_default()
    }

    /// Journals the transaction's ids, and gives their turn to the parts that are due.
    pub fn write(&self, db: &Connection, index: &IdIndex) -> Result<Written> {
        let Some(last) = self.uncommitted.iter().map(|pair| pair.number).max() else {
            return Ok(Written { turns: Vec::new() });
        };
        let parts = (0..(self.ids_since_turn / TURN_IDS).min(PARTS))
            .map(|turn| (self.next_part + turn) % PARTS);
        let turns =
            parts.map(|part| self.take_turn(db, index, part)).collect::<Result<Vec<_>>>()?;
        if !turns.is_empty() {
            let all_on_disk =
                (0..PARTS).map(|part| self.newest_on_disk(part)).min().unwrap_or_default();
            db.prepare_cached("DELETE FROM id_journal WHERE last <= ?")?
                .execute([all_on_disk.0 as i64])?;
        }
        db.prepare_cached("INSERT INTO id_journal VALUES (?, ?)")?
            .execute((last.0 as i64, segment::pack(self.uncommitted.iter())))?;
        Ok(Written { turns })
    }

    fn take_turn(&self, db: &Connection, index: &IdIndex, part: usize) -> Result<Turn> {
        let mut pairs: Vec<Pair> = index.pin().tails[part].read().iter().copied().collect();
        let segments = &self.segments[part];
        let mut kept = segments.len();
        if pairs.is_empty() {
            return Ok(Turn { part, kept, pruned: None, segment: None });
        }
        pairs.sort_unstable();
        let mut level = 0;
        while level < LEVEL_MAX
            && let Some(start) = kept.checked_sub(MERGE_WIDTH - 1)
            && segments[start..kept].iter().all(|segment| segment.level == level)
        {
            (kept, level) = (start, level + 1);
        }
        for merged in &segments[kept..] {
            merged.place.take(db, &mut pairs)?;
        }
        let pruned = (self.has_seen_removal && kept > 0).then(|| fastrand::usize(..kept));
        let pruned = pruned.map(|index| {
            Ok::<_, StoreError>(prune(db, &segments[index], &mut pairs)?.then_some(index))
        });
        let pruned = pruned.transpose()?.flatten();
        // The stable sort finds the sorted stretches, and only merges them.
        pairs.sort();
        Ok(Turn { part, kept, pruned, segment: Some(Segment::write(db, part, level, &pairs)?) })
    }

    /// Call after the commit and before any answer, so that whoever was answered finds their id.
    pub fn publish(&mut self, index: &IdIndex, written: Written) {
        for Turn { part, kept, pruned, segment } in written.turns {
            self.segments[part].truncate(kept);
            if let Some(index) = pruned {
                self.segments[part].remove(index);
            }
            let in_use: usize = self.segments.iter().flatten().map(Segment::filter_bytes).sum();
            self.segments[part]
                .extend(segment.map(|segment| segment.within(FILTER_BYTES_MAX - in_use)));
            Arc::make_mut(&mut index.tails.lock())[part] = Arc::default();
            self.next_part = (part + 1) % PARTS;
            self.ids_since_turn -= TURN_IDS;
        }
        self.ids_since_turn += self.uncommitted.len();
        let tails = index.pin().tails;
        for pair in self.uncommitted.drain() {
            insert(&mut tails[part_of(pair.hash)].write(), pair);
        }
    }
}

/// If a sample finds most of a segment out of date, moves the rest of it to `pairs` and returns true.
fn prune(db: &Connection, segment: &Segment, pairs: &mut Vec<Pair>) -> Result<bool> {
    let sample = segment.place.sample(db, SAMPLE_PAIRS)?;
    if still_stored(db, &sample)?.len() * 4 > sample.len() {
        return Ok(false);
    }
    let mut all = Vec::new();
    segment.place.take(db, &mut all)?;
    pairs.extend(still_stored(db, &all)?);
    Ok(true)
}

fn still_stored(db: &Connection, pairs: &[Pair]) -> Result<Vec<Pair>> {
    let numbers: Vec<Number> = pairs.iter().map(|pair| pair.number).collect();
    let found = MESSAGES.read::<()>(db, &numbers)?;
    Ok(pairs.iter().zip(found).filter_map(|(pair, found)| found.map(|()| *pair)).collect())
}

#[cfg(test)]
mod tests;
