//! Deliveries that start late, or run out of time.

use serde_json::json;
use tidings_core::delivery::Status;
use tidings_core::job::Action;
use tidings_core::time::Span;

use crate::fixture::{Fixture, NOTHING, START};

#[tokio::test]
async fn nothing_shows_before_it_is_due() {
    let (tidings, to) = (Fixture::start(), ["queue:q", "inbox:ana"]);
    tidings.send("delay", json!({"to": to, "delay": "10s"})).await;
    tidings.send("send_at", json!({"to": to, "send_at": START + Span(10_000)})).await;
    let tidings = tidings.restart().await;
    tidings.advance(Span(9_999)).await;
    assert_eq!(tidings.work().await, NOTHING);
    assert_eq!(tidings.inbox().await, NOTHING);
    tidings.advance(Span(1)).await;
    assert_eq!(tidings.work().await, ["delay", "send_at"]);
    assert_eq!(tidings.inbox().await, ["send_at", "delay"]);
}

#[tokio::test]
async fn a_delayed_delivery_joins_its_lane_only_when_due() {
    let tidings = Fixture::start();
    tidings.send("delayed", json!({"order_key": "k", "delay": "10s"})).await;
    tidings.send_to_lane("k", &["a"]).await;
    assert_eq!(tidings.work().await, ["a"]);
    tidings.send_to_lane("k", &["b"]).await;
    tidings.advance(Span(10_000)).await;
    assert_eq!(tidings.work().await, ["delayed", "b"]);
}

#[tokio::test]
async fn ttl_counts_from_when_it_was_due_and_a_message_overrides_the_queue() {
    let tidings = Fixture::with_policy(json!({"ttl": "5s"}));
    tidings.send("a", json!({"order_key": "k", "delay": "10s"})).await;
    tidings.send("b", json!({"order_key": "k", "ttl": "1h"})).await;
    tidings.advance(Span(14_999)).await;
    assert_eq!(tidings.outcome("a").await, (Status::Pending, 0));
    tidings.advance(Span(1)).await;
    assert_eq!(tidings.outcome("a").await, (Status::Expired, 0));
    assert_eq!(tidings.work().await, ["b"]);
}

#[tokio::test]
async fn past_its_ttl_a_leased_delivery_can_be_acked_but_is_not_tried_again() {
    let tidings = Fixture::with_policy(json!({"ttl": "5s"}));
    tidings.send("acked", json!({})).await;
    tidings.send("failed", json!({})).await;
    let pulled = tidings.pull().await;
    tidings.advance(Span(6_000)).await;
    tidings.ack(&pulled[..1]).await;
    tidings.retry(&pulled[1..]).await;
    assert_eq!(tidings.outcome("acked").await, (Status::Delivered, 1));
    assert_eq!(tidings.outcome("failed").await, (Status::Expired, 1));
}

#[tokio::test]
async fn time_runs_on_while_a_queue_is_paused() {
    let tidings = Fixture::start();
    tidings.set_paused("queue:q", true).await;
    tidings.send("expiring", json!({"ttl": "5s"})).await;
    tidings.send("delayed", json!({"delay": "5s"})).await;
    let tidings = tidings.restart().await;
    tidings.advance(Span(5_000)).await;
    assert_eq!(tidings.work().await, NOTHING);
    assert_eq!(tidings.outcome("expiring").await, (Status::Expired, 0));
    tidings.set_paused("queue:q", false).await;
    assert_eq!(tidings.work().await, ["delayed"]);
    assert_eq!(tidings.outcome("delayed").await, (Status::Delivered, 1));
}

#[tokio::test]
async fn time_runs_on_in_a_blocked_lane_and_a_replay_starts_the_ttl_again() {
    let tidings = Fixture::with_policy(json!({"on_dead": "block"}));
    tidings.send("dead", json!({"order_key": "k", "ttl": "5s"})).await;
    tidings.reject(&tidings.pull().await).await;
    tidings.send("expiring", json!({"order_key": "k", "ttl": "5s"})).await;
    tidings.send("delayed", json!({"order_key": "k", "delay": "5s"})).await;
    tidings.advance(Span(5_000)).await;
    assert_eq!(tidings.outcome("expiring").await, (Status::Expired, 0));
    assert_eq!(tidings.work().await, NOTHING);
    tidings.sweep(Action::Replay, json!({"destination": "queue:q"})).await;
    assert_eq!(tidings.work().await, ["dead", "delayed"]);
}
