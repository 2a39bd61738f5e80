//! What follows a worker's `retry` or `reject`.

use serde_json::json;
use tidings_core::delivery::{Outcome, Status};
use tidings_core::job::Action;
use tidings_core::time::Span;

use crate::fixture::{ANY_RETRY, Fixture, NOTHING, attempts};

#[tokio::test]
async fn failures_wait_one_two_and_four_seconds_through_restarts_and_then_it_is_dead() {
    let mut tidings = Fixture::start();
    tidings.send("a", json!({})).await;
    for (attempt, wait) in [(1, 1_000), (2, 2_000), (3, 4_000)] {
        let pulled = tidings.pull().await;
        assert_eq!(attempts(&pulled), [attempt]);
        tidings.retry(&pulled).await;
        tidings = tidings.restart().await;
        tidings.advance(Span(wait - 1)).await;
        assert_eq!(tidings.work().await, NOTHING);
        tidings.advance(Span(1 + wait / 10)).await;
    }
    tidings.retry(&tidings.pull().await).await;

    let delivery = tidings.delivery("a").await;
    assert_eq!((delivery.status(), delivery.last_error()), (Status::Dead, Some("it broke")));
    let history: Vec<_> = delivery.history.iter().map(|one| (one.attempt, one.outcome)).collect();
    assert_eq!(history, [1, 2, 3, 4].map(|attempt| (attempt, Outcome::Failed)));
    tidings.advance(Span::days(1)).await;
    assert_eq!(tidings.work().await, NOTHING);
}

#[tokio::test]
async fn a_rejected_delivery_is_dead_at_once_and_a_replay_starts_it_afresh() {
    let tidings = Fixture::start();
    tidings.send("a", json!({})).await;
    tidings.reject(&tidings.pull().await).await;
    assert_eq!(tidings.outcome("a").await, (Status::Dead, 1));
    assert_eq!(tidings.sweep(Action::Replay, json!({"message_ids": ["a"]})).await, 1);
    assert_eq!(attempts(&tidings.pull().await), [1]);
}

#[tokio::test]
async fn a_retry_holds_up_its_own_lane_and_nothing_else() {
    let tidings = Fixture::start();
    tidings.send_to_lane("a", &["a1", "a2"]).await;
    tidings.retry(&tidings.pull_with(json!({"max": 1})).await).await;
    tidings.send_to_lane("b", &["b1"]).await;
    tidings.send("keyless", json!({})).await;
    assert_eq!(tidings.work().await, ["b1", "keyless"]);
    tidings.advance(ANY_RETRY).await;
    assert_eq!(tidings.work().await, ["a1", "a2"]);
}
