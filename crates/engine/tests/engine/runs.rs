//! Several deliveries of one lane in one pull.

use futures_util::future::join;
use serde_json::{Value, json};
use tidings_core::delivery::Status;
use tidings_core::job::Action;
use tidings_core::time::Span;
use tidings_engine::Leased;

use crate::fixture::{ANY_RETRY, Fixture, LEASE, NOTHING, attempts, failures, ids, tokens};

async fn run_of_three(policy: Value) -> (Fixture, Vec<Leased>) {
    let tidings = Fixture::with_policy(policy);
    tidings.send_to_lane("k", &["a", "b", "c"]).await;
    let run = tidings.pull().await;
    assert_eq!(ids(&run), ["a", "b", "c"]);
    (tidings, run)
}

#[tokio::test]
async fn nobody_gets_more_of_a_lane_until_its_run_is_settled() {
    let (tidings, run) = run_of_three(json!({})).await;
    tidings.send("later", json!({"order_key": "k"})).await;
    tidings.send("earlier", json!({"order_key": "k", "timestamp": 1})).await;
    for one in run.chunks(1) {
        assert_eq!(tidings.work().await, NOTHING);
        tidings.ack(one).await;
    }
    assert_eq!(tidings.work().await, ["earlier", "later"]);
}

#[tokio::test]
async fn two_pulls_at_once_do_not_share_a_lane() {
    for second in [json!({}), json!({"types": ["text"]})] {
        let tidings = Fixture::start();
        tidings.send_to_lane("k", &["a", "b", "c"]).await;
        let pulls = join(tidings.pull_with(json!({"max": 2})), tidings.pull_with(second));
        let (first, second) = tidings.in_one_commit(pulls).await;
        assert_eq!(ids(&first), ["a", "b"]);
        assert_eq!(ids(&second), NOTHING);
    }
}

#[tokio::test]
async fn a_retry_makes_the_tokens_behind_it_stale_and_they_spend_no_attempt() {
    let (tidings, run) = run_of_three(json!({})).await;
    tidings.retry(&run[1..2]).await;
    assert_eq!(tidings.ack(&run).await, tokens(&run[1..]));
    assert_eq!(tidings.work().await, NOTHING);
    tidings.advance(ANY_RETRY).await;
    let again = tidings.pull().await;
    assert_eq!(ids(&again), ["b", "c"]);
    assert_eq!(attempts(&again), [2, 1]);
}

#[tokio::test]
async fn the_first_failure_of_a_run_counts_however_the_answers_are_listed() {
    let (tidings, mut run) = run_of_three(json!({})).await;
    run.reverse();
    assert_eq!(tidings.retry(&run).await.len(), 2);
    tidings.advance(ANY_RETRY).await;
    assert_eq!(attempts(&tidings.pull().await), [2, 1, 1]);
}

#[tokio::test]
async fn an_ack_stands_though_something_ahead_of_it_fails_in_the_same_call() {
    let (tidings, run) = run_of_three(json!({})).await;
    let answers = json!({"retry": failures(&run[..1]), "ack": tokens(&run[2..])});
    assert_eq!(tidings.settle(answers).await, []);
    tidings.advance(ANY_RETRY).await;
    assert_eq!(tidings.work().await, ["a", "b"]);
}

#[tokio::test]
async fn a_lost_run_costs_only_its_first_an_attempt() {
    let (tidings, _) = run_of_three(json!({})).await;
    tidings.advance(Span(LEASE.0 + ANY_RETRY.0)).await;
    assert_eq!(attempts(&tidings.pull().await), [2, 1, 1]);
}

#[tokio::test]
async fn by_default_a_run_goes_on_past_a_reject() {
    let (tidings, run) = run_of_three(json!({})).await;
    tidings.reject(&run[..1]).await;
    assert_eq!(tidings.ack(&run[1..]).await, []);
    tidings.send_to_lane("k", &["d"]).await;
    assert_eq!(tidings.work().await, ["d"]);
}

#[tokio::test]
async fn a_blocking_reject_holds_its_lane_until_replayed_or_cancelled() {
    for (action, rest) in [(Action::Replay, &["a", "b", "c"][..]), (Action::Cancel, &["b", "c"])] {
        let (tidings, run) = run_of_three(json!({"on_dead": "block"})).await;
        tidings.reject(&run[..1]).await;
        assert_eq!(tidings.ack(&run[1..]).await, tokens(&run[1..]));
        assert_eq!(tidings.outcome("b").await, (Status::Pending, 0));

        let tidings = tidings.restart().await;
        tidings.advance(Span::days(1)).await;
        tidings.send_to_lane("other", &["other"]).await;
        assert_eq!(tidings.work().await, ["other"]);
        tidings.sweep(action, json!({"message_ids": ["a"]})).await;
        assert_eq!(tidings.work().await, rest);
    }
}

#[tokio::test]
async fn a_released_delivery_takes_the_rest_of_its_run_back_and_spends_no_attempt() {
    let tidings = Fixture::start();
    tidings.send_to_lane("k", &["1", "2", "3"]).await;
    let pulled = tidings.pull().await;
    tidings.settle(json!({"ack": [pulled[0].token], "release": [pulled[1].token]})).await;
    let again = tidings.pull().await;
    assert_eq!((ids(&again), attempts(&again)), (vec!["2".to_owned(), "3".to_owned()], vec![1, 1]));
}
