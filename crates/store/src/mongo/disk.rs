//! How much room MongoDB's servers have left.

use std::collections::BTreeMap;

use mongodb::bson::{deserialize_from_document, doc};
use serde::Deserialize;
use tidings_core::room::Disk;

use super::link::Link;
use crate::Result;

/// Hosted services leave out the file system.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Statistics {
    total_size: f64,
    fs_used_size: f64,
    fs_total_size: f64,
    /// From mongos, those of each shard.
    raw: BTreeMap<String, Statistics>,
}

/// Of the primary, or of the shard that has the least room.
pub fn fullest(link: &Link) -> Result<Option<Disk>> {
    let db = link.db.clone();
    let all: Statistics = deserialize_from_document(
        link.wait(async move { db.run_command(doc! {"dbStats": 1}).await })?,
    )?;
    let servers = if all.raw.is_empty() { vec![&all] } else { all.raw.values().collect() };
    let disks = servers.into_iter().filter(|one| one.fs_total_size > 0.0).map(|one| Disk {
        stored_bytes: all.total_size as u64,
        free_bytes: (one.fs_total_size - one.fs_used_size) as u64,
        total_bytes: one.fs_total_size as u64,
    });
    Ok(disks.min_by_key(|disk| disk.free_bytes))
}
