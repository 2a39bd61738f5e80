//! Workers pull in order, and what fails comes back.

use serde_json::{Value, json};

use crate::calls::{LONG_WAIT, list, millis, pulled_ids, texts};
use crate::server::Server;

/// A message of the one lane of `jobs`, named after its timestamp.
fn in_lane(timestamp: usize) -> Value {
    json!({"id": timestamp.to_string(), "to": "queue:jobs", "order_key": "k", "timestamp": timestamp})
}

#[tokio::test]
async fn three_one_two_comes_out_one_two_three() {
    let server = Server::start();
    for order_key in [Value::Null, json!("k")] {
        for timestamp in [3, 1, 2] {
            let text = timestamp.to_string();
            let message = json!({"to": "queue:jobs", "order_key": order_key, "timestamp": timestamp, "text": text});
            server.send(message).await;
        }
        let pulled = server.take("jobs").await;
        assert_eq!(texts(&pulled, "/message/text"), ["1", "2", "3"]);
        assert!(pulled.iter().all(|one| one["attempt"] == 1 && one["late"] == false));
        server.ack("jobs", &pulled).await;
    }
}

#[tokio::test]
async fn a_long_poll_ends_with_a_message_or_empty_when_its_wait_is_over() {
    let server = Server::start();
    let (pulled, ()) = tokio::join!(server.take("jobs"), async {
        assert!(server.pull("jobs", json!({"wait": "100ms"})).await.is_empty());
        server.send(in_lane(1)).await;
    });
    assert_eq!(pulled_ids(&pulled), ["1"]);
}

#[tokio::test]
async fn an_ack_after_another_worker_took_over_is_stale() {
    let server = Server::with_config("[queues.jobs]\nretry = ['1ms']");
    server.send(in_lane(1)).await;
    let slow = server.pull("jobs", json!({"lease": "50ms"})).await.remove(0);
    let second = server.take("jobs").await.remove(0);
    assert_eq!(second["attempt"], 2);

    let late = [slow["token"].clone()];
    assert_eq!(server.settle("jobs", json!({"ack": late})).await, late);
    server.fail("jobs", "reject", &second, "no such order").await;
    assert_eq!(server.settle("jobs", json!({"ack": late})).await, late);

    let delivery = server.delivery("1").await;
    assert_eq!(delivery["status"], "dead");
    assert_eq!(texts(list(&delivery["history"]), "/outcome"), ["lease_expired", "rejected"]);
}

#[tokio::test]
async fn a_lease_holds_its_lane_and_no_other_also_across_a_restart() {
    let mut server = Server::start();
    server.send_all([1, 2].map(in_lane)).await;
    let held = server.pull("jobs", json!({"max": 1, "lease": "1h"})).await;
    server.kill_and_restart();
    server.send(json!({"id": "other", "to": "queue:jobs", "order_key": "other"})).await;
    assert_eq!(pulled_ids(&server.take("jobs").await), ["other"]);
    server.ack("jobs", &held).await;
    assert_eq!(pulled_ids(&server.take("jobs").await), ["2"]);
}

#[tokio::test]
async fn a_lane_waits_for_its_retried_head_restart_or_not() {
    for restarts in [false, true] {
        let mut server = Server::with_config("[queues.jobs]\nretry = ['500ms']");
        server.send_all([1, 2, 3].map(in_lane)).await;
        let run = server.take("jobs").await;
        server.fail("jobs", "retry", &run[0], "busy").await;
        if restarts {
            server.kill_and_restart();
        }
        let behind = [run[1]["token"].clone(), run[2]["token"].clone()];
        assert_eq!(server.settle("jobs", json!({"ack": behind})).await, behind);

        let again = server.take("jobs").await;
        assert_eq!(pulled_ids(&again), ["1", "2", "3"]);
        assert_eq!(Vec::from_iter(again.iter().map(|one| &one["attempt"])), [2, 1, 1]);
    }
}

#[tokio::test]
async fn after_its_last_retry_a_delivery_is_dead_with_its_history_and_the_lane_goes_on() {
    let server = Server::with_config("[queues.jobs]\nretry = ['20ms', '40ms', '80ms']");
    server.send_all([1, 2].map(in_lane)).await;
    let errors = ["first", "second", "third", "fourth"];
    for (attempt, error) in (1..).zip(errors) {
        let pulled = server.pull("jobs", json!({"max": 1, "wait": LONG_WAIT})).await;
        assert_eq!(pulled_ids(&pulled), ["1"]);
        assert_eq!(pulled[0]["attempt"], attempt);
        server.fail("jobs", "retry", &pulled[0], error).await;
    }
    let delivery = server.delivery("1").await;
    assert_eq!(delivery["status"], "dead");
    assert_eq!(delivery["attempts"], 4);
    assert_eq!(delivery["last_error"], "fourth");
    assert_eq!(delivery["next_attempt_at"], Value::Null);
    let history = list(&delivery["history"]);
    assert_eq!(texts(history, "/error"), errors);
    for (pair, wait) in history.windows(2).zip([20, 40, 80]) {
        assert!(millis(&pair[1]["at"]) - millis(&pair[0]["at"]) >= wait, "{pair:?}");
    }
    assert_eq!(pulled_ids(&server.take("jobs").await), ["2"]);
}

#[tokio::test]
async fn with_on_dead_block_the_lane_waits_for_a_replay() {
    let server = Server::with_config("[queues.jobs]\non_dead = 'block'");
    server.send_all([1, 2].map(in_lane)).await;
    server.fail("jobs", "reject", &server.take("jobs").await[0], "no").await;
    server.assert_nothing_is_ready("jobs").await;
    assert_eq!(server.sweep("replay", json!({"message_ids": ["1"]})).await, 1);
    assert_eq!(pulled_ids(&server.take("jobs").await), ["1", "2"]);
}

#[tokio::test]
async fn a_thousand_dead_deliveries_of_one_lane_replay_in_their_first_order() {
    let server = Server::start();
    let mut timestamps = Vec::from_iter(0..1_000);
    let in_order = Vec::from_iter(timestamps.iter().map(usize::to_string));
    fastrand::Rng::with_seed(7).shuffle(&mut timestamps);
    server.send_all(timestamps.into_iter().map(in_lane)).await;
    // One at a time, because a rejection takes back the rest of its run.
    for id in &in_order {
        let pulled = server.pull("jobs", json!({"max": 1})).await;
        assert_eq!(pulled_ids(&pulled), [id.as_str()]);
        server.fail("jobs", "reject", &pulled[0], "down").await;
    }

    // The worker pulls while the replay is under way.
    let mut replayed = Vec::new();
    let work = async {
        while replayed.len() < in_order.len() {
            let pulled = server.take("jobs").await;
            assert!(pulled.iter().all(|one| one["attempt"] == 1));
            server.ack("jobs", &pulled).await;
            replayed.extend(pulled_ids(&pulled));
        }
    };
    let (count, ()) = tokio::join!(server.sweep("replay", json!({"to": "queue:jobs"})), work);
    assert_eq!(count, 1_000);
    assert_eq!(replayed, in_order);
}

#[tokio::test]
async fn a_pause_lasts_through_a_restart_and_spends_no_attempt() {
    let mut server = Server::start();
    let paused = server.post("/v1/destinations/queue:jobs/pause", json!({})).await.ok();
    assert_eq!(paused["paused"], true);
    server.send(json!({"id": "a", "to": ["queue:jobs", "queue:other"]})).await;
    server.assert_nothing_is_ready("jobs").await;
    server.kill_and_restart();

    let (pulled, ()) = tokio::join!(server.take("jobs"), async {
        assert_eq!(pulled_ids(&server.take("other").await), ["a"]);
        assert_eq!(server.delivery("a").await["attempts"], 0);
        server.post("/v1/destinations/queue:jobs/resume", json!({})).await.ok();
    });
    assert_eq!(pulled_ids(&pulled), ["a"]);
    assert_eq!(pulled[0]["attempt"], 1);
}
