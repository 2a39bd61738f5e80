//! A message is stored once, as it was sent, and goes out when it is due.

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};

use crate::calls::{counts, list, millis, pulled_ids, text, texts};
use crate::server::{Answer, Server, answer};

async fn post_with_key(server: &Server, path: &str, key: &str, json: &Value) -> Answer {
    answer(server.request(Method::POST, path).header("Idempotency-Key", key).json(json)).await
}

#[tokio::test]
async fn fifty_clients_sending_one_id_at_once_make_one_delivery() {
    let server = Server::start();
    let message = json!({"id": "once", "to": "queue:jobs", "text": "hi"});
    let answers = join_all((0..50).map(|_| server.post("/v1/messages", message.clone()))).await;
    let count = |status, duplicate| {
        let json = json!({"id": "once", "duplicate": duplicate});
        answers.iter().filter(|answer| answer.status == status && answer.json == json).count()
    };
    assert_eq!((count(201, false), count(200, true)), (1, 49));
    assert_eq!(server.logged("").await, ["once"]);
    assert_eq!(pulled_ids(&server.take("jobs").await), ["once"]);
}

#[tokio::test]
async fn a_taken_id_is_a_duplicate_or_a_conflict_also_after_a_restart() {
    let mut server = Server::start();
    let original = json!({"id": "a", "to": "inbox:alice", "text": "hi", "timestamp": 1});
    server.send(original.clone()).await;
    let with = |field: &str, value: Value| {
        let mut message = original.clone();
        message[field] = value;
        message
    };
    for _ in 0..2 {
        for same in [original.clone(), with("timestamp", json!(2)), with("title", Value::Null)] {
            let accepted = server.post("/v1/messages", same).await.ok();
            assert_eq!(accepted, json!({"id": "a", "duplicate": true}));
        }
        for other in [with("text", json!("bye")), with("to", json!("inbox:bob"))] {
            server.post("/v1/messages", other).await.assert_problem(409, &["id", "\"a\""]);
        }
        server.kill_and_restart();
    }
    let stored = server.get("/v1/messages/a").await.ok();
    assert_eq!((&stored["text"], &stored["timestamp"]), (&json!("hi"), &json!(1)));
    assert_eq!(server.logged("").await, ["a"]);
}

#[tokio::test]
async fn a_message_without_an_id_gets_a_new_one() {
    let server = Server::start();
    let mut ids = Vec::new();
    for id in [Value::Null, json!(""), json!("")] {
        let accepted = server.post("/v1/messages", json!({"id": id, "to": "inbox:alice"})).await;
        assert_eq!(accepted.status, 201);
        ids.insert(0, text(&accepted.json["id"]).to_owned());
    }
    assert_eq!(server.inbox("alice", "").await, ids);
}

#[tokio::test]
async fn an_idempotency_key_stands_for_the_id() {
    let server = Server::start();
    let send = async |message| post_with_key(&server, "/v1/messages", "k", &message).await;
    let first = send(json!({"to": "inbox:alice"})).await;
    assert_eq!((first.status, text(&first.json["id"])), (201, "k"));
    assert_eq!(send(json!({"to": "inbox:alice"})).await.ok()["duplicate"], true);
    send(json!({"to": "inbox:bob"})).await.assert_problem(409, &["\"k\""]);
    send(json!({"id": "other", "to": "inbox:bob"})).await.assert_problem(422, &["Idempotency-Key"]);
    assert_eq!(server.logged("").await, ["k"]);
}

#[tokio::test]
async fn a_batch_sent_again_with_its_idempotency_key_doubles_nothing() {
    let server = Server::start();
    let batch = json!({"messages": [{"to": "inbox:alice"}, {"to": "inbox:alice"}]});
    assert_eq!(post_with_key(&server, "/v1/batches", "k", &batch).await.status, 201);
    assert_eq!(post_with_key(&server, "/v1/batches", "k", &batch).await.status, 200);
    assert_eq!(server.counts("alice").await, counts(2, 2, 2));
}

#[tokio::test]
async fn a_batch_is_answered_in_order() {
    let server = Server::start();
    let message = |id| json!({"id": id, "to": "queue:jobs"});
    server.send(message("old")).await;
    let messages = ["b", "old", "a", "b"].map(message);
    let accepted = server.post("/v1/batches", json!({"messages": messages})).await;
    let results = [("b", false), ("old", true), ("a", false), ("b", true)]
        .map(|(id, duplicate)| json!({"id": id, "duplicate": duplicate}));
    assert_eq!((accepted.status, accepted.json), (201, json!({"results": results})));
    assert_eq!(pulled_ids(&server.take("jobs").await), ["old", "b", "a"]);
}

#[tokio::test]
async fn one_bad_message_keeps_its_whole_batch_out_and_is_named_by_index() {
    let server = Server::start();
    let good = |id| json!({"id": id, "to": ["inbox:alice", "queue:jobs"]});
    server.send(json!({"id": "old", "to": "inbox:bob"})).await;
    for (bad, status) in [
        (json!({"to": "nowhere"}), 422),
        (json!({"to": "inbox:alice", "colour": "red"}), 422),
        (json!({"to": "inbox:alice", "text": "x".repeat(1 << 20)}), 413),
        (good("old"), 409),
        (json!({"id": "a", "to": "inbox:bob"}), 409),
    ] {
        let batch = json!({"messages": [good("a"), good("b"), bad, good("c")]});
        server.post("/v1/batches", batch).await.assert_problem(status, &["messages[2]"]);
    }
    assert_eq!(server.logged("").await, ["old"]);
    assert_eq!(server.counts("alice").await, counts(0, 0, 0));
    server.send(good("a")).await;
}

#[tokio::test]
async fn a_repeated_address_counts_once() {
    let server = Server::start();
    server.send(json!({"id": "a", "to": ["inbox:alice", "inbox:bob", "inbox:alice"]})).await;
    let status = server.ended("a").await;
    assert_eq!(texts(list(&status["deliveries"]), "/to"), ["inbox:alice", "inbox:bob"]);
    assert_eq!(server.inbox("alice", "").await, ["a"]);
}

#[tokio::test]
async fn a_timestamp_is_rfc_3339_or_milliseconds_and_never_delays() {
    let server = Server::start();
    let (instant, far_ahead) = (json!(1_798_848_000_000_i64), json!(253_370_764_800_000_i64));
    for (given, kept) in [
        (&json!("2027-01-02T08:00:00+08:00"), &instant),
        (&instant, &instant),
        (&json!(3), &json!(3)),
        (&json!("9999-01-01T00:00:00Z"), &far_ahead),
    ] {
        server.send(json!({"to": "queue:jobs", "timestamp": given})).await;
        assert_eq!(server.take("jobs").await[0]["message"]["timestamp"], *kept);
    }
}

#[tokio::test]
async fn data_reaches_the_log_the_inbox_and_the_worker_unchanged() {
    let mut server = Server::start();
    // As text, because a parser here would round the numbers.
    let data = r#"{"z":9007199254740993,"a":[-123456789012345678901234567890,1.50,1e400],"é":"¥"}"#;
    let message = format!(r#"{{"id": "a", "to": ["inbox:alice", "queue:jobs"], "data": {data}}}"#);
    assert_eq!(
        answer(server.request(Method::POST, "/v1/messages").body(message)).await.status,
        201
    );
    server.kill_and_restart();
    for (method, path) in [
        (Method::GET, "/v1/messages/a"),
        (Method::GET, "/v1/inboxes/alice/items"),
        (Method::POST, "/v1/queues/jobs/pull"),
    ] {
        let body = server.request(method, path).send().await.unwrap().text().await.unwrap();
        assert!(body.contains(data), "{path}: {body}");
    }
}

#[tokio::test]
async fn what_is_not_due_stays_out_of_inboxes_and_holds_up_no_lane() {
    let server = Server::start();
    let to = ["queue:jobs", "inbox:alice"];
    let far_ahead = "2999-01-01T00:00:00.000Z";
    let messages = [
        json!({"id": "delayed", "to": to, "order_key": "k", "delay": "1h"}),
        json!({"id": "planned", "to": to, "order_key": "k", "send_at": far_ahead}),
        json!({"id": "overdue", "to": to, "order_key": "k", "send_at": "2001-01-01T00:00:00Z"}),
    ];
    server.send_all(messages).await;
    assert_eq!(pulled_ids(&server.take("jobs").await), ["overdue"]);
    assert_eq!(server.inbox("alice", "").await, ["overdue"]);
    let delayed = server.delivery("delayed").await;
    assert_eq!(millis(&delayed["next_attempt_at"]) - millis(&delayed["created_at"]), 3_600_000);
    assert_eq!(server.delivery("planned").await["next_attempt_at"], far_ahead);
}

#[tokio::test]
async fn a_delayed_message_goes_out_when_due_though_the_server_was_killed() {
    let mut server = Server::start();
    server.send(json!({"id": "a", "to": ["queue:jobs", "inbox:alice"], "delay": "500ms"})).await;
    server.kill_and_restart();
    server.ack("jobs", &server.take("jobs").await).await;
    for delivery in list(&server.ended("a").await["deliveries"]) {
        assert_eq!(delivery["status"], "delivered");
        assert!(millis(&delivery["history"][0]["at"]) - millis(&delivery["created_at"]) >= 500);
    }
    assert_eq!(server.inbox("alice", "").await, ["a"]);
}

#[tokio::test]
async fn what_nobody_takes_within_its_ttl_expires() {
    let server = Server::with_config("[queues.jobs]\nttl = '50ms'");
    let messages = [
        json!({"id": "own", "to": "queue:other", "ttl": "50ms"}),
        json!({"id": "the-queue's", "to": "queue:jobs"}),
        json!({"id": "longer", "to": "queue:jobs", "ttl": "1h"}),
    ];
    server.send_all(messages).await;
    for id in ["own", "the-queue's"] {
        assert_eq!(server.ended(id).await["deliveries"][0]["status"], "expired");
    }
    server.assert_nothing_is_ready("other").await;
    assert_eq!(pulled_ids(&server.take("jobs").await), ["longer"]);
}
