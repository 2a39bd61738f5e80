//! Who sees a write, and when.

use tidings_core::index::{List, Scan};
use tidings_core::number::Number;
use tidings_core::record::{Key, RecordScan, Space};
use tidings_store::{Snapshot, Transaction};

use crate::Backend;
use crate::samples::{NOW, add, commit, lane, named, put};

const EVERYWHERE: [bool; 8] = [true; 8];
const NOWHERE: [bool; 8] = [false; 8];

/// Writes something for each kind of read to find.
fn write(transaction: &mut dyn Transaction, name: &str) -> Number {
    put(transaction, &Key::lane("queue:q", name), Some(&lane(Some(5))));
    add(transaction, [named(name)])[0].number()
}

/// For each kind of read, whether it finds what [`write`] wrote.
fn traces(view: &mut dyn Snapshot, name: &str, number: Number) -> [bool; 8] {
    let key = Key::lane("queue:q", name);
    let timers = view.scan(&[Scan::first(List::Timers, 10)]).unwrap().concat();
    [
        view.heads_by_id(&[name]).unwrap()[0].is_some(),
        view.heads(&[number]).unwrap()[0].is_some(),
        view.messages(&[number]).unwrap()[0].is_some(),
        view.deliveries(&[number]).unwrap()[0].is_some(),
        timers.iter().any(|entry| entry.number == number),
        view.alarms(NOW, 10).unwrap().contains(&key),
        view.records(&[key]).unwrap()[0].is_some(),
        !view.scan_records(&[RecordScan::first(Space::Lanes, name, 10)]).unwrap()[0].is_empty(),
    ]
}

pub fn a_transaction_sees_its_own_writes(backend: &impl Backend) {
    let store = backend.open();
    let mut transaction = store.begin().unwrap();
    let number = write(&mut *transaction, "a");
    assert_eq!(traces(&mut *transaction, "a", number), EVERYWHERE);
    assert_eq!(traces(&mut *store.snapshot().unwrap(), "a", number), NOWHERE);
}

pub fn a_dropped_transaction_leaves_nothing(backend: &impl Backend) {
    let store = backend.open();
    let number = write(&mut *store.begin().unwrap(), "a");
    assert_eq!(commit(&*store, |next| traces(next, "a", number)), NOWHERE);
    assert_eq!(traces(&mut *store.snapshot().unwrap(), "a", number), NOWHERE);
    drop(store);
    assert_eq!(traces(&mut *backend.open().snapshot().unwrap(), "a", number), NOWHERE);
}

pub fn a_commit_is_there_after_reopening(backend: &impl Backend) {
    let number = commit(&*backend.open(), |transaction| write(transaction, "a"));
    let store = backend.open();
    assert_eq!(traces(&mut *store.snapshot().unwrap(), "a", number), EVERYWHERE);
    assert_eq!(traces(&mut *store.begin().unwrap(), "a", number), EVERYWHERE);
}

pub fn a_snapshot_does_not_change(backend: &impl Backend) {
    let store = backend.open();
    let earlier = commit(&*store, |transaction| write(transaction, "earlier"));
    let mut snapshot = store.snapshot().unwrap();
    snapshot.records(&[Key::feed()]).unwrap();
    let later = commit(&*store, |transaction| {
        put(transaction, &Key::lane("queue:q", "earlier"), None);
        write(transaction, "later")
    });
    assert_eq!(traces(&mut *snapshot, "earlier", earlier), EVERYWHERE);
    assert_eq!(traces(&mut *snapshot, "later", later), NOWHERE);
    assert_eq!(traces(&mut *store.snapshot().unwrap(), "later", later), EVERYWHERE);
}
