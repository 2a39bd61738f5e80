//! Inboxes that are paused, or too large to change in one slice.

use std::time::Duration;

use futures_util::future::join;
use serde_json::json;
use tidings_core::delivery::Status;
use tidings_core::time::Span;

use crate::fixture::{Fixture, MANY, NOTHING, counts, numbered, parse};

#[tokio::test]
async fn a_paused_inbox_gets_on_resume_all_that_is_still_wanted() {
    let tidings = Fixture::start();
    tidings.set_paused("inbox", true).await;
    tidings.send("expiring", json!({"to": "inbox:ana", "ttl": "5s"})).await;
    tidings.send("recalled", json!({"to": "inbox:ana"})).await;
    tidings.send_all(numbered(MANY, json!({"to": "inbox:ana"}))).await;
    tidings.send("last", json!({"to": "inbox:ana", "delay": "5s"})).await;
    tidings.engine.recall("recalled").await.unwrap();
    let tidings = tidings.restart().await;
    tidings.advance(Span(5_000)).await;
    assert_eq!(tidings.inbox().await, NOTHING);

    tidings.set_paused("inbox", false).await;
    tidings.engine.message("last", Some(Span::minutes(1))).await.unwrap();
    assert_eq!(tidings.engine.counts("ana").await.unwrap(), counts(MANY + 1, MANY + 1, MANY + 1));
    assert_eq!(tidings.inbox().await[..2], ["last".to_string(), (MANY - 1).to_string()]);
    assert_eq!(tidings.outcome("expiring").await, (Status::Expired, 0));
    assert_eq!(tidings.outcome("recalled").await, (Status::Cancelled, 0));
}

#[tokio::test]
async fn marking_all_covers_every_slice_and_stops_at_until() {
    let tidings = Fixture::start();
    tidings.send_all(numbered(MANY, json!({"to": ["inbox:ana", "inbox:bo"]}))).await;
    let mark = async |mark| tidings.engine.mark("ana", parse(mark)).await.unwrap();

    let until = (MANY - 3).to_string();
    assert_eq!(mark(json!({"all": true, "until": until, "read": true})).await, counts(MANY, 2, 2));
    let unread = tidings.engine.items("ana", parse(json!({"unread": true}))).await.unwrap();
    let unread = unread.items.iter().map(|one| one.message.head.id.parse::<usize>().unwrap());
    assert!(unread.eq([MANY - 1, MANY - 2]));

    assert_eq!(mark(json!({"all": true, "read": false})).await, counts(MANY, MANY, 2));
    assert_eq!(mark(json!({"all": true, "archived": true})).await, counts(0, 0, 0));
    assert_eq!(tidings.inbox().await, NOTHING);
    assert_eq!(tidings.engine.counts("bo").await.unwrap(), counts(MANY, MANY, MANY));
}

#[tokio::test]
async fn opposite_marks_of_all_both_end() {
    let tidings = Fixture::start();
    tidings.send_all(numbered(1_600, json!({"to": "inbox:ana"}))).await;
    let mark = |read| tidings.engine.mark("ana", parse(json!({"all": true, "read": read})));
    let both = tidings.in_one_commit(join(mark(true), mark(false)));
    assert!(tokio::time::timeout(Duration::from_secs(60), both).await.is_ok());
}

#[tokio::test]
async fn a_resumed_inbox_is_in_the_order_that_its_items_came_due() {
    let tidings = Fixture::start();
    tidings.set_paused("inbox", true).await;
    tidings.send("first", json!({"to": "inbox:ana", "timestamp": 2})).await;
    tidings.send("second", json!({"to": "inbox:ana", "timestamp": 1})).await;
    tidings.set_paused("inbox", false).await;
    assert_eq!(tidings.inbox().await, ["second", "first"]);
}

#[tokio::test]
async fn marking_until_a_delayed_item_that_was_deleted_covers_all_that_came_due_before_it() {
    let tidings = Fixture::start();
    tidings.send("delayed", json!({"to": "inbox:ana", "delay": "1h"})).await;
    tidings.send("older", json!({"to": "inbox:ana"})).await;
    tidings.advance(Span::hours(1)).await;
    tidings.engine.delete_item("ana", "delayed").await.unwrap();
    let mark = parse(json!({"all": true, "until": "delayed", "read": true}));
    assert_eq!(tidings.engine.mark("ana", mark).await.unwrap(), counts(1, 0, 0));
}
