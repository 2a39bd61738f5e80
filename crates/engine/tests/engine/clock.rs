//! The clock steps back an hour.

use serde_json::json;
use tidings_core::job::Action;
use tidings_core::message::Message;
use tidings_core::time::Span;

use crate::fixture::{Fixture, START};

const BACK: Span = Span::hours(-1);

#[tokio::test]
async fn order_holds_and_what_was_ready_still_goes_out() {
    for key in [None, Some("k")] {
        let tidings = Fixture::start();
        let fields = json!({"to": ["queue:q", "inbox:ana"], "order_key": key});
        tidings.send("before", fields.clone()).await;
        tidings.advance(BACK).await;
        tidings.send("after", fields.clone()).await;
        let tidings = tidings.restart().await;
        tidings.send("restarted", fields).await;
        assert_eq!(tidings.work().await, ["before", "after", "restarted"]);
        assert_eq!(tidings.inbox().await, ["restarted", "after", "before"]);
    }
}

#[tokio::test]
async fn a_lane_that_ran_empty_does_not_call_its_next_message_late() {
    let tidings = Fixture::start();
    tidings.send_to_lane("k", &["before"]).await;
    tidings.work().await;
    tidings.advance(BACK).await;
    tidings.send_to_lane("k", &["after"]).await;
    assert!(!tidings.pull().await[0].late);
}

#[tokio::test]
async fn messages_of_the_same_instant_twice_over_stay_apart() {
    let mut tidings = Fixture::start();
    let mut sent = Vec::new();
    for step in [BACK, Span::hours(1), BACK, Span::ZERO] {
        let accepted = tidings.engine.send(Message::to("queue:q")).await.unwrap();
        assert!(!accepted.duplicate);
        sent.push(accepted.id.to_string());
        tidings.advance(step).await;
        tidings = tidings.restart().await;
    }
    assert_eq!(tidings.work().await, sent);
}

#[tokio::test]
async fn since_and_until_go_by_the_time_of_accept() {
    let tidings = Fixture::start();
    tidings.send("before", json!({})).await;
    tidings.advance(BACK).await;
    tidings.send("after", json!({})).await;
    let (tidings, back) = (tidings.restart().await, START + BACK);
    for (query, expected) in [
        (json!({"since": back}), &["after", "before"][..]),
        (json!({"since": back + Span(1)}), &["before"]),
        (json!({"until": back}), &[]),
        (json!({"since": back, "until": back + Span(1)}), &["after"]),
        (json!({"until": START}), &["after"]),
        (json!({"until": START + Span(1)}), &["after", "before"]),
    ] {
        let log = tidings.log(query.clone()).await;
        let found: Vec<&str> = log.iter().map(|entry| &*entry.message_id).collect();
        assert_eq!(found, expected, "{query}");
    }
    assert_eq!(tidings.sweep(Action::Cancel, json!({"until": back + Span(1)})).await, 1);
    assert_eq!(tidings.work().await, ["before"]);
}

#[tokio::test]
async fn keyless_order_holds_after_a_step_back_and_a_message_to_two_queues() {
    let tidings = Fixture::start();
    tidings.send("pending", json!({"to": "queue:other"})).await;
    tidings.advance(Span::hours(-1)).await;
    tidings.send("first", json!({"to": ["queue:other", "queue:q"]})).await;
    tidings.send("second", json!({})).await;
    assert_eq!(tidings.work().await, ["first", "second"]);
}
