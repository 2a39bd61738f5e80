//! A start with all paused, and keys while the store is down.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::by_hand::until;
use crate::fixture::{Fixture, NOTHING, parse};

#[tokio::test]
async fn a_paused_start_holds_new_queues_until_any_node_resumes_all() {
    let mut tidings = Fixture::with_options(|options| options.starts_paused = true);
    tidings.send("held", json!({})).await;
    assert_eq!(tidings.work().await, NOTHING);

    tidings.options.starts_paused = false;
    let other = tidings.second_engine();
    other.resume_all().await.unwrap();
    other.stop().await;
    tidings.send("free", json!({"to": "queue:new"})).await;
    assert_eq!(tidings.work().await, ["held"]);
    assert_eq!(tidings.engine.pull("new", parse(json!({}))).await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_key_still_opens_while_the_store_is_down() {
    let tidings = Fixture::start();
    tidings.engine.add_key("metrics", parse(json!(["read"])), [1; 32]).await.unwrap();
    assert!(tidings.engine.key_with(&[1; 32]).await.unwrap().is_some());
    tidings.store.is_unreadable.store(true, Ordering::SeqCst);
    // Keys are held for a second of the real clock.
    let read_again_by = Instant::now() + Duration::from_millis(1_100);
    until(async || {
        let is_last = Instant::now() > read_again_by;
        assert!(tidings.engine.key_with(&[1; 32]).await.unwrap().is_some());
        assert!(tidings.engine.key_with(&[2; 32]).await.unwrap().is_none());
        is_last
    })
    .await;
}
