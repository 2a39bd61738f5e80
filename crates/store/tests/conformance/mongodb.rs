//! MongoDB's place in the suite, and what holds only where several write.

use std::sync::{Barrier, LazyLock};

use mongodb::Client;
use mongodb::bson::{Document, doc};
use tidings_core::number::{AT_ONCE_MAX, Number, WRITERS_MAX};
use tidings_core::record::Key;
use tidings_core::time::{Span, Time};
use tidings_store::{Changes, MongoStore, RecordChange, Store, StoreError, Transaction};

use crate::samples::{NOW, Sample, add, commit, lane, named, put, remove};
use crate::services::{Private, setting, unique};
use crate::{Backend, messages};

static SHARDS: LazyLock<Private> = LazyLock::new(|| Private::start(&["mongodb-shards"]));

pub struct Database<const IS_SHARDED: bool>(String);

impl<const IS_SHARDED: bool> Default for Database<IS_SHARDED> {
    fn default() -> Self {
        let name = "TIDINGS_TEST_MONGODB";
        let url = if IS_SHARDED { SHARDS.setting(name) } else { setting(name) };
        let (servers, options) = url.rsplit_once('/').unwrap();
        Self(format!("{servers}/{}{options}", unique("conformance")))
    }
}

impl<const IS_SHARDED: bool> Backend for Database<IS_SHARDED> {
    fn open(&self) -> Box<dyn Store> {
        Box::new(MongoStore::open(&self.0).unwrap())
    }
}

impl<const IS_SHARDED: bool> Database<IS_SHARDED> {
    /// Goes past the store, straight to MongoDB.
    fn run(&self, command: Document) -> Document {
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let client = Client::with_uri_str(&self.0).await.unwrap();
            client.default_database().unwrap().run_command(command).await.unwrap()
        })
    }

    fn first_batch(&self, command: Document) -> Vec<Document> {
        let answer = self.run(command);
        let batch = answer.get_document("cursor").unwrap().get_array("firstBatch").unwrap();
        batch.iter().map(|one| one.as_document().unwrap().clone()).collect()
    }
}

/// Each database holds dozens of the server's files open.
impl<const IS_SHARDED: bool> Drop for Database<IS_SHARDED> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.run(doc! {"dropDatabase": 1});
        }
    }
}

/// Both have read before either writes. The loser writes before the winner commits, or after.
fn race(
    stores: &[Box<dyn Store>; 2],
    winner_commits_first: bool,
    write: impl Fn(&mut dyn Transaction) -> Result<(), StoreError>,
) {
    let [mut winner, mut loser] = stores.each_ref().map(|store| store.begin().unwrap());
    for transaction in [&mut winner, &mut loser] {
        transaction.records(&[Key::feed()]).unwrap();
    }
    write(&mut *winner).unwrap();
    let lose = || write(&mut *loser).and_then(|()| loser.commit());
    let outcome = if winner_commits_first {
        winner.commit().unwrap();
        lose()
    } else {
        let outcome = lose();
        winner.commit().unwrap();
        outcome
    };
    assert!(matches!(outcome, Err(StoreError::Conflict)), "{outcome:?}");
}

pub fn of_two_writers_that_add_one_id_one_gets_a_conflict(backend: &impl Backend) {
    let stores = [backend.open(), backend.open()];
    for round in 0..10 {
        race(&stores, round % 2 == 0, |transaction| {
            let sample = Sample::new(transaction, named(&round.to_string()));
            transaction
                .write(&Changes { new_messages: vec![&sample.message], ..Changes::default() })
        });
    }
    let heads = stores[1].snapshot().unwrap().heads_from(Number(0), 99).unwrap();
    assert!(heads.iter().map(|head| head.id.parse::<i32>().unwrap()).eq(0..10), "{heads:?}");
}

pub fn rewriting_a_record_as_it_is_still_conflicts(backend: &impl Backend) {
    let (stores, key, record) = ([backend.open(), backend.open()], Key::lane("q", "a"), lane(None));
    commit(&*stores[0], |transaction| put(transaction, &key, Some(&record)));
    for winner_commits_first in [true, false] {
        race(&stores, winner_commits_first, |transaction| {
            let records =
                vec![RecordChange { key: &key, record: Some(&record), alarm_before: None }];
            transaction.write(&Changes { records, ..Changes::default() })
        });
    }
}

/// The first numbers of some whole shares, if they could be committed.
fn shares(store: &dyn Store, now: Time) -> Result<Vec<Number>, StoreError> {
    let mut transaction = store.begin()?;
    let firsts = (0..20).map(|_| transaction.numbers(AT_ONCE_MAX, now)).collect();
    transaction.commit().map(|()| firsts)
}

fn assert_apart(mut firsts: Vec<Number>) {
    firsts.sort();
    for [first, next] in firsts.array_windows() {
        assert!(first.plus(AT_ONCE_MAX) <= *next, "the share from {first} includes {next}");
    }
}

pub fn writers_never_give_out_the_same_number(backend: &impl Backend) {
    let stores = [(); 4].map(|()| backend.open());
    let times = [0, 0, 1, -1, 1].map(|hours| NOW + Span::hours(hours));
    let of_all = |now| stores.iter().flat_map(move |store| shares(&**store, now).unwrap());
    assert_apart(times.into_iter().flat_map(of_all).collect());
}

pub fn a_writer_whose_seat_was_taken_repeats_no_number<const S: bool>(backend: &Database<S>) {
    let (idle, now) = (backend.open(), Time::from(std::time::SystemTime::now()));
    let mut given = shares(&*idle, now).unwrap();
    // With every other seat reserved for longer, nobody has to wait for this one to run out.
    let until = (now + Span::days(1)).0;
    let others = (1..WRITERS_MAX).map(|seat| doc! {"_id": i32::from(seat), "until": until});
    backend.run(doc! {"insert": "seats", "documents": others.collect::<Vec<_>>()});
    let newcomer = backend.open();
    assert_eq!(newcomer.writer(), idle.writer());

    let mut conflicts = 0;
    for seconds in [0, 5, 60, 60, 60, 120, 120] {
        for store in [&newcomer, &idle] {
            match shares(&**store, now + Span::seconds(seconds)) {
                Ok(firsts) => given.extend(firsts),
                Err(StoreError::Conflict) => conflicts += 1,
                Err(error) => panic!("{error}"),
            }
        }
    }
    assert!((1..7).contains(&conflicts), "{conflicts}");
    assert_apart(given);
}

pub fn a_scrub_leaves_no_part_of_a_long_body<const S: bool>(backend: &Database<S>) {
    messages::the_largest_body_comes_back_whole_until_it_is_scrubbed(backend);
    assert_eq!(backend.first_batch(doc! {"find": "message_parts", "projection": {"_id": 1}}), []);
}

pub fn a_removal_leaves_no_document_of_a_long_message<const S: bool>(backend: &Database<S>) {
    let store = backend.open();
    let sample = commit(&*store, |transaction| add(transaction, [messages::largest()]));
    let found = |name: &str| backend.first_batch(doc! {"find": name, "projection": {"_id": 1}});
    let collections = ["ids", "messages", "message_parts", "deliveries"];
    assert!(collections.iter().all(|name| !found(name).is_empty()));
    commit(&*store, |transaction| remove(transaction, &sample));
    collections.iter().for_each(|name| assert_eq!(found(name), []));
}

pub fn another_format_is_refused_and_left_untouched<const S: bool>(backend: &Database<S>) {
    let meta = doc! {"_id": "store", "format": 999};
    backend.run(doc! {"insert": "meta", "documents": [&meta]});
    let refusal = MongoStore::open(&backend.0).err();
    assert!(matches!(refusal, Some(StoreError::Format { found: 999, .. })), "{refusal:?}");
    assert_eq!(backend.first_batch(doc! {"listCollections": 1}).len(), 1);
    assert_eq!(backend.first_batch(doc! {"find": "meta"}), [meta]);
}

pub fn nodes_that_open_a_new_database_at_once_all_succeed<const S: bool>(_: &Database<S>) {
    for _ in 0..3 {
        let (backend, start) = (Database::<S>::default(), Barrier::new(5));
        let open = || {
            start.wait();
            backend.open()
        };
        let stores = std::thread::scope(|scope| {
            [(); 5].map(|()| scope.spawn(open)).map(|node| node.join().unwrap())
        });
        assert_apart(stores.iter().flat_map(|store| shares(&**store, NOW).unwrap()).collect());
    }
}
