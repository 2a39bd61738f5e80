//! Records, their scans and their alarms.

use std::collections::BTreeMap;

use fastrand::Rng;
use tidings_core::Name;
use tidings_core::record::{Key, Record, RecordScan, Space};
use tidings_core::time::Time;
use tidings_store::{Changes, RecordChange, Snapshot, Transaction};

use crate::Backend;
use crate::samples::{any_order_and_limit, commit, lane, pick, put, scanned};

type Model = BTreeMap<Key, Record>;

pub fn records_answer_in_the_order_asked_with_none_for_the_missing(backend: &impl Backend) {
    let store = backend.open();
    // The same letters, split differently between owner and slot.
    let [a, b, missing] = [("x", "yz"), ("xy", "z"), ("xyz", "")].map(|(x, y)| Key::lane(x, y));
    commit(&*store, |transaction| {
        put(transaction, &a, Some(&lane(Some(1))));
        put(transaction, &b, Some(&lane(Some(2))));
    });
    let mut view = store.snapshot().unwrap();
    let found = view.records(&[b.clone(), missing, a, b]).unwrap();
    assert_eq!(found, [Some(lane(Some(2))), None, Some(lane(Some(1))), Some(lane(Some(2)))]);
    assert!(view.records(&[]).unwrap().is_empty() && view.scan_records(&[]).unwrap().is_empty());
}

pub fn alarms_come_earliest_first_and_follow_their_records(backend: &impl Backend) {
    let store = backend.open();
    let set = |name, record: Option<Record>| {
        commit(&*store, |transaction| put(transaction, &Key::lane("q", name), record.as_ref()));
    };
    let due = |until, limit| -> Vec<Name> {
        let keys = store.snapshot().unwrap().alarms(Time(until), limit).unwrap();
        keys.into_iter().map(|key| key.owner).collect()
    };
    for (name, alarm) in [("a", Some(30)), ("b", Some(10)), ("c", Some(20)), ("d", None)] {
        set(name, Some(lane(alarm)));
    }
    assert_eq!(due(30, 9), ["b", "c", "a"]);
    assert_eq!(due(29, 9), ["b", "c"]);
    assert_eq!(due(30, 1), ["b"]);

    set("a", Some(lane(Some(5))));
    set("b", Some(lane(None)));
    set("c", None);
    set("d", Some(lane(Some(40))));
    assert_eq!(due(i64::MAX, 9), ["a", "d"]);
}

pub fn records_agree_with_a_model(backend: &impl Backend) {
    let (random, mut model) = (&mut Rng::with_seed(2), Model::new());
    for _ in 0..3 {
        let store = backend.open();
        for round in 0..8 {
            let (mut transaction, mut next) = (store.begin().unwrap(), model.clone());
            change(&mut *transaction, &mut next, random);
            compare(&mut *transaction, &next, random);
            if round % 4 != 3 {
                transaction.commit().unwrap();
                model = next;
            }
            compare(&mut *store.snapshot().unwrap(), &model, random);
        }
    }
}

pub fn pages_of_records_hold_each_once(backend: &impl Backend) {
    let (store, random, mut model) = (backend.open(), &mut Rng::with_seed(4), Model::new());
    assert_eq!(store.snapshot().unwrap().records_after(None, 9).unwrap(), []);
    for _ in 0..4 {
        commit(&*store, |transaction| change(transaction, &mut model, random));
    }
    let mut view = store.snapshot().unwrap();
    assert_eq!(view.records_after(None, 0).unwrap(), []);
    let all = view.records_after(None, usize::MAX).unwrap();
    assert_eq!((all.len(), Model::from_iter(all.clone())), (model.len(), model));
    for limit in [1, 7, 128] {
        let mut after = None;
        for page in all.chunks(limit) {
            assert_eq!(view.records_after(after, limit).unwrap(), page);
            after = page.last().map(|(key, _)| key);
        }
        assert_eq!(view.records_after(after, limit).unwrap(), []);
    }
}

fn any_slot(random: &mut Rng) -> Name {
    // The last two sort the other way round in UTF-16.
    let letters = ['0', 'B', 'a', 'é', '\u{ff5e}', '\u{1f514}'];
    (0..random.usize(..4)).map(|_| pick(random, &letters)).collect()
}

fn any_key(random: &mut Rng) -> Key {
    let space = pick(random, &[Space::Jobs, Space::Lanes]);
    Key { space, owner: pick(random, &["", "a", "aa"]).into(), slot: any_slot(random) }
}

fn change(transaction: &mut dyn Transaction, model: &mut Model, random: &mut Rng) {
    let edits: BTreeMap<Key, Option<Record>> = (0..100)
        .map(|_| {
            let record = lane(random.bool().then(|| random.i64(0..200)));
            (any_key(random), (random.u8(..4) > 0).then_some(record))
        })
        .collect();
    let records = edits.iter().map(|(key, record)| RecordChange {
        key,
        record: record.as_ref(),
        alarm_before: model.get(key).and_then(Record::alarm),
    });
    transaction.write(&Changes { records: records.collect(), ..Changes::default() }).unwrap();
    for (key, record) in edits {
        match record {
            Some(record) => model.insert(key, record),
            None => model.remove(&key),
        };
    }
}

fn compare(view: &mut dyn Snapshot, model: &Model, random: &mut Rng) {
    let keys: Vec<Key> = (0..50).map(|_| any_key(random)).collect();
    let records: Vec<_> = keys.iter().map(|key| model.get(key).cloned()).collect();
    assert_eq!(view.records(&keys).unwrap(), records);

    let scans = keys.into_iter().map(|first| {
        let (order, limit) = any_order_and_limit(random);
        let last = Key { slot: any_slot(random), ..first.clone() };
        RecordScan::between(first, last, order, limit)
    });
    let scans: Vec<RecordScan> = scans.collect();
    let found = view.scan_records(&scans).unwrap();
    assert_eq!(found.len(), scans.len());
    for (scan, found) in scans.iter().zip(found) {
        let matches = model.iter().filter(|(key, _)| {
            (key.space, &key.owner) == (scan.space, &scan.owner) && scan.slots.contains(&key.slot)
        });
        let matches = matches.map(|(key, record)| (key.clone(), record.clone()));
        assert_eq!(found, scanned(matches, scan.order, scan.limit), "{scan:?}");
    }

    // Alarms of the same instant may come in any order.
    let until = Time(random.i64(0..220));
    let mut due = view.alarms(until, usize::MAX).unwrap();
    assert!(due.is_sorted_by_key(|key| model[key].alarm()));
    due.sort();
    let is_due = |key: &&Key| model[*key].alarm().is_some_and(|alarm| alarm <= until);
    assert_eq!(due, model.keys().filter(is_due).cloned().collect::<Vec<_>>());
}
