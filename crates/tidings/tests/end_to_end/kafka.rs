//! Kafka out and in, against librdkafka's mock cluster in this process.

use std::io::Write;
use std::process::{Command, Stdio};

use rdkafka::mocking::MockCluster;
use rdkafka::producer::DefaultProducerContext;
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use serde_json::{Value, json};

use crate::calls::{pulled_ids, text, texts};
use crate::mock_outcomes::{check, ended, outage, outcomes};
use crate::outbox_and_kafka::{dead, refusal};
use crate::server::Server;

type Mock = MockCluster<'static, DefaultProducerContext>;

fn cluster() -> Mock {
    let mock = MockCluster::new(1).unwrap();
    mock.create_topic("events", 3, 1).unwrap();
    mock
}

fn section(name: &str, mock: &Mock, settings: &str) -> String {
    let brokers = mock.bootstrap_servers();
    format!("[{name}]\nkind = 'kafka'\nbrokers = '{brokers}'\ntopic = 'events'\n{settings}\n")
}

fn source(mock: &Mock) -> String {
    // The mock holds up a new member for as long as a session lasts.
    let options = "options = { 'session.timeout.ms' = '5000', 'heartbeat.interval.ms' = '200' }";
    section("sources.app", mock, &format!("format = 'data'\nto = 'queue:q'\n{options}"))
}

async fn take(server: &Server, count: usize) -> Vec<Value> {
    let mut taken = Vec::new();
    while taken.len() < count {
        let pulled = server.take("q").await;
        server.ack("q", &pulled).await;
        taken.extend(pulled);
    }
    taken
}

#[tokio::test]
async fn a_lane_goes_through_a_topic_in_order_and_a_kill_doubles_nothing() {
    let mock = cluster();
    let mut server = Server::with_config(
        &(section("destinations.out", &mock, "format = 'data'") + &source(&mock)),
    );
    assert!(check(&server).await.0);
    let message = |number: usize| json!({"id": number.to_string(), "to": "out", "order_key": "k", "data": number.to_string()});
    server.send_all((0..50).map(message)).await;
    let expected: Vec<String> = (0..50).map(|number| number.to_string()).collect();
    assert_eq!(texts(&take(&server, 50).await, "/message/data"), expected);
    assert!(text(&ended(&server, "49").await["history"][0]["answer"]).ends_with("offset 49"));

    // Before the offsets are committed, so that the records are read again.
    server.kill_and_restart();
    server.send(message(50)).await;
    assert_eq!(texts(&take(&server, 1).await, "/message/data"), ["50"]);
}

#[tokio::test]
async fn an_outage_spends_no_attempt_and_a_record_that_is_too_large_is_dead() {
    let mock = cluster();
    mock.broker_down(1).unwrap();
    let server =
        Server::with_config(&section("destinations.out", &mock, "retry = []\ntimeout = '4s'"));
    server.send(json!({"id": "a", "to": "out", "text": "hi"})).await;
    assert!(outage(&server, "out").await.contains("cannot reach Kafka"));
    mock.broker_up(1).unwrap();
    assert_eq!(outcomes(&ended(&server, "a").await), ["down", "delivered"]);

    mock.request_errors(
        RDKafkaApiKey::Produce,
        &[RDKafkaRespErr::RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE],
    );
    server.send(json!({"id": "b", "to": "out", "text": "hi"})).await;
    assert_eq!(outcomes(&ended(&server, "b").await), ["rejected"]);
}

#[test]
fn settings_that_would_lose_records_are_refused_and_values_are_not_quoted() {
    let mock = cluster();
    let said =
        |name, options: &str| refusal(&section(name, &mock, &format!("options = {{ {options} }}")));
    assert!(said("destinations.out", "acks = '0'").contains("acks"));
    assert!(said("sources.app", "'enable.auto.offset.store' = 'true'").contains("offset.store"));
    let mistyped = said("destinations.out", "'sasl.pasword' = 'hunter2'");
    assert!(mistyped.contains("sasl.pasword") && !mistyped.contains("hunter2"), "{mistyped}");
}

fn kcat(mock: &Mock, arguments: &[&str], input: &str) -> String {
    let mut kcat = Command::new("kcat");
    kcat.args(["-q", "-b", &mock.bootstrap_servers(), "-t", "events"]).args(arguments);
    let mut child = kcat.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success());
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
#[ignore = "needs kcat: run scripts/test-services"]
async fn another_client_reads_the_key_the_headers_and_the_body() {
    let mock = cluster();
    let server = Server::with_config(&section(
        "destinations.out",
        &mock,
        "format = 'data'\nheaders = { app = 'hr' }",
    ));
    server.send(json!({"id": "a", "to": "out:user 7", "data": {"名": 1}})).await;
    assert_eq!(ended(&server, "a").await["status"], "delivered");
    let read = kcat(&mock, &["-C", "-c", "1", "-o", "beginning", "-f", "%k|%h|%s"], "");
    assert_eq!(read, r#"user 7|app=hr,message_id=a|{"名":1}"#);
}

#[tokio::test]
#[ignore = "needs kcat: run scripts/test-services"]
async fn records_from_before_the_start_are_read_and_a_broken_one_holds_up_nothing() {
    let mock = cluster();
    kcat(&mock, &["-P", "-p", "1"], "1\n{broken\n3\n");
    let server = Server::with_config(&source(&mock));
    let ids = pulled_ids(&take(&server, 2).await);
    assert!(ids[0].starts_with("app:1:0:") && ids[1].starts_with("app:1:2:"), "{ids:?}");
    assert!(text(&dead(&server).await["last_error"]).contains("not valid JSON"));
}
