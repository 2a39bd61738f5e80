//! RabbitMQ is killed, or short of memory.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::mock_outcomes::{ended, outage, outcomes};
use crate::rabbitmq_peer::{Peer, destination, got, source};
use crate::server::Server;
use crate::services::Private;

fn message(id: impl ToString) -> Value {
    json!({"id": id.to_string(), "to": "out", "data": 1})
}

/// What goes to `out` comes back through the source.
fn round_trip(url: &str, settings: &str) -> Server {
    let retry = "retry = ['50ms', '50ms', '50ms']";
    let out = format!("declare_queue = 'loop'\nformat = 'data'\n{retry}\n{settings}");
    Server::with_config(&(destination(url, &out) + &source(url, "loop", "format = 'data'")))
}

#[tokio::test]
#[ignore = "needs RabbitMQ: run scripts/test-services"]
async fn when_the_broker_is_killed_under_load_both_ends_resume_and_nothing_is_lost() {
    const COUNT: usize = 6_000;
    let broker = Private::start(&["rabbitmq"]);
    let url = broker.setting("TIDINGS_TEST_AMQP");
    Peer::connect(&url).await.declare_queue("loop", &[]).await;
    let server = round_trip(&url, "exchange = 'loop'\nrate = '1500/s'");
    server.send_all((0..COUNT).map(message)).await;
    let mut ids = got(&server, 500).await;

    broker.kill("rabbitmq");
    outage(&server, "out").await;
    outage(&server, "source:in").await;
    broker.start_again("rabbitmq");

    ids.extend(got(&server, COUNT - ids.len()).await);
    assert_eq!(ids.len(), COUNT);
    assert_eq!(
        HashSet::from_iter(ids),
        (0..COUNT).map(|n| format!("in:{n}")).collect::<HashSet<_>>()
    );
}

#[tokio::test]
#[ignore = "needs RabbitMQ: run scripts/test-services"]
async fn an_alarm_holds_the_destination_without_spending_attempts_while_the_source_goes_on() {
    let broker = Private::start(&["rabbitmq"]);
    let url = broker.setting("TIDINGS_TEST_AMQP");
    let peer = Peer::connect(&url).await;
    peer.declare_queue("loop", &[]).await;
    peer.declare_queue("seen", &[]).await;
    let server = round_trip(&url, "timeout = '2s'");
    server.post("/v1/destinations/source:in/pause", json!({})).await.ok();
    // More than the source prefetches, so that the broker must read its acks during the alarm.
    server.send_all((0..1_500).map(message)).await;
    for id in 0..1_500 {
        assert_eq!(ended(&server, &id.to_string()).await["status"], "delivered");
    }
    let send = async |id: &str| server.send(json!({"id": id, "to": "out:seen", "data": 1})).await;

    broker.rabbitmqctl(&["set_vm_memory_high_watermark", "absolute", "1"]);
    // The broker tells a connection of the alarm only when it publishes.
    send("caught").await;
    let error = outage(&server, "out").await;
    assert!(error.contains("alarm"), "{error}");
    send("held").await;
    send("cancelled").await;
    server.post("/v1/destinations/source:in/resume", json!({})).await.ok();
    assert_eq!(got(&server, 1_500).await.len(), 1_500);
    server.delete("/v1/messages/cancelled").await.ok();

    broker.rabbitmqctl(&["set_vm_memory_high_watermark", "0.6"]);
    assert_eq!(ended(&server, "caught").await["status"], "delivered");
    let held = ended(&server, "held").await;
    assert_eq!((&held["status"], &held["attempts"]), (&json!("delivered"), &json!(1)), "{held}");
    // The first attempt of "caught" was on the wire already, and may arrive beside its retry.
    assert!(matches!(peer.delete_queue("seen").await, 2 | 3));

    // A blocked connection that dies is replaced too.
    broker.rabbitmqctl(&["set_vm_memory_high_watermark", "absolute", "1"]);
    server.send(message("killed")).await;
    outage(&server, "out").await;
    broker.kill("rabbitmq");
    broker.start_again("rabbitmq");
    assert_eq!(outcomes(&ended(&server, "killed").await).last().unwrap(), "delivered");
}
