use serde_json::{Value, json};
use tidings_core::ack::Acked;
use tidings_core::delivery::Status;
use tidings_core::time::Span;
use tidings_engine::Leased;

use crate::fixture::{ANY_RETRY, Fixture, ids, message, parse};

fn start() -> Fixture {
    Fixture::with_options(|options| {
        options.policies.set("queue:q".into(), parse(json!({"order_by": "queue"})));
        options.ack_to.insert("chat".into(), "queue:acks".into());
    })
}

async fn pull_acks(tidings: &Fixture) -> Vec<Leased> {
    tidings.engine.pull("acks", parse(json!({}))).await.unwrap()
}

fn acked(pulled: &[Leased]) -> Vec<String> {
    pulled
        .iter()
        .map(|one| Acked::in_message(&one.message.content().unwrap()).unwrap().id)
        .collect()
}

#[tokio::test]
async fn acks_keep_the_order_of_their_lane_through_failures_on_both_sides() {
    let tidings = start();
    for (id, timestamp) in [("3", 2), ("1", 1), ("4", 2), ("2", 1)] {
        tidings.send(id, json!({"service": "chat", "timestamp": timestamp})).await;
    }
    for _ in 0..2 {
        tidings.retry(&tidings.pull().await[..1]).await;
        assert!(pull_acks(&tidings).await.is_empty());
        tidings.advance(ANY_RETRY).await;
    }
    let mut pulled = tidings.pull().await;
    assert_eq!(ids(&pulled), ["1", "2", "3", "4"]);
    pulled.reverse();
    tidings.ack(&pulled).await;

    let tidings = tidings.restart().await;
    let failure = json!({"retry": [{"token": pull_acks(&tidings).await[0].token}]});
    tidings.engine.settle("acks", parse(failure)).await.unwrap();
    assert!(pull_acks(&tidings).await.is_empty());
    tidings.advance(ANY_RETRY).await;
    assert_eq!(acked(&pull_acks(&tidings).await), ["1", "2", "3", "4"]);
    assert_eq!(
        tidings.outcome("1").await,
        (Status::Delivered, 3),
        "a failing ack does not run the handler again"
    );
}

#[tokio::test]
async fn there_is_one_ack_for_each_delivery_made_and_none_for_an_ack() {
    let tidings = start();
    tidings.send("a", json!({"to": ["inbox:ana", "queue:q"], "ack_to": "queue:acks"})).await;
    tidings.send("own", json!({"type": "ack", "service": "chat", "ack_to": "queue:acks"})).await;
    let pulled = tidings.pull().await;
    for _ in 0..2 {
        tidings.ack(&pulled).await;
    }
    tidings.engine.recall("a").await.unwrap();
    let data = |one: &Leased| {
        serde_json::from_str(one.message.content().unwrap().data.unwrap().get()).unwrap()
    };
    let acks: Vec<Value> = pull_acks(&tidings).await.iter().map(data).collect();
    assert_eq!(acks, [json!({"id": "a", "to": "inbox:ana"}), json!({"id": "a", "to": "queue:q"})]);

    for ack_to in ["inbox:ana", "nowhere", "queue:"] {
        let refused = tidings.engine.send(message("b", json!({"ack_to": ack_to}))).await;
        assert!(refused.unwrap_err().to_string().starts_with("ack_to"), "{ack_to}");
    }
}

#[tokio::test]
async fn a_heartbeat_is_noted_and_not_stored() {
    let tidings = start();
    let heartbeat = || parse(json!({"id": "h", "type": "heartbeat", "service": "b"}));
    tidings.send("a", json!({"service": "a"})).await;
    let first = tidings.now();
    for _ in 0..2 {
        tidings.advance(Span(5)).await;
        assert!(!tidings.engine.send(heartbeat()).await.unwrap().duplicate);
    }
    let heard = tidings.engine.services().await.unwrap();
    assert_eq!(heard, [("a".into(), first), ("b".into(), tidings.now())]);
    assert_eq!(tidings.log(json!({})).await.len(), 1);
}
