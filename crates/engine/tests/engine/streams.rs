//! An open stream keeps up with its inbox, whatever changes it.

use std::time::Duration;

use futures_util::future::join;
use serde_json::json;
use tidings_core::time::Span;
use tidings_engine::{InboxEvent, InboxStream};

use crate::fixture::{Fixture, numbered, parse};

/// Shorter than a stream's slow poll, which would cover for a lost wake-up.
pub const PATIENCE: Duration = Duration::from_secs(14);

/// The event, its ids, and the unread count.
async fn next(stream: &mut InboxStream) -> String {
    let event = tokio::time::timeout(PATIENCE, stream.next()).await.expect("no event came");
    match event.unwrap().unwrap() {
        InboxEvent::Snapshot(page) => {
            let ids = Vec::from_iter(page.items.iter().map(|one| &*one.message.head.id));
            format!("snapshot [{}], {} unread", ids.join(" "), page.counts.unread)
        }
        InboxEvent::Item { item, counts } => {
            format!("item {}, {} unread", item.message.head.id, counts.unread)
        }
        InboxEvent::Removed { id, counts } => format!("removed {id}, {} unread", counts.unread),
    }
}

async fn open_empty(tidings: &Fixture) -> InboxStream {
    let mut stream = tidings.engine.stream("ana", Some(2)).unwrap();
    assert_eq!(next(&mut stream).await, "snapshot [], 0 unread");
    stream
}

#[tokio::test]
async fn a_stream_tells_of_broadcasts_marks_recalls_and_erasure() {
    let tidings = Fixture::start();
    let mut stream = open_empty(&tidings).await;
    tidings.send("for bo", json!({"to": "inbox:bo"})).await;
    tidings.send("a", json!({"to": "broadcast", "delay": "1h"})).await;
    tidings.send("b", json!({"to": ["inbox:ana", "broadcast"]})).await;
    assert_eq!(next(&mut stream).await, "item b, 1 unread");
    tidings.advance(Span::hours(1)).await;
    assert_eq!(next(&mut stream).await, "item a, 2 unread");
    tidings.engine.mark("ana", parse(json!({"ids": ["b"], "read": true}))).await.unwrap();
    assert_eq!(next(&mut stream).await, "item b, 1 unread");
    tidings.engine.recall("a").await.unwrap();
    assert_eq!(next(&mut stream).await, "removed a, 0 unread");
    tidings.engine.erase("ana").await.unwrap();
    assert_eq!(next(&mut stream).await, "removed b, 0 unread");
    tidings.engine.drain();
    assert!(stream.next().await.unwrap().is_none());
}

#[tokio::test]
async fn a_stream_that_falls_behind_gets_a_new_snapshot_and_goes_on_from_there() {
    for to in ["inbox:ana", "broadcast"] {
        let tidings = Fixture::start();
        let mut stream = open_empty(&tidings).await;
        tidings.send_all(numbered(1_000, json!({"to": to}))).await;
        assert_eq!(next(&mut stream).await, "snapshot [999 998], 1000 unread");
        tidings.send("next", json!({"to": to})).await;
        assert_eq!(next(&mut stream).await, "item next, 1001 unread");
    }
}

#[tokio::test]
async fn a_stream_follows_subscriptions_as_they_change() {
    let tidings = Fixture::start();
    let mut stream = open_empty(&tidings).await;
    let post = async |id| tidings.send(id, json!({"to": "topic:ops"})).await;
    post("too early").await;
    tidings.engine.set_subscribed("ana", "ops", true).await.unwrap();
    post("first").await;
    assert_eq!(next(&mut stream).await, "item first, 1 unread");
    assert_eq!(join(next(&mut stream), post("second")).await.0, "item second, 2 unread");

    tidings.engine.set_subscribed("ana", "ops", false).await.unwrap();
    post("too late").await;
    tidings.send("to all", json!({"to": "broadcast"})).await;
    assert_eq!(next(&mut stream).await, "item to all, 3 unread");
}

#[tokio::test]
async fn a_stream_tells_when_an_item_removes_itself() {
    let tidings = Fixture::start();
    tidings.send("old", json!({"to": "inbox:ana", "remove_after": "50ms"})).await;
    let mut stream = tidings.engine.stream("ana", None).unwrap();
    assert_eq!(next(&mut stream).await, "snapshot [old], 1 unread");
    tidings.advance(Span(50)).await;
    assert_eq!(next(&mut stream).await, "removed old, 0 unread");

    tidings.send("new", json!({"to": "broadcast", "remove_after": "50ms"})).await;
    assert_eq!(next(&mut stream).await, "item new, 1 unread");
    tidings.advance(Span(50)).await;
    assert_eq!(next(&mut stream).await, "removed new, 0 unread");
}
