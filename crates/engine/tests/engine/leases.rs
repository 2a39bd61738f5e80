//! Leases that are kept, renewed or lost.

use serde_json::{Value, json};
use tidings_core::delivery::{Outcome, Status};
use tidings_core::time::Span;

use crate::fixture::{ANY_RETRY, Fixture, LEASE, NOTHING, attempts, ids, numbered, parse, tokens};

#[tokio::test]
async fn a_lease_that_runs_out_is_an_attempt_and_its_token_goes_stale() {
    let tidings = Fixture::start();
    tidings.send("a", json!({})).await;
    let first = tidings.pull().await;
    tidings.advance(Span(LEASE.0 - 1)).await;
    assert_eq!(tidings.queue().await.tally.in_flight(), 1);
    tidings.advance(Span(1)).await;
    assert_eq!(tidings.ack(&first).await, tokens(&first));
    assert_eq!(tidings.delivery("a").await.history[0].outcome, Outcome::LeaseExpired);

    tidings.advance(ANY_RETRY).await;
    let second = tidings.pull().await;
    assert_eq!(attempts(&second), [2]);
    assert_eq!(tidings.reject(&first).await, tokens(&first));
    assert_eq!(tidings.ack(&second).await, []);
    assert_eq!(tidings.outcome("a").await, (Status::Delivered, 2));
}

#[tokio::test]
async fn extend_renews_a_lease_for_as_long_again() {
    let tidings = Fixture::start();
    tidings.send("a", json!({})).await;
    let pulled = tidings.pull_with(json!({"lease": "10s"})).await;
    for _ in 0..3 {
        tidings.advance(Span(9_999)).await;
        assert_eq!(tidings.extend(&pulled).await, []);
    }
    tidings.advance(Span(10_000)).await;
    assert_eq!(tidings.extend(&pulled).await, tokens(&pulled));
}

#[tokio::test]
async fn a_lease_outlives_a_restart() {
    let tidings = Fixture::start();
    tidings.send("a", json!({})).await;
    let pulled = tidings.pull().await;
    let tidings = tidings.restart().await;
    assert_eq!(tidings.work().await, NOTHING);
    assert_eq!(tidings.ack(&pulled).await, []);
}

#[tokio::test]
async fn a_token_counts_once_and_only_at_its_own_queue() {
    let tidings = Fixture::start();
    tidings.send("a", json!({})).await;
    let pulled = tidings.pull().await;
    let elsewhere = tidings.engine.settle("other", parse(json!({"ack": tokens(&pulled)}))).await;
    assert_eq!(elsewhere.unwrap(), tokens(&pulled));
    assert_eq!(tidings.ack(&pulled).await, []);
    assert_eq!(tidings.ack(&pulled).await, tokens(&pulled));
}

/// The worker crashes, with nothing answered, whenever it pulls the message `2`.
async fn assert_only_the_poison_dies(fields: Value) {
    for policy in [json!({}), json!({"retry": ["1s"]}), json!({"retry": []})] {
        let tidings = Fixture::with_policy(policy.clone());
        tidings.send_all(numbered(5, fields.clone())).await;
        for _ in 0..30 {
            let pulled = tidings.pull().await;
            if !ids(&pulled).contains(&"2".into()) {
                tidings.ack(&pulled).await;
            }
            tidings.advance(Span::minutes(1)).await;
        }
        for id in ["0", "1", "2", "3", "4"] {
            let end = if id == "2" { Status::Dead } else { Status::Delivered };
            assert_eq!(tidings.delivery(id).await.status(), end, "{id} under {policy}");
        }
    }
}

#[tokio::test]
async fn a_poison_message_does_not_kill_the_rest_of_its_pull() {
    assert_only_the_poison_dies(json!({})).await;
}

#[tokio::test]
async fn a_poison_message_does_not_kill_the_rest_of_its_lane() {
    assert_only_the_poison_dies(json!({"order_key": "k"})).await;
}

#[tokio::test]
async fn poison_at_the_end_of_a_run_costs_a_few_crashes_and_not_two_for_each_message() {
    let tidings = Fixture::start();
    tidings.send_all(crate::fixture::numbered(30, json!({"order_key": "k"}))).await;
    let mut crashes = 0;
    while tidings.outcome("29").await.0 == Status::Pending {
        let pulled = tidings.pull().await;
        if ids(&pulled).contains(&"29".to_owned()) {
            crashes += 1;
            tidings.advance(LEASE).await;
            tidings.advance(ANY_RETRY).await;
        } else {
            assert!(!pulled.is_empty() && tidings.ack(&pulled).await.is_empty());
        }
    }
    assert_eq!((crashes, tidings.queue().await.tally.count(Status::Delivered)), (6, 29));
}
