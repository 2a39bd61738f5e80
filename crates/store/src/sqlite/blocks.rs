//! Values by number, packed many to a row.
//!
//! A row is keyed by the last number in it, so the block that holds a number is the first row at
//! or after it. New numbers are higher than all others, and only ever append rows.

use rusqlite::Connection;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_bytes::Bytes;
use tidings_core::number::Number;

use super::blob;
use super::encoding::append;
use crate::Result;

/// A read in order stops past this, so that long bodies do not hold up a commit.
const READ_BYTES_MAX: usize = 4 << 20;

const RESERVED_BYTES_MAX: usize = 4 << 20;

pub struct Blocks {
    select: &'static str,
    upsert: &'static str,
    delete: &'static str,
    /// A new block is closed at this size: reading one value costs reading its block.
    block_bytes: usize,
}

macro_rules! blocks {
    ($table:literal, $block_bytes:expr) => {
        Blocks {
            select: concat!(
                "SELECT last, block FROM ",
                $table,
                " WHERE last >= ? ORDER BY last LIMIT 1"
            ),
            upsert: concat!(
                "INSERT INTO ",
                $table,
                " VALUES (?, ?) ON CONFLICT DO UPDATE SET block = excluded.block"
            ),
            delete: concat!("DELETE FROM ", $table, " WHERE last = ?"),
            block_bytes: $block_bytes,
        }
    };
}

pub const MESSAGES: Blocks = blocks!("messages", 8_000);
/// Leaves room in a page for the leases and history that deliveries gain.
pub const DELIVERIES: Blocks = blocks!("deliveries", 6_000);

/// Encoded values, in order of number.
type Values<'a> = Vec<(Number, &'a [u8])>;

impl Blocks {
    /// `T` may be the first part of what was written.
    pub fn read<T: DeserializeOwned>(
        &self,
        db: &Connection,
        numbers: &[Number],
    ) -> Result<Vec<Option<T>>> {
        let mut found: Vec<Option<T>> = numbers.iter().map(|_| None).collect();
        let mut wanted: Vec<(Number, usize)> = numbers.iter().copied().zip(0..).collect();
        wanted.sort_unstable();
        let mut rest = wanted.as_slice();
        let mut select = db.prepare_cached(self.select)?;
        while let Some(&(first, _)) = rest.first() {
            let mut rows = select.query([first.0 as i64])?;
            let Some(row) = rows.next()? else { break };
            let last = Number(row.get::<_, i64>(0)? as u64);
            let values = unpack(last, blob(row, 1)?)?;
            let inside;
            (inside, rest) = rest.split_at(rest.partition_point(|(number, _)| *number <= last));
            for &(number, position) in inside {
                if let Ok(index) = values.binary_search_by_key(&number, |(number, _)| *number) {
                    found[position] = Some(postcard::from_bytes(values[index].1)?);
                }
            }
        }
        Ok(found)
    }

    pub fn read_from<T: DeserializeOwned>(
        &self,
        db: &Connection,
        mut first: Number,
        limit: usize,
    ) -> Result<Vec<T>> {
        let (mut found, mut bytes) = (Vec::new(), 0);
        let mut select = db.prepare_cached(self.select)?;
        while found.len() < limit && bytes < READ_BYTES_MAX {
            let mut rows = select.query([first.0 as i64])?;
            let Some(row) = rows.next()? else { break };
            let last = Number(row.get::<_, i64>(0)? as u64);
            let values =
                unpack(last, blob(row, 1)?)?.into_iter().filter(|(number, _)| *number >= first);
            for (_, value) in values.take(limit - found.len()) {
                found.push(postcard::from_bytes(value)?);
            }
            (first, bytes) = (last.plus(1), bytes + blob(row, 1)?.len());
        }
        Ok(found)
    }

    pub fn write<T: Serialize>(
        &self,
        db: &Connection,
        values: impl Iterator<Item = (Number, T)>,
    ) -> Result<()> {
        let mut buffer = Vec::new();
        let mut spans = Vec::with_capacity(values.size_hint().0);
        for (number, value) in values {
            let start = buffer.len();
            append(&value, &mut buffer)?;
            if start == 0 {
                // Neighbours are alike, and a buffer that grows is copied.
                buffer.reserve((buffer.len() * spans.capacity()).min(RESERVED_BYTES_MAX));
            }
            spans.push((number, start..buffer.len()));
        }
        let mut encoded: Values =
            spans.into_iter().map(|(number, span)| (number, &buffer[span])).collect();
        encoded.sort_unstable_by_key(|(number, _)| *number);
        let new = self.rewrite(db, &encoded)?;
        self.put(db, pack_blocks(new, self.block_bytes)?)
    }

    /// Puts values into the blocks that cover them. Returns those beyond the last block.
    fn rewrite<'v>(
        &self,
        db: &Connection,
        mut rest: &'v [(Number, &'v [u8])],
    ) -> Result<&'v [(Number, &'v [u8])]> {
        while let Some(&(first, _)) = rest.first() {
            let mut select = db.prepare_cached(self.select)?;
            let mut rows = select.query([first.0 as i64])?;
            let Some(row) = rows.next()? else { break };
            let last = Number(row.get::<_, i64>(0)? as u64);
            let mut values = unpack(last, blob(row, 1)?)?;
            let inside;
            (inside, rest) = rest.split_at(rest.partition_point(|(number, _)| *number <= last));
            for &(number, value) in inside {
                match values.binary_search_by_key(&number, |(number, _)| *number) {
                    Ok(index) => values[index].1 = value,
                    Err(index) => values.insert(index, (number, value)),
                }
            }
            // Values grow. A block that has swollen is split, and its last part keeps its key.
            let is_swollen = blob(row, 1)?.len() > 4 * self.block_bytes;
            let blocks =
                pack_blocks(&values, if is_swollen { self.block_bytes } else { usize::MAX })?;
            drop(rows);
            self.put(db, blocks)?;
        }
        Ok(rest)
    }

    pub fn remove(&self, db: &Connection, numbers: impl Iterator<Item = Number>) -> Result<()> {
        let mut numbers: Vec<Number> = numbers.collect();
        numbers.sort_unstable();
        let mut rest = numbers.as_slice();
        while let Some(first) = rest.first() {
            let mut select = db.prepare_cached(self.select)?;
            let mut rows = select.query([first.0 as i64])?;
            let Some(row) = rows.next()? else { break };
            let last = Number(row.get::<_, i64>(0)? as u64);
            let mut values = unpack(last, blob(row, 1)?)?;
            let inside;
            (inside, rest) = rest.split_at(rest.partition_point(|number| *number <= last));
            values.retain(|(number, _)| inside.binary_search(number).is_err());
            let blocks = pack_blocks(&values, usize::MAX)?;
            drop(rows);
            db.prepare_cached(self.delete)?.execute([last.0 as i64])?;
            self.put(db, blocks)?;
        }
        Ok(())
    }

    fn put(&self, db: &Connection, blocks: Vec<(Number, Vec<u8>)>) -> Result<()> {
        for (last, block) in blocks {
            db.prepare_cached(self.upsert)?.execute((last.0 as i64, block))?;
        }
        Ok(())
    }
}

fn pack_blocks(mut rest: &[(Number, &[u8])], block_bytes: usize) -> Result<Vec<(Number, Vec<u8>)>> {
    let mut blocks = Vec::new();
    while !rest.is_empty() {
        let mut bytes = 0;
        let fitting = rest.iter().take_while(|(_, value)| {
            bytes += value.len() + 4;
            bytes <= block_bytes
        });
        let values;
        (values, rest) = rest.split_at(fitting.count().max(1));
        let last = values[values.len() - 1].0;
        blocks.push((last, pack(last, values)?));
    }
    Ok(blocks)
}

/// Each value goes with its distance below `last`, which is short to write.
fn pack(last: Number, values: &[(Number, &[u8])]) -> Result<Vec<u8>> {
    let mut block = Vec::with_capacity(values.iter().map(|(_, value)| value.len() + 8).sum());
    for (number, value) in values {
        append(&(last.0 - number.0, Bytes::new(value)), &mut block)?;
    }
    Ok(block)
}

fn unpack(last: Number, mut block: &[u8]) -> Result<Values<'_>> {
    let mut values = Vec::with_capacity(block.len() / 64);
    while !block.is_empty() {
        let ((below, value), rest): ((u64, &[u8]), _) = postcard::take_from_bytes(block)?;
        values.push((Number(last.0.wrapping_sub(below)), value));
        block = rest;
    }
    Ok(values)
}
