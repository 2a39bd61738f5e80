//! The sorted lists of deliveries, packed many entries to a row.
//!
//! A row holds the entries above the bound of the row before it, up to its own bound. The row at
//! a list's end is bounded by [`Entry::MAX`].

use indexmap::IndexMap;
use rusqlite::{Connection, OptionalExtension};
use tidings_core::index::{Entry, LIST_KINDS, List, Order, Scan};
use tidings_core::number::Number;

use super::blob;
use super::encoding::append;
use crate::{Changes, Result};

/// Few enough that a row stays inside its page, and that changing one entry stays cheap.
const ROW_ENTRIES_MAX: usize = 128;

/// An entry, and whether it is now in the list.
type Edit = (Entry, bool);

pub fn scan(db: &Connection, scan: &Scan) -> Result<Vec<Entry>> {
    let (sql, start) = match scan.order {
        Order::Ascending => {
            ("SELECT entries FROM lists WHERE list = ?1 AND bound >= ?2 ORDER BY bound", scan.range.start())
        }
        Order::Descending => (
            "SELECT entries FROM lists WHERE list = ?1
             AND bound <= coalesce((SELECT min(bound) FROM lists WHERE list = ?1 AND bound >= ?2), ?2)
             ORDER BY bound DESC",
            scan.range.end(),
        ),
    };
    let mut select = db.prepare_cached(sql)?;
    let mut rows = select.query((postcard::to_stdvec(&scan.list)?, bound(*start)))?;
    let mut found = Vec::new();
    while found.len() < scan.limit
        && let Some(row) = rows.next()?
    {
        let mut entries = unpack(blob(row, 0)?)?;
        let is_final = match scan.order {
            Order::Ascending => entries.last() >= Some(scan.range.end()),
            Order::Descending => {
                entries.reverse();
                entries.last() <= Some(scan.range.start())
            }
        };
        found.extend(entries.into_iter().filter(|entry| scan.range.contains(entry)));
        if is_final {
            break;
        }
    }
    found.truncate(scan.limit);
    Ok(found)
}

pub fn write(db: &Connection, changes: &Changes) -> Result<()> {
    let mut edits: IndexMap<List, Vec<Edit>, foldhash::fast::RandomState> = IndexMap::default();
    // Neighbours mostly go to the same lists, and a comparison is cheaper than a hash.
    let mut last_used = [[0; 2]; LIST_KINDS];
    let changed = changes
        .deliveries
        .iter()
        .map(|one| (one.delivery, one.before, Some(one.delivery.standing())));
    let removed =
        changes.removed_deliveries.iter().map(|&(delivery, before)| (delivery, Some(before), None));
    for (delivery, before, after) in changed.chain(removed) {
        let entries = |standing| match standing {
            Some(standing) => delivery.entries(standing),
            None => [None; LIST_KINDS],
        };
        let (before, after) = (entries(before), entries(after));
        for kind in (0..LIST_KINDS).filter(|&kind| before[kind] != after[kind]) {
            for (placed, is_in) in [(&before[kind], false), (&after[kind], true)] {
                let Some((list, entry)) = placed else { continue };
                let index = &mut last_used[kind][usize::from(is_in)];
                if edits.get_index(*index).is_none_or(|(last, _)| last != list) {
                    let slot = edits.entry(*list);
                    *index = slot.index();
                    slot.or_default();
                }
                edits[*index].push((*entry, is_in));
            }
        }
    }
    for (list, mut edits) in edits {
        edits.sort_unstable();
        edit_list(db, &postcard::to_stdvec(&list)?, &edits)?;
    }
    Ok(())
}

fn edit_list(db: &Connection, list: &[u8], mut rest: &[Edit]) -> Result<()> {
    while let Some(&(first, _)) = rest.first() {
        let row: Option<([u8; 24], Vec<u8>)> = db
            .prepare_cached("SELECT bound, entries FROM lists WHERE list = ? AND bound >= ? ORDER BY bound LIMIT 1")?
            .query_row((list, bound(first)), |row| Ok((row.get(0)?, row.get(1)?)))
            .optional()?;
        let (row_bound, packed) = row.unwrap_or((bound(Entry::MAX), Vec::new()));
        let inside;
        (inside, rest) =
            rest.split_at(rest.partition_point(|(entry, _)| bound(*entry) <= row_bound));
        write_row(db, list, row_bound, &apply(&unpack(&packed)?, inside))?;
    }
    Ok(())
}

fn apply(mut entries: &[Entry], edits: &[Edit]) -> Vec<Entry> {
    let mut edited = Vec::with_capacity(entries.len() + edits.len());
    for &(entry, is_in) in edits {
        let below = entries.iter().take_while(|old| **old < entry).count();
        edited.extend_from_slice(&entries[..below]);
        entries = &entries[below..];
        entries = entries.strip_prefix(&[entry]).unwrap_or(entries);
        edited.extend(is_in.then_some(entry));
    }
    edited.extend_from_slice(entries);
    edited
}

/// Splits the row if it has grown too long, and deletes it if it is empty.
fn write_row(db: &Connection, list: &[u8], row_bound: [u8; 24], entries: &[Entry]) -> Result<()> {
    if entries.is_empty() {
        db.prepare_cached("DELETE FROM lists WHERE list = ? AND bound = ?")?
            .execute((list, row_bound))?;
        return Ok(());
    }
    let mut upsert = db.prepare_cached(
        "INSERT INTO lists VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET entries = excluded.entries",
    )?;
    let row_count = entries.len().div_ceil(ROW_ENTRIES_MAX);
    let mut rows = entries.chunks(entries.len().div_ceil(row_count)).peekable();
    while let Some(row) = rows.next() {
        let own_bound = if rows.peek().is_some() { bound(row[row.len() - 1]) } else { row_bound };
        upsert.execute((list, own_bound, pack(row)?))?;
    }
    Ok(())
}

/// Bytes that sort as the entry does.
fn bound(entry: Entry) -> [u8; 24] {
    let mut bytes = [0; 24];
    bytes[..8].copy_from_slice(&(entry.major ^ i64::MIN).to_be_bytes());
    bytes[8..16].copy_from_slice(&entry.minor.0.to_be_bytes());
    bytes[16..].copy_from_slice(&entry.number.0.to_be_bytes());
    bytes
}

/// Neighbours are alike, so each entry is written as its difference from the one before.
fn pack(entries: &[Entry]) -> Result<Vec<u8>> {
    let mut previous = Entry::default();
    let differences = entries.iter().map(|&entry| {
        let before = std::mem::replace(&mut previous, entry);
        (
            entry.major.wrapping_sub(before.major),
            entry.minor.0.wrapping_sub(before.minor.0) as i64,
            entry.number.0.wrapping_sub(before.number.0) as i64,
        )
    });
    let mut packed = Vec::with_capacity(entries.len() * 4 + 32);
    append(&differences.collect::<Vec<_>>(), &mut packed).map(|()| packed)
}

fn unpack(packed: &[u8]) -> Result<Vec<Entry>> {
    let differences: Vec<(i64, i64, i64)> =
        if packed.is_empty() { Vec::new() } else { postcard::from_bytes(packed)? };
    let mut entry = Entry::default();
    let entries = differences.into_iter().map(|(major, minor, number)| {
        entry = Entry {
            major: entry.major.wrapping_add(major),
            minor: Number(entry.minor.0.wrapping_add_signed(minor)),
            number: Number(entry.number.0.wrapping_add_signed(number)),
        };
        entry
    });
    Ok(entries.collect())
}
