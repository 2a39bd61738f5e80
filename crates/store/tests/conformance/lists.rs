//! Deliveries, and the sorted lists that they are in.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use fastrand::Rng;
use tidings_core::delivery::{Attempt, Delivery, Hold, Lease, Outcome, State};
use tidings_core::index::{Entry, List, Scan};
use tidings_core::message::Message;
use tidings_core::number::Number;
use tidings_core::time::{Span, Time, Timestamp};
use tidings_store::{Changes, DeliveryChange, Snapshot, Transaction};

use crate::Backend;
use crate::samples::{NOW, Sample, any_order_and_limit, pick, scanned};

type Model = BTreeMap<Number, Delivery>;

/// The lists grow long, lose whole stretches to other lists or for good, run empty and grow again.
pub fn lists_agree_with_a_model(backend: &impl Backend) {
    let (random, mut model) = (&mut Rng::with_seed(3), Model::new());
    for _ in 0..3 {
        let store = backend.open();
        for round in 0..6 {
            let (mut transaction, mut next) = (store.begin().unwrap(), model.clone());
            let edited = match round {
                0 => (0..900).map(|_| any_delivery(&mut *transaction, random)).collect(),
                1 | 2 => stretch_moved(&next, random),
                3 => all_moved(&next, Some(State::Delivered), random),
                _ => all_moved(&next, None, random),
            };
            write(&mut *transaction, &mut next, edited);
            let edited = stretch_moved(&next, random).into_iter().step_by(40).collect();
            write(&mut *transaction, &mut next, edited);
            let removed = stretch_moved(&next, random).into_iter().step_by(1 + round % 2 * 6);
            remove(&mut *transaction, &mut next, removed.take(150).map(|one| one.number));
            compare(&mut *transaction, &next, &model, random);
            if round != 4 {
                transaction.commit().unwrap();
                std::mem::swap(&mut model, &mut next);
            }
            compare(&mut *store.snapshot().unwrap(), &model, &next, random);
        }
    }
}

fn any_delivery(transaction: &mut dyn Transaction, random: &mut Rng) -> Delivery {
    let timestamps = [random.i64(-50..50), random.i64(..), i64::MIN, i64::MAX];
    let message = Message {
        kind: Some(pick(random, &["a", "a", "ab"]).into()),
        order_key: pick(random, &[None, Some("k"), Some("k"), Some("kk")]).map(String::from),
        timestamp: Some(Timestamp(pick(random, &timestamps))),
        ttl: random.bool().then(|| Span(random.i64(1..1_000))),
        ..Message::to(pick(random, &["queue:q", "queue:q", "queue:q", "queue:qa", "inbox:q"]))
    };
    Delivery { state: any_state(random), ..Sample::new(transaction, message).delivery }
}

fn any_state(random: &mut Rng) -> State {
    let until = NOW + Span(random.i64(0..1_000));
    let ready = State::Waiting { hold: None, is_head: true };
    let states = [
        ready,
        ready,
        ready,
        State::Scheduled,
        State::Waiting { hold: None, is_head: false },
        State::Waiting { hold: Some(Hold::Retry(until)), is_head: true },
        State::Waiting { hold: Some(Hold::ReorderWindow(until)), is_head: true },
        State::Leased(Lease { nonce: 1, until, length: Span(1), shared: false }),
        State::Dead { blocks_lane: false },
        State::Cancelled,
    ];
    pick(random, &states)
}

/// Its history grows too, so that it no longer fits where it was.
fn moved(delivery: &Delivery, state: State) -> Delivery {
    let mut moved = Delivery { state, ..delivery.clone() };
    let error = Some("refused".into());
    moved.history.push(Attempt {
        answer: None,
        attempt: 1,
        at: Time(1),
        outcome: Outcome::Failed,
        error,
    });
    moved
}

fn all_moved(model: &Model, state: Option<State>, random: &mut Rng) -> Vec<Delivery> {
    model.values().map(|one| moved(one, state.unwrap_or_else(|| any_state(random)))).collect()
}

/// Half of the deliveries, neighbours by rank or by number, all moved to one state.
fn stretch_moved(model: &Model, random: &mut Rng) -> Vec<Delivery> {
    let mut all: Vec<&Delivery> = model.values().collect();
    if random.bool() {
        all.sort_by_key(|one| one.rank);
    }
    let (half, state) = (all.len() / 2, any_state(random));
    all[random.usize(..=half)..][..half].iter().map(|one| moved(one, state)).collect()
}

fn write(transaction: &mut dyn Transaction, model: &mut Model, edited: Vec<Delivery>) {
    let changes = edited.iter().map(|delivery| DeliveryChange {
        delivery,
        before: model.get(&delivery.number).map(Delivery::standing),
    });
    transaction.write(&Changes { deliveries: changes.collect(), ..Changes::default() }).unwrap();
    model.extend(edited.into_iter().map(|one| (one.number, one)));
}

fn remove(
    transaction: &mut dyn Transaction,
    model: &mut Model,
    numbers: impl Iterator<Item = Number>,
) {
    let removed: Vec<Delivery> = numbers.filter_map(|number| model.remove(&number)).collect();
    let removed_deliveries = removed.iter().map(|one| (one, one.standing())).collect();
    transaction.write(&Changes { removed_deliveries, ..Changes::default() }).unwrap();
}

fn entries(model: &Model) -> impl Iterator<Item = (List<'_>, Entry)> {
    model.values().flat_map(|one| one.entries(one.standing())).flatten()
}

/// `other` is a state that the view must not show. Its lists are read too, for what was left in them.
fn compare(view: &mut dyn Snapshot, model: &Model, other: &Model, random: &mut Rng) {
    let numbers: BTreeSet<Number> = model.keys().chain(other.keys()).copied().collect();
    let numbers = Vec::from_iter(numbers);
    assert!(view.deliveries(&numbers).unwrap().iter().flatten().eq(model.values()));

    let mut lists: HashMap<List, BTreeSet<Entry>> =
        entries(other).map(|(list, _)| (list, BTreeSet::new())).collect();
    for (list, entry) in entries(model) {
        lists.entry(list).or_default().insert(entry);
    }
    // In a fixed order, so that the seed decides which scans are made.
    let mut names: Vec<List> = lists.keys().copied().collect();
    names.sort_by_cached_key(|list| format!("{list:?}"));
    let mut scans = Vec::new();
    for list in names {
        scans.push(Scan::first(list, usize::MAX));
        for _ in 0..6 {
            let (order, limit) = any_order_and_limit(random);
            let range = any_bound(&lists[&list], random)..=any_bound(&lists[&list], random);
            scans.push(Scan { list, range, order, limit });
        }
    }
    let found = view.scan(&scans).unwrap();
    assert_eq!(found.len(), scans.len());
    for (scan, found) in scans.iter().zip(found) {
        let matches = lists[&scan.list].iter().copied().filter(|entry| scan.range.contains(entry));
        assert_eq!(found, scanned(matches, scan.order, scan.limit), "{scan:?}");
    }
}

/// On an entry, just beside one, or at an end. Two of them often make an empty or inverted range.
fn any_bound(list: &BTreeSet<Entry>, random: &mut Rng) -> Entry {
    let entry = list.iter().nth(random.usize(..=list.len())).copied().unwrap_or_default();
    let beside = entry.step(any_order_and_limit(random).0);
    pick(random, &[entry, entry, beside, beside, Entry::MIN, Entry::MAX])
}
