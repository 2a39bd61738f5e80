//! Calls that share a commit, and commits that fail.

use std::io;

use futures_util::future::{join3, join4};
use serde_json::json;
use tidings_core::delivery::Status;
use tidings_engine::Error;
use tidings_store::StoreError;

use crate::fixture::{Fixture, NOTHING, attempts, ids, message, parse, tokens};

#[tokio::test]
async fn a_failed_commit_answers_every_call_with_an_error_and_stores_nothing() {
    let tidings = Fixture::start();
    let engine = &tidings.engine;
    tidings.send("leased", json!({})).await;
    let leased = tidings.pull().await;
    tidings.send("ready", json!({})).await;

    tidings.store.fail_commits(1, io::Error::from(io::ErrorKind::StorageFull).into());
    let new = || message("new", json!({"to": ["inbox:ana", "queue:q"], "order_key": "k"}));
    let calls = join4(
        engine.send(new()),
        // A duplicate of what never reached the disk is no success either.
        engine.send(new()),
        engine.settle("q", parse(json!({"ack": tokens(&leased)}))),
        engine.pull("q", parse(json!({}))),
    );
    let (sent, again, settled, pulled) = tidings.in_one_commit(calls).await;
    for error in [sent.err(), again.err(), settled.err(), pulled.err()] {
        assert!(matches!(error, Some(Error::Store(_))), "{error:?}");
    }

    assert!(matches!(engine.message("new", None).await, Err(Error::NotFound { .. })));
    assert_eq!(tidings.inbox().await, NOTHING);
    assert_eq!(tidings.queue().await.tally.count(Status::Pending), 2);
    assert_eq!(tidings.ack(&leased).await, []);
    assert!(!engine.send(new()).await.unwrap().duplicate);
    assert_eq!(attempts(&tidings.pull().await), [1, 1]);
}

#[tokio::test]
async fn a_commit_that_meets_conflicts_runs_again_and_applies_once() {
    let tidings = Fixture::start();
    tidings.send_to_lane("k", &["old"]).await;
    let old = tidings.pull().await;

    tidings.store.fail_commits(3, StoreError::Conflict);
    let send = tidings.send("new", json!({"to": ["queue:q", "inbox:ana"], "order_key": "k"}));
    let ((), stale, pulled) =
        tidings.in_one_commit(join3(send, tidings.ack(&old), tidings.pull())).await;
    assert_eq!(tidings.store.failures_left(), 0);

    assert_eq!((stale, ids(&pulled), attempts(&pulled)), (vec![], vec!["new".into()], vec![1]));
    assert_eq!(tidings.ack(&pulled).await, []);
    assert_eq!(tidings.inbox().await, ["new"]);
    assert_eq!(tidings.log(json!({})).await.len(), 3);
    assert_eq!(tidings.queue().await.tally.count(Status::Delivered), 2);
}

#[tokio::test]
async fn conflicts_without_end_become_an_error() {
    let tidings = Fixture::start();
    tidings.store.fail_commits(1_000, StoreError::Conflict);
    let sent = tidings.engine.send(message("a", json!({}))).await;
    assert!(matches!(sent, Err(Error::Store(StoreError::Conflict))), "{sent:?}");
}

#[tokio::test]
async fn a_batch_with_a_taken_id_fails_whole_and_alone() {
    let tidings = Fixture::start();
    let engine = &tidings.engine;
    let text = |id, text| message(id, json!({"text": text}));
    let calls = join4(
        engine.send(text("a", "one")),
        engine.send_batch(vec![text("b", "one"), text("a", "two")]),
        engine.send(text("a", "one")),
        engine.send(text("c", "one")),
    );
    let (first, batch, again, last) = tidings.in_one_commit(calls).await;
    assert_eq!(tidings.store.take_calls().iter().filter(|call| **call == "commit").count(), 1);
    assert!(matches!(batch, Err(Error::Conflict { index: Some(1), .. })), "{batch:?}");
    assert_eq!([first, again, last].map(|sent| sent.unwrap().duplicate), [false, true, false]);
    assert_eq!(tidings.work().await, ["a", "c"]);
}

#[tokio::test]
async fn calls_go_on_while_upkeep_fails() {
    let tidings = Fixture::start();
    tidings.store.has_bad_alarm.store(true, std::sync::atomic::Ordering::SeqCst);
    tidings.send("a", json!({})).await;
    assert_eq!(tidings.work().await, ["a"]);
}
