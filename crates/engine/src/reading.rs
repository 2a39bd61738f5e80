//! Reads that both commits and snapshots need.

use std::ops::RangeInclusive;

use tidings_core::inbox::Item;
use tidings_core::index::{Entry, List, Merged, Order, Scan, limit_for_each, merge};
use tidings_core::log::Tallies;
use tidings_core::number::Number;
use tidings_core::record::{Kept, Key, Record, RecordScan, Space};
use tidings_core::stored::Head;
use tidings_core::tally::Tally;
use tidings_store::{Result, Snapshot, StoreError};

/// How many slices one snapshot reads. A long search takes a new one: readers are few, and SQLite
/// cannot recycle its write-ahead log past an open snapshot.
pub const SLICES_FOR_EACH_SNAPSHOT: usize = 20;

/// Several lists to read as one.
pub struct Union<'a> {
    pub lists: Vec<List<'a>>,
    pub range: RangeInclusive<Entry>,
    pub order: Order,
    pub limit: usize,
}

impl Union<'_> {
    fn each_limit(&self) -> usize {
        limit_for_each(self.lists.len(), self.limit)
    }

    pub fn read(self, snapshot: &mut dyn Snapshot) -> Result<Merged> {
        Ok(read_unions(snapshot, &[self])?.swap_remove(0))
    }
}

pub fn read_unions(snapshot: &mut dyn Snapshot, unions: &[Union]) -> Result<Vec<Merged>> {
    let scans = unions.iter().flat_map(|union| {
        let (order, limit) = (union.order, union.each_limit());
        union.lists.iter().map(move |&list| Scan { list, range: union.range.clone(), order, limit })
    });
    let mut lists = snapshot.scan(&scans.collect::<Vec<_>>())?.into_iter();
    let merged = unions.iter().map(|union| {
        let lists = lists.by_ref().take(union.lists.len()).collect();
        merge(lists, union.order, union.each_limit(), union.limit)
    });
    Ok(merged.collect())
}

pub fn numbers(entries: &[Entry]) -> Vec<Number> {
    entries.iter().map(|entry| entry.number).collect()
}

pub fn record<T: Kept>(snapshot: &mut dyn Snapshot, key: Key) -> Result<Option<T>> {
    Ok(snapshot.records(&[key])?.iter().flatten().find_map(T::of).cloned())
}

pub fn head_by_id(snapshot: &mut dyn Snapshot, id: &str) -> Result<Option<Head>> {
    Ok(snapshot.heads_by_id(&[id])?.pop().flatten())
}

/// For a space that holds a record or two for each destination.
pub fn whole_space(snapshot: &mut dyn Snapshot, space: Space) -> Result<Vec<(Key, Record)>> {
    Ok(snapshot.scan_records(&[RecordScan::first(space, "", usize::MAX)])?.concat())
}

pub fn all_of<T: Kept>(snapshot: &mut dyn Snapshot, space: Space) -> Result<Vec<T>> {
    Ok(whole_space(snapshot, space)?
        .iter()
        .filter_map(|(_, record)| T::of(record))
        .cloned()
        .collect())
}

pub fn tallies(snapshot: &mut dyn Snapshot) -> Result<Tallies> {
    let mut tallies = Tallies::new();
    for (key, record) in whole_space(snapshot, Space::Tallies)? {
        if let Some(tally) = Tally::of(&record) {
            tallies.entry(key.tallied_destination().into()).or_default().add(tally);
        }
    }
    Ok(tallies)
}

/// The first items of several shelves together. The scans share one order and one limit.
pub fn shelved_items(snapshot: &mut dyn Snapshot, scans: &[RecordScan]) -> Result<Vec<Item>> {
    let Some(&RecordScan { order, limit, .. }) = scans.first() else { return Ok(Vec::new()) };
    let records = snapshot.scan_records(scans)?;
    let mut items: Vec<Item> =
        records.iter().flatten().filter_map(|(_, record)| Item::of(record)).cloned().collect();
    items.sort_by_key(|item| item.position);
    if order == Order::Descending {
        items.reverse();
    }
    items.truncate(limit);
    Ok(items)
}

/// For what something else in the store refers to, and so must be there.
pub fn referred<T>(found: Option<T>) -> Result<T> {
    found.ok_or_else(|| {
        let kind = std::any::type_name::<T>().rsplit("::").next().unwrap_or_default();
        StoreError::Damaged(format!("a {kind} that it refers to is missing"))
    })
}

pub fn all_referred<T>(found: Vec<Option<T>>) -> Result<Vec<T>> {
    found.into_iter().map(referred).collect()
}
