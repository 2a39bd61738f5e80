//! What leaves the log, when, and what never does.

use std::sync::atomic::Ordering;

use futures_util::future::{join, join4};
use serde_json::json;
use tidings_core::delivery::Status;
use tidings_core::job::{Action, SLICE};
use tidings_core::record::Space;
use tidings_core::time::Span;
use tidings_engine::{Error, InboxEvent};
use tidings_store::Store;

use crate::fixture::{Fixture, MANY, NOTHING, counts, message, numbered, parse};

pub const RETENTION: Span = Span::hours(1);

fn start() -> Fixture {
    Fixture::with_options(|options| options.retention = RETENTION)
}

async fn is_kept(tidings: &Fixture, id: &str) -> bool {
    match tidings.engine.message(id, None).await {
        Err(Error::NotFound { .. }) => false,
        found => found.map(|_| true).unwrap(),
    }
}

/// Long enough for both passes to meet every message. Returns the ids that are left, oldest first.
pub async fn left_much_later(tidings: &Fixture) -> Vec<String> {
    for _ in 0..16 {
        tidings.advance(RETENTION).await;
    }
    let log = tidings.log(json!({})).await;
    for one in tidings.engine.destinations().await.unwrap() {
        for status in Status::ALL {
            let deliveries = log.iter().map(|entry| &entry.delivery);
            let listed = deliveries.filter(|of| of.to.destination() == one.name);
            let listed = listed.filter(|of| of.status() == status).count();
            assert_eq!(one.tally.count(status), listed as u64, "{} {status:?}", one.name);
        }
    }
    let heads = tidings.store.snapshot().unwrap().heads_from(Default::default(), usize::MAX);
    let heads = heads.unwrap();
    assert_eq!(heads.iter().flat_map(|head| head.deliveries()).count(), log.len());
    heads.iter().map(|head| head.id.to_string()).collect()
}

#[tokio::test]
async fn a_message_goes_one_retention_after_its_last_delivery_ended_and_its_id_is_then_free() {
    let tidings = start();
    let fields = json!({"to": ["queue:q", "queue:other"]});
    tidings.send("a", fields.clone()).await;
    tidings.work().await;
    tidings.advance(Span::minutes(10)).await;
    tidings.sweep(Action::Cancel, json!({"destination": "queue:other"})).await;

    tidings.advance(Span(RETENTION.0 - 1)).await;
    assert!(tidings.engine.send(message("a", fields)).await.unwrap().duplicate);
    tidings.advance(Span(1)).await;
    assert!(!is_kept(&tidings, "a").await);

    tidings.send("a", json!({"text": "other content"})).await;
    let tidings = tidings.restart().await;
    assert_eq!(tidings.work().await, ["a"]);
}

#[tokio::test]
async fn a_message_that_ends_late_gets_its_whole_retention_and_holds_no_other_up() {
    let tidings = start();
    tidings.send("late", json!({"delay": "10h"})).await;
    tidings.send("prompt", json!({})).await;
    tidings.work().await;
    tidings.advance(Span::hours(10)).await;
    assert!(!is_kept(&tidings, "prompt").await);
    assert_eq!(tidings.work().await, ["late"]);
    for _ in 0..59 {
        tidings.advance(Span::minutes(1)).await;
    }
    assert!(is_kept(&tidings, "late").await);
    assert_eq!(left_much_later(&tidings).await, NOTHING);
}

#[tokio::test]
async fn calls_in_the_commit_that_removes_a_message_find_it_gone() {
    let tidings = start();
    tidings.send_to_lane("k", &["a", "b"]).await;
    let pulled = tidings.pull().await;
    tidings.ack(&pulled).await;
    tidings.advance(Span::minutes(2)).await;
    tidings.store.take_calls();

    let again = tidings.send("a", json!({"text": "other content"}));
    let later = tidings.advance(RETENTION);
    let calls = join4(later, again, tidings.ack(&pulled), tidings.engine.recall("b"));
    let (_, _, stale, recalled) = tidings.in_one_commit(calls).await;
    assert_eq!(tidings.store.take_calls().iter().filter(|call| **call == "commit").count(), 1);
    assert_eq!(stale.len(), 2);
    assert!(matches!(recalled, Err(Error::NotFound { .. })), "{recalled:?}");
    assert_eq!(left_much_later(&tidings).await, ["a"]);
    assert_eq!(tidings.work().await, ["a"]);
}

#[tokio::test]
async fn what_is_pending_or_dead_stays_until_it_is_no_longer_so() {
    let tidings = start();
    tidings.send("dead", json!({})).await;
    tidings.reject(&tidings.pull().await).await;
    tidings.send("half done", json!({"to": ["queue:q", "queue:other"]})).await;
    tidings.send("done", json!({})).await;
    tidings.work().await;
    tidings.send("expired", json!({"ttl": "1s"})).await;
    tidings.send("waiting", json!({})).await;
    tidings.send("scheduled", json!({"delay": "20d"})).await;
    assert_eq!(left_much_later(&tidings).await, ["dead", "half done", "waiting", "scheduled"]);

    let tidings = tidings.restart().await;
    tidings.sweep(Action::Replay, json!({"destination": "queue:q"})).await;
    assert_eq!(tidings.work().await, ["dead", "waiting"]);
    tidings.sweep(Action::Cancel, json!({"message_ids": ["half done"]})).await;
    assert_eq!(left_much_later(&tidings).await, ["scheduled"]);
}

#[tokio::test]
async fn an_item_stays_until_the_last_inbox_has_dropped_it_and_leaves_no_record() {
    let direct = json!(["inbox:ana", "inbox:bo"]);
    for to in [direct, json!("broadcast"), json!("topic:ops"), json!(["inbox:ana", "broadcast"])] {
        let tidings = start();
        for recipient in ["ana", "bo"] {
            tidings.engine.set_subscribed(recipient, "ops", true).await.unwrap();
        }
        tidings.send("a", json!({"to": to, "ttl": "1h"})).await;
        for recipient in ["ana", "bo"] {
            let mark = parse(json!({"ids": ["a"], "read": true}));
            assert_eq!(tidings.engine.mark(recipient, mark).await.unwrap(), counts(1, 0, 0));
        }
        for recipient in ["ana", "bo"] {
            assert_eq!(left_much_later(&tidings).await, ["a"], "{to}");
            tidings.engine.delete_item(recipient, "a").await.unwrap();
        }
        assert_eq!(left_much_later(&tidings).await, NOTHING, "{to}");
        let records = tidings.store.snapshot().unwrap().records_after(None, 1_000).unwrap();
        let is_left = |space| matches!(space, Space::Reach | Space::Feed);
        let left = records.iter().find(|(key, _)| is_left(key.space) && !key.owner.is_empty());
        assert_eq!(left, None, "{to}");
    }
}

#[tokio::test]
async fn a_post_stays_while_it_can_be_collected() {
    for to in ["broadcast", "topic:ops"] {
        let tidings = start();
        tidings.engine.set_subscribed("ana", "ops", true).await.unwrap();
        tidings.send("brief", json!({"to": to, "ttl": "1h"})).await;
        tidings.send("lasting", json!({"to": to})).await;
        assert_eq!(left_much_later(&tidings).await, ["lasting"]);
        assert_eq!(tidings.inbox().await, ["lasting"]);
        tidings.engine.delete_item("ana", "lasting").await.unwrap();
        assert_eq!(left_much_later(&tidings).await, ["lasting"]);
        tidings.advance(Span::days(30)).await;
        assert_eq!(left_much_later(&tidings).await, NOTHING);
        assert_eq!(tidings.engine.counts("bo").await.unwrap(), counts(0, 0, 0));
    }
}

#[tokio::test]
async fn a_recalled_or_outdated_item_stays_until_its_inbox_has_dropped_it() {
    let tidings = start();
    tidings.send("recalled", json!({"to": "broadcast"})).await;
    tidings.send("outdated", json!({"to": "inbox:ana", "remove_after": "1m"})).await;
    assert_eq!(tidings.inbox().await.len(), 2);
    tidings.engine.recall("recalled").await.unwrap();
    assert_eq!(left_much_later(&tidings).await, ["recalled", "outdated"]);
    assert_eq!(tidings.inbox().await, NOTHING);
    assert_eq!(left_much_later(&tidings).await, NOTHING);

    // The recall is still in the feed, and must not take the next message of that id.
    tidings.send("recalled", json!({"to": "broadcast"})).await;
    assert_eq!(tidings.engine.counts("bo").await.unwrap(), counts(1, 1, 1));
}

#[tokio::test]
async fn many_slices_go_from_behind_many_that_stay() {
    let tidings = start();
    tidings.send_all(numbered(MANY, json!({"to": "queue:other"}))).await;
    for batch in 0..9 {
        let ids = (0..SLICE).map(|index| format!("{batch}/{index}"));
        tidings.send_all(ids.map(|id| message(&id, json!({})))).await;
        tidings.work().await;
    }
    assert_eq!(left_much_later(&tidings).await.len(), MANY);
    tidings.sweep(Action::Cancel, json!({"destination": "queue:other"})).await;
    assert_eq!(left_much_later(&tidings).await, NOTHING);
}

#[tokio::test]
async fn a_replay_goes_on_when_some_that_it_has_listed_have_left_the_log() {
    let tidings = start();
    tidings.send_all(numbered(SLICE + 2, json!({}))).await;
    tidings.reject(&tidings.pull_with(json!({"max": 1_000})).await).await;
    let ids = Vec::from_iter((0..SLICE + 2).map(|index| index.to_string()));
    // Jobs are upkeep, so this one is held after its first slice.
    tidings.store.has_bad_alarm.store(true, Ordering::SeqCst);
    let replay = tidings.engine.sweep(Action::Replay, parse(json!({"message_ids": ids})));
    let job = replay.await.unwrap();
    assert!(!job.is_done);
    tidings.engine.recall(&SLICE.to_string()).await.unwrap();
    tidings.advance(Span::hours(2)).await;
    tidings.store.has_bad_alarm.store(false, Ordering::SeqCst);
    assert_eq!(tidings.finish(job).await, SLICE as u64 + 1);
    assert_eq!(left_much_later(&tidings).await.len(), SLICE + 1);
}

#[tokio::test]
async fn a_stream_that_is_behind_what_has_left_the_log_gets_a_new_snapshot() {
    let tidings = start();
    let mut stream = tidings.engine.stream("ana", None).unwrap();
    stream.next().await.unwrap();
    tidings.send("a", json!({"to": "inbox:ana"})).await;
    tidings.engine.delete_item("ana", "a").await.unwrap();
    assert_eq!(left_much_later(&tidings).await, NOTHING);
    let event = stream.next().await.unwrap();
    assert!(matches!(&event, Some(InboxEvent::Snapshot(page)) if page.items.is_empty()));
    let event = join(stream.next(), tidings.send("a", json!({"to": "inbox:ana"}))).await.0;
    assert!(matches!(event, Ok(Some(InboxEvent::Item { .. }))), "{event:?}");
}

#[tokio::test]
async fn timers_go_on_when_retention_fails() {
    let tidings = start();
    tidings.send("old", json!({})).await;
    tidings.work().await;
    tidings.send("later", json!({"to": "inbox:ana", "delay": "2h"})).await;
    tidings.store.has_bad_head.store(true, Ordering::SeqCst);
    tidings.advance(Span::hours(2)).await;
    assert_eq!(tidings.outcome("later").await, (Status::Delivered, 1));
    assert!(is_kept(&tidings, "old").await);
}
