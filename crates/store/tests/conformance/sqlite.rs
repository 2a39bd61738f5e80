//! SQLite's place in the suite, and what holds for it alone.

use std::fs;

use tempfile::TempDir;
use tidings_store::{SqliteStore, Store, StoreError};

use crate::Backend;

pub struct Folder(TempDir);

impl Default for Folder {
    fn default() -> Self {
        Self(TempDir::new().unwrap())
    }
}

impl Backend for Folder {
    fn open(&self) -> Box<dyn Store> {
        Box::new(SqliteStore::open(self.0.path()).unwrap())
    }
}

#[test]
fn a_folder_is_refused_while_another_store_has_it_open() {
    let folder = Folder::default();
    let first = folder.open();
    let refusal = SqliteStore::open(folder.0.path()).err();
    assert!(matches!(&refusal, Some(StoreError::InUse(path)) if path == folder.0.path()));
    first.begin().unwrap().commit().unwrap();
    drop(first);
    folder.open();
}

#[test]
fn another_format_is_refused_and_left_untouched() {
    let folder = Folder::default();
    drop(folder.open());
    let file = folder.0.path().join("tidings.db");
    // Another journal mode, so that a store which applies its settings first changes the file.
    let newer = "PRAGMA journal_mode = DELETE; PRAGMA user_version = 999";
    rusqlite::Connection::open(&file).unwrap().execute_batch(newer).unwrap();
    let before = fs::read(&file).unwrap();

    let refusal = SqliteStore::open(folder.0.path()).err();
    assert!(matches!(refusal, Some(StoreError::Format { found: 999, .. })), "{refusal:?}");
    assert!(fs::read(&file).unwrap() == before);
}
