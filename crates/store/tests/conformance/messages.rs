//! Messages, by number and by id.

use tidings_core::limits::{MESSAGE_BYTES_MAX, NAME_BYTES_MAX, REQUEST_BYTES_MAX};
use tidings_core::message::{Attachment, Binary, Message};
use tidings_core::number::Number;
use tidings_core::stored::StoredMessage;
use tidings_store::{Changes, Snapshot, Transaction};

use crate::Backend;
use crate::samples::{NOW, Sample, add, commit, named, remove};

fn numbers_of(view: &mut dyn Snapshot, ids: &[&str]) -> Vec<Option<Number>> {
    view.heads_by_id(ids).unwrap().into_iter().map(|head| Some(head?.number)).collect()
}

fn assert_found_by_id(view: &mut dyn Snapshot, samples: &[Sample]) {
    let ids: Vec<&str> = samples.iter().map(|one| &*one.message.head.id).collect();
    let numbers: Vec<_> = samples.iter().map(|one| Some(one.number())).collect();
    assert!(numbers_of(view, &ids) == numbers);
}

pub fn reads_answer_in_the_order_asked_with_none_for_the_missing(backend: &impl Backend) {
    let store = backend.open();
    let (a, gap, b) = commit(&*store, |transaction| {
        let a = add(transaction, [named("a")]).remove(0);
        (a, transaction.numbers(1, NOW), add(transaction, [named("b")]).remove(0))
    });
    let ids = ["z", "b", "ab", "a", "", "b"];
    let numbers = [Number::MAX, b.number(), gap, a.number(), Number(0), b.number()];
    let found = [None, Some(&b), None, Some(&a), None, Some(&b)];
    let heads = found.map(|one| Some(one?.message.head.clone()));

    let mut view = store.snapshot().unwrap();
    assert_eq!(view.heads_by_id(&ids).unwrap(), heads);
    assert_eq!(view.heads(&numbers).unwrap(), heads);
    assert_eq!(view.messages(&numbers).unwrap(), found.map(|one| Some(one?.message.clone())));
    assert_eq!(view.deliveries(&numbers).unwrap(), found.map(|one| Some(one?.delivery.clone())));

    assert!(view.heads_by_id(&[]).unwrap().is_empty() && view.heads(&[]).unwrap().is_empty());
    assert!(view.messages(&[]).unwrap().is_empty() && view.deliveries(&[]).unwrap().is_empty());
    assert!(view.scan(&[]).unwrap().is_empty());
}

pub fn ids_match_byte_for_byte(backend: &impl Backend) {
    let longest = "x".repeat(NAME_BYTES_MAX);
    let ids = ["id", "ID", "i d", "\u{e9}", "e\u{301}", "1", "01", "$a.b", "'%", &longest];
    let store = backend.open();
    let samples = commit(&*store, |transaction| add(transaction, ids.map(named)));
    let mut view = store.snapshot().unwrap();
    assert_found_by_id(&mut *view, &samples);
    assert_eq!(numbers_of(&mut *view, &["Id", "id ", "e", "%", &longest[1..]]), [None; 5]);
}

pub fn every_id_of_many_commits_is_found(backend: &impl Backend) {
    let mut samples = Vec::new();
    for opening in 0..2 {
        let store = backend.open();
        for batch in 0..4 {
            let mut earlier = store.snapshot().unwrap();
            let messages = (0..1_100).map(|index| named(&format!("{opening}/{batch}/{index}")));
            let added = commit(&*store, |transaction| add(transaction, messages));
            assert_found_by_id(&mut *earlier, &samples);
            samples.extend(added);
        }
        assert_found_by_id(&mut *store.begin().unwrap(), &samples);
    }
}

pub fn an_id_of_a_dropped_transaction_is_free(backend: &impl Backend) {
    let store = backend.open();
    add(&mut *store.begin().unwrap(), [named("a")]);
    let kept = commit(&*store, |transaction| add(transaction, [named("b"), named("a")]));
    assert_found_by_id(&mut *store.snapshot().unwrap(), &kept);
    drop(store);
    assert_found_by_id(&mut *backend.open().snapshot().unwrap(), &kept);
}

pub fn large_bodies_come_back_whole(backend: &impl Backend) {
    let mut random = fastrand::Rng::with_seed(1);
    let messages = [0, MESSAGE_BYTES_MAX - 100, 1, 8_000, 70_000, 2].map(|bytes| Message {
        text: Some((0..bytes).map(|_| random.alphanumeric()).collect()),
        ..named(&bytes.to_string())
    });
    let samples = commit(&*backend.open(), |transaction| add(transaction, messages));
    let numbers: Vec<Number> = samples.iter().map(Sample::number).collect();
    let found = backend.open().snapshot().unwrap().messages(&numbers).unwrap();
    assert!(found.into_iter().eq(samples.into_iter().map(|one| Some(one.message))));
}

pub fn a_scrubbed_message_replaces_its_original_and_nothing_else(backend: &impl Backend) {
    let store = backend.open();
    let messages = [("a", 10), ("b", 10), ("c", 70_000), ("d", 10)]
        .map(|(id, bytes)| Message { text: Some("x".repeat(bytes)), ..named(id) });
    let mut samples = commit(&*store, |transaction| add(transaction, messages));
    let scrubbed = |one: &Sample| {
        StoredMessage::scrubbed(one.message.head.clone(), vec![one.delivery.to.clone()])
    };
    let scrub = |transaction: &mut dyn Transaction, replaced_messages: Vec<&StoredMessage>| {
        transaction.write(&Changes { replaced_messages, ..Changes::default() }).unwrap();
    };
    let assert_stored = |view: &mut dyn Snapshot, samples: &[Sample]| {
        let numbers: Vec<Number> = samples.iter().map(Sample::number).collect();
        let found = view.messages(&numbers).unwrap();
        assert!(found.into_iter().eq(samples.iter().map(|one| Some(one.message.clone()))));
        assert_found_by_id(view, samples);
    };

    scrub(&mut *store.begin().unwrap(), vec![&scrubbed(&samples[0])]);
    assert_stored(&mut *store.snapshot().unwrap(), &samples);
    commit(&*store, |transaction| {
        // The last of them is added in the transaction that scrubs it.
        samples.extend(add(transaction, [named("e")]));
        let chosen = [2, 4, 1];
        chosen.into_iter().for_each(|index| samples[index].message = scrubbed(&samples[index]));
        scrub(transaction, chosen.map(|index| &samples[index].message).into());
        assert_stored(transaction, &samples);
    });
    drop(store);
    assert_stored(&mut *backend.open().snapshot().unwrap(), &samples);
}

pub fn largest() -> Message {
    let content = Binary((0..REQUEST_BYTES_MAX / 4 * 3).map(|index| index as u8).collect());
    let attachments = vec![Attachment { name: "a".into(), content_type: None, content }];
    let text = Some("x".repeat(MESSAGE_BYTES_MAX - 1_000));
    Message { text, attachments: Some(attachments), ..named("largest") }
}

pub fn the_largest_body_comes_back_whole_until_it_is_scrubbed(backend: &impl Backend) {
    let store = backend.open();
    let samples = commit(&*store, |transaction| {
        let largest = Sample::new(transaction, largest()).message;
        // Wherever a back end cuts these, it meets the middle of a character in one of them.
        let wide = ["", "x"].map(|shift| {
            let head = Sample::new(transaction, named(&format!("wide{shift}"))).message.head;
            let body = format!("{shift}{}", "\u{1f514}".repeat(REQUEST_BYTES_MAX / 7));
            StoredMessage::from_unchecked(head, 1, body.into())
        });
        assert!(largest.size_bytes() > REQUEST_BYTES_MAX);
        let samples: Vec<_> = [largest].into_iter().chain(wide).collect();
        let new_messages = samples.iter().collect();
        transaction.write(&Changes { new_messages, ..Changes::default() }).unwrap();
        samples
    });
    let assert_stored = |samples: &[StoredMessage]| {
        let numbers: Vec<Number> = samples.iter().map(|one| one.head.number).collect();
        assert!(store.snapshot().unwrap().messages(&numbers).unwrap().iter().flatten().eq(samples));
    };
    assert_stored(&samples);

    let scrub = |one: StoredMessage| StoredMessage::scrubbed(one.head, Vec::new());
    let scrubbed: Vec<_> = samples.into_iter().map(scrub).collect();
    let changes = Changes { replaced_messages: scrubbed.iter().collect(), ..Changes::default() };
    commit(&*store, |transaction| transaction.write(&changes).unwrap());
    assert_stored(&scrubbed);
}

pub fn a_removed_message_frees_its_id_and_leaves_its_neighbours(backend: &impl Backend) {
    let store = backend.open();
    let messages = (0..400).map(|index| Message {
        text: Some("x".repeat(if index % 97 == 0 { 70_000 } else { 100 })),
        ..named(&index.to_string())
    });
    let samples = commit(&*store, |transaction| add(transaction, messages));
    // Both ends, single ones, and a stretch that is longer than any block.
    let is_chosen = |index: usize| index.is_multiple_of(3) || (100..300).contains(&index);
    let (gone, mut kept): (Vec<_>, Vec<_>) =
        samples.into_iter().partition(|one| is_chosen(one.message.head.id.parse().unwrap()));
    let assert_stored = |view: &mut dyn Snapshot, kept: &[Sample]| {
        let numbers: Vec<Number> = gone.iter().chain(kept).map(Sample::number).collect();
        let (messages, deliveries) = (view.messages(&numbers), view.deliveries(&numbers));
        assert!(messages.unwrap().iter().flatten().eq(kept.iter().map(|one| &one.message)));
        assert!(deliveries.unwrap().iter().flatten().eq(kept.iter().map(|one| &one.delivery)));
        let heads = view.heads_from(Number(0), usize::MAX).unwrap();
        assert!(heads.iter().eq(kept.iter().map(|one| &one.message.head)));
        assert_found_by_id(view, kept);
        assert_eq!(numbers_of(view, &["3", "194", "399"]), [None; 3]);
    };

    remove(&mut *store.begin().unwrap(), &kept);
    let mut earlier = store.snapshot().unwrap();
    assert_found_by_id(&mut *earlier, &kept);
    commit(&*store, |transaction| {
        remove(transaction, &gone);
        assert_stored(transaction, &kept);
        kept.extend(add(transaction, [named("0")]));
        assert_stored(transaction, &kept);
    });
    assert_found_by_id(&mut *earlier, &gone);
    kept.extend(commit(&*store, |transaction| add(transaction, [named("6")])));
    drop(earlier);
    drop(store);
    assert_stored(&mut *backend.open().snapshot().unwrap(), &kept);
}

pub fn heads_are_paged_in_order_of_number(backend: &impl Backend) {
    let store = backend.open();
    assert_eq!(store.snapshot().unwrap().heads_from(Number(0), 9).unwrap(), []);
    let mut heads = Vec::new();
    for batch in 0..3 {
        let messages = (0..150).rev().map(|index| named(&format!("{index}/{batch}")));
        let added = commit(&*store, |transaction| {
            // Leaves a gap before each batch.
            transaction.numbers(5, NOW);
            add(transaction, messages)
        });
        heads.extend(added.into_iter().map(|one| one.message.head));
    }
    let mut view = store.snapshot().unwrap();
    let at = |index: usize| heads[index].number;
    for first in [Number(0), at(0), at(77), at(149).plus(1), at(449), at(449).plus(1), Number::MAX]
    {
        for limit in [0, 1, 200, usize::MAX] {
            let expected = heads.iter().filter(|head| head.number >= first).take(limit);
            assert!(view.heads_from(first, limit).unwrap().iter().eq(expected), "{first} {limit}");
        }
    }
}

pub fn a_long_body_can_be_replaced_by_a_longer_or_a_shorter_one(backend: &impl Backend) {
    let store = backend.open();
    let mut samples = commit(&*store, |transaction| add(transaction, [named("a")]));
    let head = samples.remove(0).message.head;
    for (letter, bytes) in [
        ("a", REQUEST_BYTES_MAX),
        ("b", REQUEST_BYTES_MAX * 5 / 4),
        ("c", REQUEST_BYTES_MAX),
        ("d", 9),
    ] {
        let message = StoredMessage::from_unchecked(head.clone(), 1, letter.repeat(bytes).into());
        let changes = Changes { replaced_messages: vec![&message], ..Changes::default() };
        commit(&*store, |transaction| transaction.write(&changes).unwrap());
        let found = store.snapshot().unwrap().messages(&[head.number]).unwrap();
        assert!(found == [Some(message)], "{letter}");
    }
}
