//! A store may be across a network, so a larger batch must not take more calls.

use serde_json::{Value, json};
use tidings_core::job::Action;
use tidings_core::policy::Policy;

use crate::fixture::{ANY_RETRY, Fixture, message};

/// Also gets upkeep done, so that it does not join the next step by the real clock.
async fn calls_since(tidings: &Fixture) -> Vec<&'static str> {
    let calls = tidings.store.take_calls();
    tidings.engine.check().await.unwrap();
    calls
}

/// The store's calls for each step, where every one of `size` lanes has three messages.
async fn calls(size: usize, fields: impl Fn(usize) -> Value) -> Vec<Vec<&'static str>> {
    let tidings = Fixture::start();
    let mut steps = Vec::new();
    let mut note = async || steps.push(calls_since(&tidings).await);
    note().await;
    let messages = (0..3 * size).map(|index| message(&index.to_string(), fields(index % size)));
    tidings.send_all(messages).await;
    note().await;
    let pulled = tidings.pull_with(json!({"max": 2 * size})).await;
    assert_eq!(pulled.len(), 2 * size);
    note().await;
    tidings.retry(&pulled).await;
    note().await;
    tidings.advance(ANY_RETRY).await;
    note().await;
    let pulled = tidings.pull_with(json!({"max": 2 * size})).await;
    note().await;
    assert_eq!(tidings.ack(&pulled).await, []);
    note().await;
    steps
}

async fn assert_size_makes_no_difference(fields: impl Fn(usize) -> Value) {
    assert_eq!(calls(100, &fields).await, calls(2, &fields).await);
}

#[tokio::test]
async fn calls_do_not_grow_with_the_number_of_messages() {
    assert_size_makes_no_difference(|_| json!({})).await;
}

#[tokio::test]
async fn calls_do_not_grow_with_the_number_of_lanes() {
    assert_size_makes_no_difference(|lane| json!({"order_key": lane.to_string()})).await;
}

#[tokio::test]
async fn calls_do_not_grow_with_the_number_of_inboxes_and_queues() {
    let to = |name| json!({"to": ["queue:q", format!("inbox:{name}"), format!("queue:{name}")]});
    assert_size_makes_no_difference(to).await;
}

#[tokio::test]
async fn calls_do_not_grow_with_the_number_of_acks() {
    assert_size_makes_no_difference(|_| json!({"ack_to": "queue:acks"})).await;
    let in_lanes = |lane: usize| json!({"ack_to": "queue:acks", "order_key": lane.to_string()});
    assert_size_makes_no_difference(in_lanes).await;
}

#[tokio::test]
async fn calls_do_not_grow_with_the_number_of_broken_runs() {
    let calls = async |lanes: usize| {
        let tidings = Fixture::start();
        let fields = |index| json!({"order_key": format!("{}", index % lanes)});
        tidings.send_all((0..2 * lanes).map(|at| message(&at.to_string(), fields(at)))).await;
        let pulled = tidings.pull().await;
        calls_since(&tidings).await;
        tidings.retry(&pulled[..lanes]).await;
        tidings.store.take_calls().len()
    };
    assert_eq!(calls(50).await, calls(2).await);
}

#[tokio::test]
async fn calls_do_not_grow_with_the_number_of_inboxes_recalled_from() {
    let calls = async |inboxes: usize| {
        let tidings = Fixture::start();
        let to: Vec<String> = (0..inboxes).map(|name| format!("inbox:{name}")).collect();
        tidings.send("a", json!({"to": to})).await;
        calls_since(&tidings).await;
        tidings.engine.recall("a").await.unwrap();
        tidings.store.take_calls().len()
    };
    assert_eq!(calls(50).await, calls(2).await);
}

#[tokio::test]
async fn calls_do_not_grow_with_the_number_of_recipients_that_are_asked_about() {
    let to = |name: usize| json!({"address": "queue:q", "recipient": name.to_string()});
    assert_size_makes_no_difference(|name| json!({"to": to(name)})).await;
}

/// The queue stands in for a mail server, so that the test says how much is pulled at once.
#[tokio::test]
async fn calls_do_not_grow_with_the_number_of_mails_that_are_skipped_gathered_or_replayed() {
    let calls = async |people: usize| {
        let policy = Policy { is_mail: true, ..Policy::default() };
        let tidings =
            Fixture::with_options(|options| options.policies.set("queue:q".into(), policy));
        let mut messages = Vec::new();
        for name in (0..2 * people).map(|name| name.to_string()) {
            if messages.len() < 2 * people {
                tidings.set_profile(&name, json!({"email": format!("{name}@example.com")})).await;
            }
            let to = json!({"to": {"address": "queue:q", "recipient": name, "digest": "1s"}});
            messages.extend(["a", "b"].map(|id| message(&format!("{name}{id}"), to.clone())));
        }
        tidings.send_all(messages).await;
        tidings.advance(ANY_RETRY).await;
        calls_since(&tidings).await;
        let pulled = tidings.pull().await;
        assert_eq!(pulled.len(), 2 * people);
        let mut steps = vec![calls_since(&tidings).await];
        tidings.reject(&pulled).await;
        steps.push(calls_since(&tidings).await);
        tidings.sweep(Action::Replay, json!({"destination": "queue:q"})).await;
        steps.push(calls_since(&tidings).await);
        steps
    };
    assert_eq!(calls(20).await, calls(2).await);
}
