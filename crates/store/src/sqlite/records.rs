//! Records, one to a row, and their alarms.

use rusqlite::Connection;
use tidings_core::Name;
use tidings_core::index::Order;
use tidings_core::record::{Key, Record, RecordScan};
use tidings_core::time::Time;

use super::blob;
use crate::{RecordChange, Result};

fn columns(key: &Key) -> (u8, &str, &str) {
    (key.space as u8, &key.owner, &key.slot)
}

/// Their indexes. In this order, each page is met once.
fn in_order<'a>(keys: impl Iterator<Item = &'a Key>) -> impl Iterator<Item = usize> {
    let mut sorted: Vec<(&Key, usize)> = keys.zip(0..).collect();
    sorted.sort_unstable();
    sorted.into_iter().map(|(_, index)| index)
}

pub fn read(db: &Connection, keys: &[Key]) -> Result<Vec<Option<Record>>> {
    let mut select =
        db.prepare_cached("SELECT value FROM records WHERE space = ? AND owner = ? AND slot = ?")?;
    let mut found = vec![None; keys.len()];
    for index in in_order(keys.iter()) {
        let mut rows = select.query(columns(&keys[index]))?;
        if let Some(row) = rows.next()? {
            found[index] = Some(postcard::from_bytes(blob(row, 0)?)?);
        }
    }
    Ok(found)
}

pub fn scan(db: &Connection, scan: &RecordScan) -> Result<Vec<(Key, Record)>> {
    let mut select = db.prepare_cached(match scan.order {
        Order::Ascending => {
            "SELECT slot, value FROM records WHERE space = ? AND owner = ? AND slot BETWEEN ? AND ? ORDER BY slot"
        }
        Order::Descending => {
            "SELECT slot, value FROM records WHERE space = ? AND owner = ? AND slot BETWEEN ? AND ? ORDER BY slot DESC"
        }
    })?;
    let (first, last) = (scan.slots.start().as_str(), scan.slots.end().as_str());
    let rows =
        select.query_and_then((scan.space as u8, scan.owner.as_str(), first, last), |row| {
            let key = Key { space: scan.space, owner: scan.owner.clone(), slot: text(row, 0)? };
            Ok((key, postcard::from_bytes(blob(row, 1)?)?))
        })?;
    rows.take(scan.limit).collect()
}

pub fn after(db: &Connection, key: Option<&Key>, limit: usize) -> Result<Vec<(Key, Record)>> {
    let mut select = db.prepare_cached(
        "SELECT space, owner, slot, value FROM records WHERE (space, owner, slot) > (?, ?, ?) ORDER BY 1, 2, 3",
    )?;
    let (space, owner, slot) =
        key.map(columns).map_or((-1, "", ""), |(space, owner, slot)| (space.into(), owner, slot));
    let rows = select.query_and_then((space, owner, slot), |row| {
        // A space's number is also how postcard writes it.
        let space = postcard::from_bytes(&[row.get(0)?])?;
        let key = Key { space, owner: text(row, 1)?, slot: text(row, 2)? };
        Ok((key, postcard::from_bytes(blob(row, 3)?)?))
    })?;
    rows.take(limit).collect()
}

fn text(row: &rusqlite::Row, column: usize) -> Result<Name> {
    Ok(row.get_ref(column)?.as_str().map_err(rusqlite::Error::from)?.into())
}

pub fn alarms(db: &Connection, until: Time, limit: usize) -> Result<Vec<Key>> {
    let mut select = db.prepare_cached("SELECT key FROM alarms WHERE at <= ? ORDER BY at")?;
    let keys = select.query_and_then([until.0], |row| Ok(postcard::from_bytes(blob(row, 0)?)?))?;
    keys.take(limit).collect()
}

pub fn write(db: &Connection, changes: &[RecordChange]) -> Result<()> {
    if changes.is_empty() {
        return Ok(());
    }
    let mut upsert = db.prepare_cached(
        "INSERT INTO records VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET value = excluded.value",
    )?;
    let mut delete =
        db.prepare_cached("DELETE FROM records WHERE space = ? AND owner = ? AND slot = ?")?;
    let mut value = Vec::new();
    for index in in_order(changes.iter().map(|change| change.key)) {
        let RecordChange { key, record, alarm_before } = changes[index];
        let (space, owner, slot) = columns(key);
        value.clear();
        match record {
            Some(record) => {
                upsert.execute((space, owner, slot, &*postcard::to_io(record, &mut value)?))?
            }
            None => delete.execute((space, owner, slot))?,
        };
        let alarm = record.and_then(Record::alarm);
        if alarm != alarm_before {
            move_alarm(db, &postcard::to_stdvec(key)?, alarm_before, alarm)?;
        }
    }
    Ok(())
}

fn move_alarm(db: &Connection, key: &[u8], from: Option<Time>, to: Option<Time>) -> Result<()> {
    if let Some(Time(at)) = from {
        db.prepare_cached("DELETE FROM alarms WHERE at = ? AND key = ?")?.execute((at, key))?;
    }
    if let Some(Time(at)) = to {
        db.prepare_cached("INSERT INTO alarms VALUES (?, ?)")?.execute((at, key))?;
    }
    Ok(())
}
