//! Replays and cancels of more deliveries than one slice holds.

use futures_util::future::join;
use serde_json::json;
use tidings_core::delivery::Status;
use tidings_core::job::{Action, Job, SLICE};
use tidings_core::message::Message;
use tidings_core::time::Timestamp;

use crate::fixture::{Fixture, MANY, numbered, parse};

/// One lane, all dead, whose timestamps run against the order of arrival.
async fn many_dead() -> Fixture {
    let tidings = Fixture::start();
    let messages = numbered(MANY, json!({"order_key": "k"})).zip(0..);
    tidings
        .send_all(messages.map(|(one, at)| Message { timestamp: Some(Timestamp(-at)), ..one }))
        .await;
    for _ in 0..2 {
        tidings.reject(&tidings.pull_with(json!({"max": 1_000})).await).await;
    }
    assert_eq!(count(&tidings, Status::Dead).await, MANY);
    tidings
}

async fn count(tidings: &Fixture, status: Status) -> usize {
    tidings.queue().await.tally.count(status) as usize
}

/// Stops the engine in the commit that starts the job.
async fn interrupted(tidings: &Fixture, action: Action) -> Job {
    let sweep = tidings.engine.sweep(action, parse(json!({"destination": "queue:q"})));
    let job = tidings.in_one_commit(join(sweep, tidings.engine.stop())).await.0.unwrap();
    assert!(!job.is_done && job.count > 0);
    job
}

#[tokio::test]
async fn a_replay_goes_on_after_a_restart_and_a_worker_meanwhile_gets_the_lane_in_order() {
    let tidings = many_dead().await;
    let job = interrupted(&tidings, Action::Replay).await;
    let tidings = tidings.restart().await;
    let mut worked = tidings.work().await;
    assert_eq!(tidings.finish(job).await, MANY as u64);
    worked.extend(tidings.work().await);
    assert!(worked.into_iter().eq((0..MANY).rev().map(|index| index.to_string())));
}

#[tokio::test]
async fn a_cancel_goes_on_after_a_restart_and_spares_what_was_sent_since() {
    let tidings = Fixture::start();
    tidings.send_all(numbered(3 * SLICE + 1, json!({"order_key": "k"}))).await;
    tidings.reject(&tidings.pull().await).await;
    let job = interrupted(&tidings, Action::Cancel).await;
    let tidings = tidings.restart().await;
    tidings.send_to_lane("k", &["since"]).await;
    assert_eq!(tidings.finish(job).await, 3 * SLICE as u64 + 1);
    assert_eq!(tidings.work().await, ["since"]);
}

#[tokio::test]
async fn a_dry_run_counts_every_slice_and_changes_nothing() {
    let tidings = many_dead().await;
    for action in [Action::Replay, Action::Cancel] {
        let selection = json!({"destination": "queue:q", "dry_run": true});
        assert_eq!(tidings.sweep(action, selection).await, MANY as u64);
    }
    assert_eq!(count(&tidings, Status::Dead).await, MANY);
}

#[tokio::test]
async fn a_long_list_of_ids_changes_those_messages_and_no_others() {
    let tidings = many_dead().await;
    let ids: Vec<String> = (0..=SLICE).map(|index| index.to_string()).collect();
    assert_eq!(tidings.sweep(Action::Replay, json!({"message_ids": ids})).await, ids.len() as u64);
    assert!(tidings.work().await.iter().eq(ids.iter().rev()));
}
