//! What forms a lane, its order, and how long it is remembered.

use futures_util::future::join;
use serde_json::json;
use tidings_core::job::Action;
use tidings_core::message::Message;
use tidings_core::record::Key;
use tidings_core::time::{Span, Timestamp};
use tidings_store::Store;

use crate::fixture::{Fixture, NOTHING, ids, numbered};

#[tokio::test]
async fn deliveries_come_by_timestamp_and_then_by_arrival() {
    for key in [None, Some("k")] {
        let tidings = Fixture::start();
        for (id, timestamp) in [("3", 3), ("1", 1), ("2b", 2), ("2a", 2)] {
            tidings.send(id, json!({"order_key": key, "timestamp": timestamp})).await;
        }
        assert_eq!(tidings.work().await, ["1", "2b", "2a", "3"]);
    }
}

#[tokio::test]
async fn order_by_decides_who_waits_for_a_leased_delivery() {
    for (order_by, free) in [
        ("order_key", &["same service", "same type"][..]),
        ("service", &["same key", "same type"]),
        ("type", &["same key", "same service"]),
        ("queue", &[]),
    ] {
        let tidings = Fixture::with_policy(json!({"order_by": order_by}));
        tidings.send("first", json!({"order_key": "k", "service": "s", "type": "t"})).await;
        let first = tidings.pull().await;
        tidings.send("same key", json!({"order_key": "k"})).await;
        tidings.send("same service", json!({"service": "s"})).await;
        tidings.send("same type", json!({"type": "t"})).await;
        assert_eq!(tidings.work().await, free, "by {order_by}");
        tidings.ack(&first).await;
        assert_eq!(tidings.work().await.len(), 3 - free.len(), "by {order_by}");
    }
}

#[tokio::test]
async fn one_key_at_two_queues_makes_two_lanes() {
    let tidings = Fixture::start();
    tidings.send("a", json!({"to": ["queue:other", "queue:q"], "order_key": "k"})).await;
    assert_eq!(tidings.engine.pull("other", Default::default()).await.unwrap().len(), 1);
    assert_eq!(tidings.work().await, ["a"]);
}

#[tokio::test]
async fn types_never_skips_the_head_of_a_lane() {
    let tidings = Fixture::start();
    for (id, kind) in [("a", "image"), ("b", "text"), ("c", "image"), ("d", "text")] {
        tidings.send(id, json!({"order_key": "k", "type": kind})).await;
    }
    tidings.send("keyless", json!({"type": "text"})).await;
    for (kind, expected) in [("text", "keyless"), ("image", "a"), ("text", "b"), ("image", "c")] {
        let pulled = tidings.pull_with(json!({"types": [kind]})).await;
        assert_eq!(ids(&pulled), [expected]);
        tidings.ack(&pulled).await;
    }
    assert_eq!(ids(&tidings.pull_with(json!({"types": ["image"]})).await), NOTHING);
}

#[tokio::test]
async fn late_says_that_the_lane_delivered_a_later_timestamp_within_a_minute() {
    let tidings = Fixture::start();
    let is_late = async |id, key, timestamp| {
        tidings.send(id, json!({"order_key": key, "timestamp": timestamp})).await;
        let pulled = tidings.pull().await;
        tidings.ack(&pulled).await;
        pulled[0].late
    };
    assert!(!is_late("first", "k", 10).await);
    assert!(!is_late("equal", "k", 10).await);
    assert!(!is_late("other lane", "other", 5).await);
    tidings.advance(Span(59_999)).await;
    assert!(is_late("earlier", "k", 5).await);
    tidings.advance(Span(1)).await;
    assert!(!is_late("a minute on", "k", 6).await);
}

fn has_lane(tidings: &Fixture, key: &str) -> bool {
    let found = tidings.store.snapshot().unwrap().records(&[Key::lane("queue:q", key)]).unwrap();
    found[0].is_some()
}

#[tokio::test]
async fn idle_lanes_are_deleted_and_others_are_kept() {
    let tidings = Fixture::start();
    let keys = ["delivered", "dead", "cancelled", "waiting", "delayed"];
    tidings.send_to_lane("dead", &["dead"]).await;
    tidings.reject(&tidings.pull().await).await;
    for key in ["delivered", "waiting", "delayed"] {
        tidings.send_to_lane(key, &[key]).await;
    }
    tidings.work().await;
    tidings.send_to_lane("cancelled", &["cancelled"]).await;
    tidings.engine.recall("cancelled").await.unwrap();
    tidings.send_to_lane("waiting", &["next"]).await;
    tidings.send("tomorrow", json!({"order_key": "delayed", "delay": "1d"})).await;
    assert_eq!(keys.map(|key| has_lane(&tidings, key)), [true; 5]);

    let tidings = tidings.restart().await;
    tidings.advance(Span::minutes(1)).await;
    assert_eq!(keys.map(|key| has_lane(&tidings, key)), [false, false, false, true, true]);

    tidings.sweep(Action::Replay, json!({"message_ids": ["dead"]})).await;
    tidings.advance(Span::days(1)).await;
    assert_eq!(tidings.work().await, ["dead", "next", "tomorrow"]);
    tidings.advance(Span::minutes(1)).await;
    assert_eq!(keys.map(|key| has_lane(&tidings, key)), [false; 5]);
}

#[tokio::test]
async fn a_lane_keeps_its_order_when_many_come_due_at_once() {
    let tidings = Fixture::start();
    let messages = numbered(2_001, json!({"order_key": "k", "delay": "1h"})).zip(0..);
    tidings
        .send_all(messages.map(|(one, at)| Message { timestamp: Some(Timestamp(-at)), ..one }))
        .await;
    let pull = tidings.pull_with(json!({"max": 1, "wait": "10s"}));
    let ((), pulled) = tidings.in_one_commit(join(tidings.advance(Span::hours(1)), pull)).await;
    assert_eq!(ids(&pulled), ["2000"]);
}
