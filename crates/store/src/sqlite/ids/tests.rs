//! The index is tiny under test, so that a few thousand ids pass through every level of merging.

use std::collections::{HashSet, VecDeque};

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

#[test]
fn as_messages_come_and_go_ids_agree_with_a_model_and_the_index_levels_off() {
    const WINDOW: usize = 300;
    let folder = tempfile::tempdir().unwrap();
    let mut random = fastrand::Rng::with_seed(2);
    let mut store = SqliteStore::open(folder.path()).unwrap();
    // Some ids are used again after their removal, and a few messages stay for good.
    let all = ids("id", 0..4_000);
    let (mut stored, mut queue) = (HashSet::new(), VecDeque::new());
    let mut sizes = Vec::new();
    for round in 0..2_000 {
        let fresh = (0..10).map(|_| all[random.usize(..all.len())].clone());
        let batch: Vec<String> = fresh.filter(|id| stored.insert(id.clone())).collect();
        let mut transaction = add(&store, &batch);
        queue.extend(batch.into_iter().skip(usize::from(round % 50 == 0)));
        let old: Vec<String> = queue.drain(..queue.len().saturating_sub(WINDOW)).collect();
        let heads = transaction.heads_by_id(&Vec::from_iter(old.iter().map(String::as_str)));
        let heads = heads.unwrap();
        let removed_messages = heads.iter().map(|head| head.as_ref().unwrap()).collect();
        transaction.write(&Changes { removed_messages, ..Changes::default() }).unwrap();
        transaction.commit().unwrap();
        old.iter().for_each(|id| assert!(stored.remove(id)));
        if random.u8(..50) == 0 {
            drop(store);
            store = SqliteStore::open(folder.path()).unwrap();
        }
        if round % 100 == 99 {
            let kept = Vec::from_iter(stored.iter().cloned());
            assert_eq!(count_found(&mut *store.snapshot().unwrap(), &kept), kept.len());
            assert_eq!(count_found(&mut *store.begin().unwrap(), &all), kept.len());
            let (writer, all) = (store.writer.lock(), Vec::from_iter(all.iter().map(|id| &**id)));
            sizes.push(writer.ids.candidates(&writer.db, &store.ids, &all).unwrap().len());
        }
    }
    assert!(sizes.iter().all(|pairs| *pairs < 8 * WINDOW), "{sizes:?}");
}
