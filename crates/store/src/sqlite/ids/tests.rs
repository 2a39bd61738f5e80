//! The index is tiny under test, so that a few thousand ids pass through every level of merging.

use tidings_core::message::Message;
use tidings_core::stored::StoredMessage;
use tidings_core::submission::Submission;
use tidings_core::time::{Time, Timestamp};

use super::*;
use crate::{Changes, Snapshot, SqliteStore, Store, Transaction};

fn add<'s>(store: &'s SqliteStore, ids: &[String]) -> Box<dyn Transaction + 's> {
    let mut transaction = store.begin().unwrap();
    let stored = |id: &String| {
        let submission = Submission::new(Message::to("queue:q"), || id.as_str().into()).unwrap();
        StoredMessage::new(&submission, transaction.numbers(1, Time(0)), Timestamp(0))
    };
    let messages: Vec<_> = ids.iter().map(stored).collect();
    let changes = Changes { new_messages: messages.iter().collect(), ..Changes::default() };
    transaction.write(&changes).unwrap();
    transaction
}

fn count_found(snapshot: &mut dyn Snapshot, ids: &[String]) -> usize {
    let ids: Vec<&str> = ids.iter().map(String::as_str).collect();
    snapshot.heads_by_id(&ids).unwrap().iter().flatten().count()
}

fn ids(prefix: &str, numbers: std::ops::Range<usize>) -> Vec<String> {
    numbers.map(|number| format!("{prefix}-{number}")).collect()
}

#[test]
fn ids_survive_merges_failed_commits_and_restarts() {
    let folder = tempfile::tempdir().unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let mut store = SqliteStore::open(folder.path()).unwrap();
    let (mut kept, mut lost) = (Vec::new(), Vec::new());
    for round in 0..500 {
        let batch = ids(&round.to_string(), 0..random.usize(1..20));
        if random.u8(..8) == 0 {
            // A crash after the index has written its part, and before the commit.
            let mut writer = store.writer.lock();
            writer.db.execute_batch("BEGIN").unwrap();
            batch.iter().for_each(|id| writer.ids.add(&store.ids, id, Number::MAX));
            writer.ids.write(&writer.db, &store.ids).unwrap();
            writer.ids.forget_uncommitted();
            writer.db.execute_batch("ROLLBACK").unwrap();
            lost.extend(batch);
        } else {
            add(&store, &batch).commit().unwrap();
            kept.extend(batch);
        }
        if random.u8(..20) == 0 {
            drop(store);
            store = SqliteStore::open(folder.path()).unwrap();
        }
    }
    assert_eq!(count_found(&mut *store.snapshot().unwrap(), &kept), kept.len());
    assert_eq!(count_found(&mut *store.begin().unwrap(), &kept), kept.len());
    assert_eq!(count_found(&mut *store.begin().unwrap(), &lost), 0);

    let writer = store.writer.lock();
    let segments = || writer.ids.segments.iter().flatten();
    assert!(segments().any(|segment| segment.level == LEVEL_MAX));
    assert!(segments().any(|segment| segment.filter_bytes() == 0));
    assert!(segments().map(Segment::filter_bytes).sum::<usize>() <= FILTER_BYTES_MAX);
    let journalled: u32 = writer
        .db
        .query_one("SELECT sum(length(pairs)) / 16 FROM id_journal", [], |row| row.get(0))
        .unwrap();
    assert!((journalled as usize) < 4 * PARTS * TURN_IDS, "{journalled} pairs are in the journal");
}

#[test]
fn a_reader_finds_ids_that_move_to_disk_after_its_snapshot() {
    let folder = tempfile::tempdir().unwrap();
    let store = SqliteStore::open(folder.path()).unwrap();
    let early = ids("early", 0..5);
    add(&store, &early).commit().unwrap();
    let mut snapshot = store.snapshot().unwrap();
    for round in 0..50 {
        add(&store, &ids("late", round * 10..round * 10 + 10)).commit().unwrap();
    }
    assert_eq!(count_found(&mut *snapshot, &early), 5);
    assert_eq!(count_found(&mut *snapshot, &ids("late", 0..500)), 0);
}
