//! Random calls on inboxes, clock moves and restarts, against a plain model.

use proptest::prelude::*;
use proptest::sample::{Index, select, subsequence};
use proptest::test_runner::RngSeed;
use proptest::{collection, option};
use serde_json::json;
use tidings_core::inbox::{ItemQuery, Mark, Marking};
use tidings_core::time::Span;
use tidings_engine::InboxItem;

use crate::fixture::{Fixture, START, parse};
use crate::inbox_model::{Model, Notice, RECIPIENTS, Shown};

const ADDRESSES: &[&str] = &[
    "inbox:ana",
    "inbox:acme:bo",
    "inbox:acme:driver:42",
    "broadcast",
    "broadcast:acme",
    "broadcast:acme:driver",
    "broadcast:an",
    "topic:ops",
    "topic:acme",
];
const TOPICS: &[&str] = &["ops", "acme"];
const CATEGORIES: &[&str] = &["money", "news"];
/// Delays, limits and clock moves share these, so that deadlines are often hit exactly.
const SPANS: &[Span] = &[Span(1_000), Span(2_000), Span(5_000), Span(60_000)];

#[derive(Debug, Clone)]
enum Step {
    Send(Notice),
    Call(&'static str, Call),
    Recall(Index),
    Advance(Span),
    Restart,
}

/// Listing is a call like the others, because it collects: a check after each step would leave no
/// inbox behind.
#[derive(Debug, Clone)]
enum Call {
    List(ItemQuery),
    Mark(Vec<Index>, Marking),
    MarkAll { until: Option<Index>, marking: Marking },
    Poll,
    Delete(Index),
    Subscribe(&'static str, bool),
    Join(Span),
    Erase,
}

fn flag() -> impl Strategy<Value = Option<bool>> {
    option::weighted(0.4, any::<bool>())
}

fn any_notice() -> impl Strategy<Value = Notice> {
    let span = || option::weighted(0.3, select(SPANS));
    let to = prop_oneof![subsequence(ADDRESSES, 1), subsequence(ADDRESSES, 2..5)].prop_shuffle();
    (to, option::of(select(CATEGORIES)), span(), span(), span()).prop_map(
        |(to, category, delay, ttl, remove_after)| Notice {
            to,
            category,
            delay,
            ttl,
            remove_after,
        },
    )
}

fn any_marking() -> impl Strategy<Value = Marking> {
    (flag(), flag(), flag()).prop_filter_map("not a valid mark", |(read, seen, archived)| {
        Mark { all: Some(true), read, seen, archived, ..Mark::default() }.marking().ok()
    })
}

fn any_call() -> impl Strategy<Value = Call> {
    let query = (1..9, flag(), flag(), flag(), option::weighted(0.3, select(CATEGORIES)));
    prop_oneof![
        6 => query.prop_map(|(limit, unread, unseen, archived, category)| Call::List(parse(json!({
            "limit": limit, "unread": unread, "unseen": unseen, "archived": archived, "category": category,
        })))),
        4 => (collection::vec(any::<Index>(), 1..5), any_marking())
            .prop_map(|(picks, marking)| Call::Mark(picks, marking)),
        2 => (any::<Option<Index>>(), any_marking())
            .prop_map(|(until, marking)| Call::MarkAll { until, marking }),
        2 => Just(Call::Poll),
        3 => any::<Index>().prop_map(Call::Delete),
        4 => (select(TOPICS), prop::bool::weighted(0.7))
            .prop_map(|(topic, is_on)| Call::Subscribe(topic, is_on)),
        2 => select(&[-2_000, 0, 1, 1_000][..]).prop_map(|millis| Call::Join(Span(millis))),
        1 => Just(Call::Erase),
    ]
}

fn any_step() -> impl Strategy<Value = Step> {
    prop_oneof![
        20 => any_notice().prop_map(Step::Send),
        24 => (select(&RECIPIENTS[..]), any_call()).prop_map(|(who, call)| Step::Call(who, call)),
        3 => any::<Index>().prop_map(Step::Recall),
        8 => select(SPANS).prop_map(Step::Advance),
        1 => select(vec![Span::days(15), Span::days(30)]).prop_map(Step::Advance),
        1 => Just(Step::Restart),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 32,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 300,
        ..ProptestConfig::default()
    })]

    #[test]
    fn lists_counts_and_reach_agree_with_a_model(steps in collection::vec(any_step(), 0..200)) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        runtime.block_on(run(steps));
    }
}

async fn run(steps: Vec<Step>) {
    // The model forgets no message.
    let mut tidings = Fixture::with_options(|options| options.retention = Span::days(36_500));
    let mut model = Model::new(START);
    for step in steps {
        match step {
            Step::Send(notice) => {
                let Notice { to, category, delay, ttl, remove_after } = &notice;
                let fields = json!({"to": to, "category": category, "delay": delay, "ttl": ttl, "remove_after": remove_after});
                tidings.send(&model.sent_count().to_string(), fields).await;
                model.send(notice);
            }
            Step::Call(recipient, call) => make_call(&tidings, &mut model, recipient, call).await,
            Step::Recall(_) if model.sent_count() == 0 => {}
            Step::Recall(pick) => {
                let id = recent(&model, pick);
                let log = tidings.engine.recall(&id.to_string()).await.unwrap();
                model.recall(id);
                assert_eq!(
                    log.reach.map(|reach| (reach.collected, reach.read)),
                    Some(model.reach(id)),
                    "message {id}"
                );
            }
            Step::Advance(span) => {
                tidings.advance(span).await;
                model.advance(span);
            }
            Step::Restart => {
                tidings = tidings.restart().await;
                compare_reach(&tidings, &model).await;
            }
        }
    }
    for recipient in RECIPIENTS {
        for archived in [false, true] {
            compare_list(&tidings, &mut model, recipient, parse(json!({"archived": archived})))
                .await;
        }
    }
    compare_reach(&tidings, &model).await;
}

/// One of the last few messages, which are the likeliest to be pending or uncollected.
fn recent(model: &Model, pick: Index) -> usize {
    model.sent_count().saturating_sub(1 + pick.index(8))
}

async fn make_call(tidings: &Fixture, model: &mut Model, recipient: &'static str, call: Call) {
    let engine = &tidings.engine;
    let mark = |Marking { read, seen, archived }| Mark { read, seen, archived, ..Mark::default() };
    match call {
        Call::List(query) => compare_list(tidings, model, recipient, query).await,
        Call::Mark(picks, marking) => {
            let ids = Vec::from_iter(picks.into_iter().map(|pick| recent(model, pick)));
            model.mark(recipient, &ids, marking);
            let mark =
                Mark { ids: Some(ids.iter().map(usize::to_string).collect()), ..mark(marking) };
            assert_eq!(engine.mark(recipient, mark).await.unwrap(), model.counts(recipient));
        }
        Call::MarkAll { until, marking } => {
            let mut ids = model.ids(recipient);
            let last = until.filter(|_| !ids.is_empty()).map(|pick| pick.index(ids.len()));
            let until = last.map(|last| ids[last].to_string());
            ids.truncate(last.map_or(usize::MAX, |last| last + 1));
            model.mark(recipient, &ids, marking);
            let mark = Mark { all: Some(true), until, ..mark(marking) };
            assert_eq!(engine.mark(recipient, mark).await.unwrap(), model.counts(recipient));
        }
        Call::Poll => {
            let (items, counts) = engine.poll(recipient).await.unwrap();
            assert_eq!(Vec::from_iter(items.iter().map(shown)), model.poll(recipient));
            assert_eq!(counts, model.counts(recipient));
        }
        Call::Delete(pick) => {
            let id = recent(model, pick);
            let counts = engine.delete_item(recipient, &id.to_string()).await.ok();
            assert_eq!(counts, model.delete(recipient, id).then(|| model.counts(recipient)));
        }
        Call::Subscribe(topic, is_on) => {
            engine.set_subscribed(recipient, topic, is_on).await.unwrap();
            model.set_subscribed(recipient, topic, is_on);
        }
        Call::Join(offset) => {
            let patch = json!({"joined_at": model.join(recipient, model.now + offset)});
            engine.patch_profile(recipient, parse(patch)).await.unwrap();
        }
        Call::Erase => {
            assert!(engine.erase(recipient).await.unwrap().is_done);
            model.erase(recipient);
        }
    }
}

async fn compare_list(
    tidings: &Fixture,
    model: &mut Model,
    recipient: &'static str,
    query: ItemQuery,
) {
    let expected = model.list(recipient, &query);
    let listed = tidings.all_items(recipient, query).await;
    assert_eq!(Vec::from_iter(listed.iter().map(shown)), expected, "{recipient}");
    assert_eq!(tidings.engine.counts(recipient).await.unwrap(), model.counts(recipient));
}

async fn compare_reach(tidings: &Fixture, model: &Model) {
    for id in 0..model.sent_count() {
        let reach = tidings.reach(&id.to_string()).await;
        assert_eq!((reach.collected, reach.read), model.reach(id), "message {id}");
    }
}

fn shown(InboxItem { item, message, .. }: &InboxItem) -> Shown {
    Shown {
        id: message.head.id.parse().unwrap(),
        read: item.shelf.is_read(),
        seen: item.shelf.is_seen(),
        archived: item.shelf.archived,
    }
}
