//! Consuming from RabbitMQ: each message is stored once, and a bad one holds up no other.

use rustix::process::Signal;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::calls::text;
use crate::mock_outcomes::{ended, outage};
use crate::rabbitmq_peer::{Peer, address, got, shared_url, source};
use crate::server::Server;
use crate::services::unique;

async fn new_queue() -> (Peer, String) {
    let (peer, queue) = (Peer::connect(&shared_url()).await, unique("in"));
    peer.declare_queue(&queue, &[]).await;
    (peer, queue)
}

fn consumer(queue: &str) -> Server {
    Server::with_config(&source(&shared_url(), queue, "format = 'data'"))
}

#[tokio::test]
#[ignore = "needs RabbitMQ: run scripts/test-services"]
async fn a_message_that_comes_again_is_stored_once_if_it_has_an_id() {
    let (peer, queue) = new_queue().await;
    let mut server = consumer(&queue);
    peer.publish(&queue, Some("a"), b"1").await;
    assert_eq!(got(&server, 1).await, ["in:a"]);

    server.kill_and_restart();
    for id in [Some("a"), None, Some(""), Some(""), Some("last")] {
        peer.publish(&queue, id, b"1").await;
    }
    let ids = got(&server, 4).await;
    assert_eq!((ids.len(), ids[3].as_str()), (4, "in:last"), "{ids:?}");
    assert!(server.process.end(Signal::TERM).success());
    assert_eq!(peer.delete_queue(&queue).await, 0);
}

#[tokio::test]
#[ignore = "needs RabbitMQ: run scripts/test-services"]
async fn nothing_is_acked_before_it_is_stored() {
    let (peer, queue) = new_queue().await;
    let mut server = consumer(&queue);
    server.post("/v1/destinations/source:in/pause", json!({})).await.ok();
    for id in 0..50 {
        peer.publish(&queue, Some(&id.to_string()), b"1").await;
    }
    server.assert_nothing_is_ready("got").await;

    server.kill_and_restart();
    server.post("/v1/destinations/source:in/resume", json!({})).await.ok();
    assert_eq!(got(&server, 50).await.len(), 50);
}

#[tokio::test]
#[ignore = "needs RabbitMQ: run scripts/test-services"]
async fn a_body_that_cannot_be_read_ends_dead_while_the_rest_go_on() {
    let (peer, queue) = new_queue().await;
    peer.publish(&queue, Some("before"), b"1").await;
    peer.publish(&queue, Some("java"), b"\xac\xed\x00\x05sr\x00\x08Employee").await;
    peer.publish(&queue, Some("broken"), b"{\"name\":").await;
    peer.publish(&queue, Some("after"), b"2").await;
    let mut server = consumer(&queue);
    assert_eq!(got(&server, 2).await, ["in:before", "in:after"]);

    for (origin, words) in [("java", "serialized Java object"), ("broken", "not valid JSON")] {
        let delivery = ended(&server, &kept(&server, origin).await).await;
        assert_eq!(delivery["status"], "dead");
        assert!(text(&delivery["last_error"]).contains(words), "{delivery}");
    }
    assert!(server.process.end(Signal::TERM).success());
    assert_eq!(peer.delete_queue(&queue).await, 0);
}

/// The id under which the source kept what it could not read.
pub async fn kept(server: &Server, origin: &str) -> String {
    for _ in 0..1_500 {
        let ids = server.logged("destination=source:in").await;
        if let Some(id) = ids.into_iter().find(|id| id.contains(origin)) {
            return id;
        }
        tokio::time::sleep(std::time::Duration::from_millis(20)).await;
    }
    panic!("{origin} was not kept");
}

#[tokio::test]
#[ignore = "needs RabbitMQ: run scripts/test-services"]
async fn a_deleted_queue_is_an_outage_that_ends_when_it_is_back() {
    let (peer, queue) = new_queue().await;
    let server = consumer(&queue);
    peer.publish(&queue, Some("before"), b"1").await;
    assert_eq!(got(&server, 1).await, ["in:before"]);

    peer.delete_queue(&queue).await;
    assert!(outage(&server, "source:in").await.contains(&queue));
    peer.declare_queue(&queue, &[]).await;
    peer.publish(&queue, Some("after"), b"1").await;
    assert_eq!(got(&server, 1).await, ["in:after"]);
}

/// A peer whose every `~~~~` reaches the broker as bytes that are not UTF-8, which lapin cannot send.
async fn garbling_peer() -> Peer {
    let (listener, broker) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), address(&shared_url()));
    let url = shared_url().replace(&broker, &listener.local_addr().unwrap().to_string());
    tokio::spawn(async move {
        let (mut from_peer, mut to_peer) = listener.accept().await.unwrap().0.into_split();
        let (mut from_broker, mut to_broker) =
            TcpStream::connect(broker).await.unwrap().into_split();
        tokio::spawn(async move { tokio::io::copy(&mut from_broker, &mut to_peer).await });
        let mut bytes = [0; 4_096];
        while let Ok(length @ 1..) = from_peer.read(&mut bytes).await {
            if let Some(at) = bytes[..length].windows(4).position(|four| four == b"~~~~") {
                bytes[at..at + 4].fill(0xff);
            }
            to_broker.write_all(&bytes[..length]).await.unwrap();
        }
    });
    Peer::connect(&url).await
}

#[tokio::test]
#[ignore = "needs RabbitMQ: run scripts/test-services"]
async fn unreadable_properties_take_no_other_message_to_a_quorum_queues_delivery_limit() {
    use lapin::types::AMQPValue::{LongInt, LongString};

    let (peer, queue) = (garbling_peer().await, unique("in"));
    let quorum = [("x-queue-type", LongString("quorum".into())), ("x-delivery-limit", LongInt(2))];
    peer.declare_queue(&queue, &quorum).await;
    for id in ["a", "b", "~~~~", "c", "d", "e", "f", "g"] {
        peer.publish(&queue, Some(id), b"1").await;
    }
    let settings = "format = 'data'\nprefetch = 4";
    let server = Server::with_config(&source(&shared_url(), &queue, settings));
    let error = outage(&server, "source:in").await;
    assert!(error.contains("not UTF-8"), "{error}");
    let mut ids = got(&server, 7).await;
    ids.sort();
    assert_eq!(ids, ["in:a", "in:b", "in:c", "in:d", "in:e", "in:f", "in:g"]);
}
