//! What a broadcast costs, how long it lasts, and more of them than one slice holds.

use serde_json::json;
use tidings_core::record::Key;
use tidings_core::time::Span;
use tidings_store::Store;

use crate::fixture::{Fixture, MANY, NOTHING, counts, message, numbered, parse};

async fn look_in_every_way(tidings: &Fixture, recipient: &str) {
    let engine = &tidings.engine;
    engine.items(recipient, parse(json!({}))).await.unwrap();
    engine.counts(recipient).await.unwrap();
    engine.poll(recipient).await.unwrap();
    engine.topics(recipient).await.unwrap();
    engine.stream(recipient, None).unwrap().next().await.unwrap();
}

#[tokio::test]
async fn a_visit_with_nothing_to_do_writes_nothing() {
    let tidings = Fixture::start();
    tidings.send("collected", json!({"to": "broadcast:driver", "remove_after": "1h"})).await;
    assert_eq!(tidings.engine.poll("driver:42").await.unwrap().0.len(), 1);
    tidings.send("for others", json!({"to": ["broadcast:rider", "topic:ops"]})).await;
    tidings.send("not yet", json!({"to": "broadcast", "delay": "1h"})).await;
    tidings.send("taken back", json!({"to": "broadcast"})).await;
    tidings.engine.recall("taken back").await.unwrap();
    look_in_every_way(&tidings, "driver:42").await;
    tidings.send("for others again", json!({"to": "broadcast:rider"})).await;

    assert!(tidings.store.take_calls().contains(&"write"));
    look_in_every_way(&tidings, "driver:42").await;
    look_in_every_way(&tidings, "stranger").await;
    assert_eq!(tidings.store.take_calls(), NOTHING);
}

#[tokio::test]
async fn a_broadcast_stays_with_who_came_in_time_and_leaves_no_trace_for_the_others() {
    let tidings = Fixture::start();
    tidings.send("notice", json!({"to": "broadcast"})).await;
    tidings.advance(Span(Span::days(30).0 - 1)).await;
    assert_eq!(tidings.inbox().await, ["notice"]);

    tidings.advance(Span(1)).await;
    assert_eq!(tidings.engine.counts("bo").await.unwrap(), counts(0, 0, 0));
    assert_eq!(tidings.store.snapshot().unwrap().records(&[Key::inbox("bo")]).unwrap(), [None]);

    tidings.advance(Span::days(365)).await;
    let tidings = tidings.restart().await;
    assert_eq!(tidings.inbox().await, ["notice"]);
    assert_eq!(tidings.reach("notice").await.collected, 1);
}

#[tokio::test]
async fn a_broadcast_is_not_skipped_when_the_clock_steps_back() {
    let tidings = Fixture::start();
    tidings.send("before", json!({"to": "broadcast"})).await;
    assert_eq!(tidings.inbox().await, ["before"]);
    tidings.advance(Span::hours(-1)).await;
    let tidings = tidings.restart().await;
    tidings.send("after", json!({"to": "broadcast"})).await;
    assert_eq!(tidings.inbox().await, ["after", "before"]);
}

#[tokio::test]
async fn one_visit_collects_many_slices_of_several_audiences_in_order() {
    let tidings = Fixture::start();
    tidings.engine.set_subscribed("driver:42", "ops", true).await.unwrap();
    // One audience is far busier than the others, so its scans end earlier.
    let to = |index: usize| match index % 10 {
        0 => json!("topic:ops"),
        1 => json!("inbox:driver:42"),
        2 => json!(["broadcast:driver", "topic:ops", "broadcast"]),
        _ => json!("broadcast"),
    };
    tidings
        .send_all((0..MANY).map(|index| message(&index.to_string(), json!({"to": to(index)}))))
        .await;

    assert_eq!(tidings.engine.counts("driver:42").await.unwrap(), counts(MANY, MANY, MANY));
    let items = tidings.all_items("driver:42", parse(json!({"limit": 300}))).await;
    let ids = items.iter().map(|one| one.message.head.id.parse::<usize>().unwrap());
    assert!(ids.eq((0..MANY).rev()));
}

#[tokio::test]
async fn a_live_post_is_found_behind_many_slices_of_ones_from_before_joining() {
    let tidings = Fixture::start();
    tidings.send_all(numbered(MANY, json!({"to": "broadcast"}))).await;
    tidings.advance(Span(1)).await;
    tidings.engine.patch_profile("ana", parse(json!({"joined_at": tidings.now()}))).await.unwrap();
    tidings.send("since", json!({"to": "broadcast"})).await;
    assert_eq!(tidings.inbox().await, ["since"]);
}

#[tokio::test]
async fn one_visit_removes_many_slices_of_items_whose_time_is_up() {
    let tidings = Fixture::start();
    tidings.send_all(numbered(MANY, json!({"to": "broadcast", "remove_after": "1m"}))).await;
    tidings.send("later", json!({"to": "inbox:ana", "remove_after": "2m"})).await;
    assert_eq!(tidings.engine.counts("ana").await.unwrap().total, MANY as u64 + 1);
    tidings.advance(Span::minutes(1)).await;
    assert_eq!(tidings.inbox().await, ["later"]);
    tidings.advance(Span::minutes(1)).await;
    assert_eq!(tidings.inbox().await, NOTHING);
}

#[tokio::test]
async fn a_recall_reaches_one_who_left_the_topic_and_comes_back_after_the_ttl() {
    let tidings = Fixture::start();
    tidings.engine.set_subscribed("ana", "ops", true).await.unwrap();
    tidings.send("wrong", json!({"to": "topic:ops", "ttl": "1h"})).await;
    tidings.engine.set_subscribed("ana", "ops", false).await.unwrap();
    assert_eq!(tidings.inbox().await, ["wrong"]);
    tidings.advance(Span::hours(2)).await;
    tidings.engine.recall("wrong").await.unwrap();
    tidings.advance(Span::days(365)).await;
    assert_eq!(tidings.inbox().await, NOTHING);
}

#[tokio::test]
async fn a_deleted_item_does_not_come_back_by_an_address_that_was_paused() {
    for paused in ["inbox", "broadcast"] {
        let tidings = Fixture::start();
        tidings.set_paused(paused, true).await;
        tidings.send("twice", json!({"to": ["inbox:ana", "broadcast"]})).await;
        tidings.engine.delete_item("ana", "twice").await.unwrap();
        tidings.set_paused(paused, false).await;
        assert!(tidings.engine.message("twice", Some(Span::minutes(1))).await.unwrap().has_ended());
        assert_eq!(tidings.inbox().await, NOTHING);
        assert_eq!(tidings.reach("twice").await.collected, 1);
    }
}

#[tokio::test]
async fn clearing_joined_at_has_one_effect_whatever_else_the_last_visit_collected() {
    let tidings = Fixture::start();
    tidings.send("old", json!({"to": "broadcast"})).await;
    tidings.advance(Span(1)).await;
    tidings.send("new", json!({"to": "broadcast:busy"})).await;
    let mut has_old = Vec::new();
    for recipient in ["quiet:ana", "busy:bo"] {
        for joined_at in [Some(tidings.now()), None] {
            let patch = parse(json!({"joined_at": joined_at}));
            tidings.engine.patch_profile(recipient, patch).await.unwrap();
            tidings.engine.counts(recipient).await.unwrap();
        }
        has_old.push(tidings.engine.item(recipient, "old").await.is_ok());
    }
    assert_eq!(has_old[0], has_old[1]);
}
