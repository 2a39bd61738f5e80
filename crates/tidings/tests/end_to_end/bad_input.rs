//! Bad input gets a problem that names its cause, and nothing is stored.

use reqwest::Method;
use serde_json::{Value, json};

use crate::calls::counts;
use crate::server::{Answer, Server, answer};

const MIB: usize = 1 << 20;

async fn post_bytes(server: &Server, path: &str, body: impl Into<Vec<u8>>) -> Answer {
    answer(server.request(Method::POST, path).body(body.into())).await
}

fn message_with(field: &str, value: Value) -> Value {
    let mut message = json!({"id": "a", "to": "inbox:alice"});
    message[field] = value;
    message
}

async fn assert_nothing_is_stored(server: &Server) {
    assert_eq!(server.logged("").await, [""; 0]);
    assert_eq!(server.counts("alice").await, counts(0, 0, 0));
    assert_eq!(server.get("/v1/messages/a").await.status, 404);
}

#[tokio::test]
async fn broken_json_is_refused_with_its_place() {
    let server = Server::start();
    let bodies: [&[u8]; 4] = [
        br#"{"id": "a", "to": "inbox:alice""#,
        br#"{"id": "a", "to": "inbox:alice"} {}"#,
        b"{\"id\": \"a\", \"to\": \"inbox:alice\", \"text\": \"\xff\"}",
        b"id=a&to=inbox:alice",
    ];
    for body in bodies {
        post_bytes(&server, "/v1/messages", body).await.assert_problem(400, &["JSON", "column"]);
    }
    assert_nothing_is_stored(&server).await;
}

#[tokio::test]
async fn a_bad_field_of_a_message_is_named() {
    let server = Server::start();
    let too_many = Vec::from_iter((0..1_001).map(|index| format!("inbox:{index}")));
    for (field, value, cause) in [
        ("colour", json!("red"), "unknown field"),
        ("sender", json!({"colour": "red"}), "colour"),
        ("to", Value::Null, "missing"),
        ("to", json!([]), "missing"),
        ("to", json!(["inbox:alice", "pigeon:ana"]), "unknown destination \"pigeon\""),
        ("to", json!("inbox:"), "name"),
        ("to", json!(too_many), "1000"),
        ("id", json!("x".repeat(201)), "200"),
        ("id", json!("a\nb"), "control character"),
        ("title", json!(7), "string"),
        ("binary", json!("not base 64!"), "Base64"),
        ("delay", json!("soon"), "duration"),
        ("delay", json!("-1s"), "duration"),
        ("ttl", json!(30), "duration"),
        ("ttl", json!("0s"), "zero"),
        ("send_at", json!("2027-01-02T08:00:00"), "offset"),
        ("timestamp", json!(1.5), "integer"),
    ] {
        let refused = server.post("/v1/messages", message_with(field, value)).await;
        refused.assert_problem(422, &[field, cause]);
    }
    let both = json!({"id": "a", "to": "inbox:alice", "delay": "1s", "send_at": 1});
    server.post("/v1/messages", both).await.assert_problem(422, &["delay", "send_at"]);
    assert_nothing_is_stored(&server).await;
}

#[tokio::test]
async fn a_message_may_come_close_to_one_mib_and_not_pass_it() {
    let server = Server::start();
    for field in ["text", "data"] {
        let large = message_with(field, json!("x".repeat(MIB + 1)));
        server.post("/v1/messages", large).await.assert_problem(413, &["message", "1 MiB"]);
    }
    assert_nothing_is_stored(&server).await;
    server.send(message_with("text", json!("x".repeat(MIB - 1_000)))).await;
}

#[tokio::test]
async fn a_request_over_sixteen_mib_is_refused() {
    let server = Server::start();
    let message = format!(r#"{{"to": "inbox:alice", "text": "{}"}}"#, "x".repeat(MIB / 2));
    let batch = format!(r#"{{"messages": [{}]}}"#, vec![message; 33].join(","));
    post_bytes(&server, "/v1/batches", batch).await.assert_problem(413, &["request", "16 MiB"]);
    assert_nothing_is_stored(&server).await;
}

#[tokio::test]
async fn a_batch_over_ten_thousand_deliveries_is_refused() {
    let server = Server::start();
    let alone = json!({"to": "inbox:alice"});
    let wide = json!({"to": Vec::from_iter((0..1_000).map(|index| format!("inbox:{index}")))});
    for messages in [vec![&alone; 10_001], [vec![&wide; 10], vec![&alone]].concat()] {
        let refused = server.post("/v1/batches", json!({"messages": messages})).await;
        refused.assert_problem(413, &["deliveries", "10000"]);
    }
    assert_nothing_is_stored(&server).await;
}

#[tokio::test]
async fn data_may_nest_sixty_four_levels_and_no_deeper() {
    let server = Server::start();
    let send = async |depth| {
        let data = "[".repeat(depth) + &"]".repeat(depth);
        let message = format!(r#"{{"id": "a", "to": "inbox:alice", "data": {data}}}"#);
        post_bytes(&server, "/v1/messages", message).await
    };
    for depth in [65, 20_000] {
        send(depth).await.assert_problem(422, &["data", "64"]);
    }
    assert_nothing_is_stored(&server).await;
    assert_eq!(send(64).await.status, 201);
}

#[tokio::test]
async fn a_bad_query_is_named() {
    let server = Server::start();
    for (path, status, words) in [
        ("deliveries?cursor=nonsense!", 422, ["cursor", "next"]),
        ("deliveries?status=lost", 400, ["status", "pending"]),
        ("deliveries?destination=pigeon", 422, ["destination", "pigeon"]),
        ("deliveries?since=yesterday", 400, ["since", "RFC 3339"]),
        ("deliveries?limit=0", 422, ["limit", "1000"]),
        ("deliveries?colour=red", 400, ["colour", "unknown"]),
        ("inboxes/alice/items?cursor=nonsense!", 422, ["cursor", "next"]),
        ("inboxes/alice/items?limit=1001", 422, ["limit", "1000"]),
        ("inboxes/alice/items?unread=maybe", 400, ["unread", "true"]),
        ("messages/a?wait=soon", 400, ["wait", "duration"]),
        ("messages/a?wait=1h", 422, ["wait", "5m"]),
    ] {
        server.get(&format!("/v1/{path}")).await.assert_problem(status, &words);
    }
}

#[tokio::test]
async fn a_bad_call_is_named_and_changes_nothing() {
    let server = Server::start();
    server.send(json!({"id": "held", "to": ["queue:jobs", "inbox:alice"]})).await;
    let token = &server.take("jobs").await[0]["token"];
    server.send(json!({"id": "ready", "to": "queue:jobs"})).await;
    let before = server.get("/v1/deliveries").await.ok();
    for (path, body, words) in [
        ("queues/jobs/pull", json!({"max": 0}), ["max", "1000"]),
        ("queues/jobs/pull", json!({"wait": "soon"}), ["wait", "duration"]),
        ("queues/jobs/pull", json!({"lease": "0s"}), ["lease", "12h"]),
        ("queues/jobs/pull", json!({"colour": "red"}), ["colour", "unknown"]),
        ("queues/jobs/settle", json!({"ack": [token, "nonsense"]}), ["ack[1]", "not a token"]),
        ("queues/jobs/settle", json!({"ack": [token], "retry": [{}]}), ["retry[0]", "token"]),
        ("inboxes/alice/mark", json!({"read": true}), ["ids", "all"]),
        ("inboxes/alice/mark", json!({"all": true}), ["read", "archived"]),
        ("deliveries/replay", json!({}), ["destination", "message_ids"]),
        ("deliveries/cancel", json!({"status": "pending"}), ["destination", "message_ids"]),
        ("destinations/pigeon/pause", json!({}), ["unknown destination", "pigeon"]),
    ] {
        server.post(&format!("/v1/{path}"), body).await.assert_problem(422, &words);
    }
    assert_eq!(server.get("/v1/deliveries").await.ok(), before);
    assert_eq!(server.counts("alice").await, counts(1, 1, 1));
}

#[tokio::test]
async fn what_does_not_exist_is_named() {
    let server = Server::start();
    for path in ["/v1/ghost", "/v1/messages/ghost", "/v1/jobs/ghost", "/v1/inboxes/a/items/ghost"] {
        server.get(path).await.assert_problem(404, &["ghost"]);
    }
    server.delete("/v1/messages/ghost").await.assert_problem(404, &["ghost"]);
    server.delete("/v1/batches").await.assert_problem(405, &["DELETE"]);
}

#[tokio::test]
async fn slips_that_would_do_the_wrong_thing_in_silence_are_refused() {
    let server = Server::start();
    let message = json!({"to": "inbox:ana"});
    server.post("/v1/messages?delay=1h", message.clone()).await.assert_problem(400, &["delay"]);
    let cancel = server.post("/v1/deliveries/cancel?dry_run=true", message.clone()).await;
    cancel.assert_problem(400, &["dry_run"]);
    server.get("/v1/inboxes/ana/counts?category=a").await.assert_problem(400, &["category"]);
    server.post("/v1/batches", json!([message])).await.assert_problem(422, &["messages"]);
    server.post("/v1/queues/queue:q/pull", json!({})).await.assert_problem(422, &["twice"]);
    server
        .post("/v1/queues/q/pull", json!({"types": ["TEXT_MESSAGE"]}))
        .await
        .assert_problem(422, &["text"]);
    for (message, word) in [
        (json!({"to": "inbox: ana"}), "space"),
        (json!({"to": "queue:a, inbox:b"}), "several"),
        (json!({"to": "inbox:ana", "send_at": 1_900_000_000}), "seconds"),
    ] {
        server.post("/v1/messages", message).await.assert_problem(422, &[word]);
    }
    assert!(server.logged("").await.is_empty());
}
