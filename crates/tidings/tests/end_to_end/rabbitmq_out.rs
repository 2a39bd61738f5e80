//! Publishing to RabbitMQ: only what a queue took counts as delivered.

use lapin::types::AMQPValue;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};

use crate::calls::{list, text};
use crate::mock_outcomes::{ended, outage, outcomes};
use crate::mock_tls::{Certificate, plain};
use crate::rabbitmq_peer::{Peer, address, destination, shared_url, source};
use crate::server::{Server, tidings};
use crate::services::unique;

/// Tidings, publishing to an exchange and a queue of one new name, which it returns.
fn publisher(url: &str, settings: &str) -> (Server, String) {
    let name = unique("out");
    (publisher_to(url, &name, settings), name)
}

fn publisher_to(url: &str, name: &str, settings: &str) -> Server {
    let settings = format!("exchange = '{name}'\n{}", settings.replace("NAME", name));
    Server::with_config(&destination(url, &settings))
}

async fn send(server: &Server, id: &str) -> Value {
    server.send(json!({"id": id, "to": "out", "text": "hello"})).await;
    ended(server, id).await
}

#[track_caller]
fn assert_dead(delivery: &Value, words: &str) {
    assert_eq!(delivery["status"], "dead", "{delivery}");
    assert!(text(&delivery["last_error"]).contains(words), "{delivery}");
}

#[tokio::test]
#[ignore = "needs RabbitMQ: run scripts/test-services"]
async fn an_unroutable_message_fails_and_one_replay_delivers_it_once_the_binding_is_mended() {
    let (server, name) = publisher(&shared_url(), "routing_key = 'welcome'\nretry = ['10ms']");
    let peer = Peer::connect(&shared_url()).await;
    peer.declare_topic_exchange(&name).await;
    peer.declare_queue(&name, &[]).await;

    let delivery = send(&server, "m").await;
    assert_dead(&delivery, "unroutable");
    assert_eq!(outcomes(&delivery), ["failed", "failed"]);

    peer.bind(&name, &name, "welcome").await;
    assert_eq!(server.sweep("replay", json!({"destination": "out"})).await, 1);
    assert_eq!(ended(&server, "m").await["status"], "delivered");
    assert_eq!(peer.delete_queue(&name).await, 1);
}

#[tokio::test]
#[ignore = "needs RabbitMQ: run scripts/test-services"]
async fn in_one_batch_each_message_and_routing_key_gets_its_own_outcome() {
    let (server, name) = publisher(&shared_url(), "declare_queue = 'NAME'\nretry = []");
    let to = [json!("out"), json!("out:nowhere"), json!(["out:nowhere", "out"])];
    let message = |n: usize| json!({"id": n.to_string(), "to": to[n % 3], "text": "hello"});
    server.send_all((0..600).map(message)).await;

    for id in 0..600 {
        for delivery in list(&server.ended(&id.to_string()).await["deliveries"]) {
            match text(&delivery["to"]) {
                "out" => assert_eq!(outcomes(delivery), ["delivered"]),
                _ => assert_dead(delivery, "unroutable"),
            }
        }
    }
    assert_eq!(Peer::connect(&shared_url()).await.delete_queue(&name).await, 400);
}

#[tokio::test]
#[ignore = "needs RabbitMQ: run scripts/test-services"]
async fn a_missing_exchange_fails_by_name_until_it_is_there() {
    let (server, name) = publisher(&shared_url(), "retry = []");
    let message = |n: usize| json!({"id": n.to_string(), "to": "out", "text": "hello"});
    server.send_all((0..300).map(message)).await;
    for id in 0..300 {
        let delivery = ended(&server, &id.to_string()).await;
        assert_dead(&delivery, &format!("no exchange '{name}'"));
    }

    let peer = Peer::connect(&shared_url()).await;
    peer.declare_topic_exchange(&name).await;
    peer.declare_queue(&name, &[]).await;
    peer.bind(&name, &name, "#").await;
    assert_eq!(send(&server, "later").await["status"], "delivered");
}

#[tokio::test]
#[ignore = "needs RabbitMQ: run scripts/test-services"]
async fn each_format_arrives_persistent_with_its_id_content_type_and_headers() {
    let peer = Peer::connect(&shared_url()).await;
    let headers = "headers = { __TypeId__ = 'com.example.Employee', version = 2, test = true }";
    for format in ["json", "data", "binary"] {
        let settings = format!("declare_queue = 'NAME'\nformat = '{format}'\n{headers}");
        let (server, name) = publisher(&shared_url(), &settings);
        let data = json!({"name": "Zoë"});
        server.send(json!({"id": "é-1", "to": "out", "data": data, "binary": "AP8="})).await;
        assert_eq!(ended(&server, "é-1").await["status"], "delivered");

        peer.declare_queue(&name, &[]).await;
        let taken = peer.take(&name, 1).await.remove(0);
        let json = || serde_json::from_slice::<Value>(&taken.data).unwrap();
        match format {
            "json" => assert_eq!((&json()["id"], &json()["data"]), (&json!("é-1"), &data)),
            "data" => assert_eq!(json(), data),
            _ => assert_eq!(taken.data, [0, 255]),
        }
        let properties = &taken.properties;
        let subtype = if format == "binary" { "octet-stream" } else { "json" };
        assert_eq!(*properties.content_type(), Some(format!("application/{subtype}").into()));
        assert_eq!(*properties.message_id(), Some("é-1".into()));
        assert_eq!(*properties.delivery_mode(), Some(2));
        let headers = properties.headers().as_ref().unwrap().inner();
        assert_eq!(headers["__TypeId__"], AMQPValue::LongString("com.example.Employee".into()));
        assert_eq!(headers["version"], AMQPValue::LongLongInt(2));
        assert_eq!(headers["test"], AMQPValue::Boolean(true));
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ: run scripts/test-services"]
async fn declare_queue_takes_what_is_there_as_it_is_and_brings_back_what_was_deleted() {
    let name = unique("out");
    let peer = Peer::connect(&shared_url()).await;
    peer.declare_topic_exchange(&name).await;
    peer.declare_queue(&name, &[("x-queue-type", AMQPValue::LongString("quorum".into()))]).await;
    let server = publisher_to(&shared_url(), &name, "declare_queue = 'NAME'\nretry = ['10ms']");
    assert_eq!(outcomes(&send(&server, "first").await), ["delivered"]);

    peer.delete_queue(&name).await;
    assert_eq!(outcomes(&send(&server, "second").await), ["failed", "delivered"]);
    assert_eq!(peer.delete_queue(&name).await, 1);
}

#[tokio::test]
#[ignore = "needs RabbitMQ: run scripts/test-services"]
async fn a_full_queue_that_nacks_fails_the_attempt() {
    let name = unique("out");
    let overflow = AMQPValue::LongString("reject-publish".into());
    let arguments = [("x-max-length", AMQPValue::LongInt(1)), ("x-overflow", overflow)];
    Peer::connect(&shared_url()).await.declare_queue(&name, &arguments).await;
    let server = publisher_to(&shared_url(), &name, "declare_queue = 'NAME'\nretry = []");
    assert_eq!(send(&server, "fits").await["status"], "delivered");
    assert_dead(&send(&server, "too-many").await, "nacked");
}

#[tokio::test]
#[ignore = "needs RabbitMQ: run scripts/test-services"]
async fn a_wrong_password_is_an_outage_that_spends_no_attempt_and_does_not_show() {
    let url = format!("amqp://nobody:wrong-secret@{}", address(&shared_url()));
    let (server, _) = publisher(&url, "retry = []");
    server.send(json!({"id": "m", "to": "out", "text": "hello"})).await;
    let error = outage(&server, "out").await;
    assert!(error.contains("ACCESS_REFUSED") && !error.contains("wrong-secret"), "{error}");
    assert_eq!(server.delivery("m").await["status"], "pending");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs RabbitMQ: run scripts/test-services"]
async fn amqps_works_only_with_a_certificate_that_is_trusted() {
    let (certificate, broker) = (Certificate::of("127.0.0.1"), address(&shared_url()));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let front = listener.local_addr().unwrap().to_string();
    let url = shared_url().replace("amqp:", "amqps:").replace(&broker, &front);
    let trusting = format!("declare_queue = 'NAME'\n{}", certificate.ca_file());
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            if let Ok(mut front) = certificate.secure(plain(stream)).await {
                let mut back = TcpStream::connect(&broker).await.unwrap();
                tokio::spawn(
                    async move { tokio::io::copy_bidirectional(&mut front, &mut back).await },
                );
            }
        }
    });

    assert_eq!(send(&publisher(&url, &trusting).0, "m").await["status"], "delivered");
    let (doubting, _) = publisher(&url, "");
    doubting.send(json!({"to": "out", "text": "hello"})).await;
    let error = outage(&doubting, "out").await;
    assert!(error.contains("certificate"), "{error}");
}

#[tokio::test]
async fn what_could_never_be_published_is_refused_at_accept() {
    let server = Server::with_config(&destination("amqp://127.0.0.1:0", "format = 'data'"));
    for (message, words) in [
        (json!({"to": "out", "data": 1}), "routing_key"),
        (json!({"to": format!("out:{}", "k".repeat(256)), "data": 1}), "255"),
        (json!({"to": "out:key", "text": "hello"}), "format"),
    ] {
        server.post("/v1/messages", message).await.assert_problem(422, &[words]);
    }
}

#[test]
fn a_bad_setting_stops_the_start_and_shows_no_password() {
    let url = "amqp://user:hush@127.0.0.1:0";
    for (url, settings, words) in [
        ("http://user:hush@127.0.0.1:0", "", "amqp://"),
        ("amqp://127.0.0.1:0/hush@127.0.0.1", "", "percent-encode"),
        (url, "ca_file = 'ca.pem'", "amqps://"),
        (url, "declare_queue = ''", "declare_queue"),
        (url, "headers = { list = [1] }", "headers"),
        (url, &format!("exchange = '{}'", "x".repeat(256)), "255"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("tidings.toml"), destination(url, settings)).unwrap();
        let output = tidings(folder.path()).args(["serve", "--listen", "127.0.0.1:0"]).output();
        let error = String::from_utf8(output.unwrap().stderr).unwrap();
        assert!(error.contains(words) && !error.contains("hush"), "{error}");
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ: run scripts/test-services"]
async fn check_finds_a_missing_exchange_or_queue_and_declares_only_what_is_configured() {
    let (url, name, folder) = (shared_url(), unique("check"), tempfile::tempdir().unwrap());
    let check = |settings: &str| {
        let out = destination(&url, &format!("exchange = '{name}'\n{settings}"));
        std::fs::write(folder.path().join("tidings.toml"), out + &source(&url, &name, "")).unwrap();
        let output = tidings(folder.path()).args(["check", "--json"]).output().unwrap();
        let findings: Value = serde_json::from_slice(&output.stdout).unwrap();
        [0, 1].map(|index| {
            let finding = &findings["items"][index];
            assert!(text(&finding["detail"]).contains(&name), "{finding}");
            finding["ok"] == true
        })
    };
    assert_eq!(check(""), [false, false]);
    assert_eq!(check(&format!("declare_queue = '{name}'")), [true, true]);
    assert_eq!(check(""), [true, true]);
}
