//! An application keeps its recipients' profiles and subscriptions, and erases one.

use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::server::{Answer, Server, answer, files_under};

async fn patch_profile(server: &Server, patch: Value) -> Answer {
    answer(server.request(Method::PATCH, "/v1/inboxes/alice/profile").json(&patch)).await
}

async fn change_topic(server: &Server, method: Method, topic: &str) -> Value {
    answer(server.request(method, &format!("/v1/inboxes/alice/topics/{topic}"))).await.ok()
}

/// In any file of a folder, or any document of a database.
fn is_stored(server: &Server, text: &str) -> bool {
    if let Some(database) = &server.database {
        let dump =
            "for name in db.list_collection_names(): print(list(db[name].find_raw_batches()))";
        return database.run(dump).contains(text);
    }
    let holds_text = |file| String::from_utf8_lossy(&std::fs::read(file).unwrap()).contains(text);
    files_under(&server.store()).into_iter().any(holds_text)
}

#[tokio::test]
async fn a_patch_changes_the_fields_that_it_names_and_null_clears_one() {
    let mut server = Server::start();
    patch_profile(&server, json!({"name": "Alice", "time_zone": "Asia/Shanghai"})).await.ok();
    let patched = patch_profile(&server, json!({"name": null})).await.ok();
    assert_eq!([&patched["name"], &patched["time_zone"]], [&Value::Null, &json!("Asia/Shanghai")]);

    let refused = patch_profile(&server, json!({"name": "Al", "time_zone": "Mars/Base"})).await;
    refused.assert_problem(422, &["time_zone"]);
    patch_profile(&server, json!({"nick": "Al"})).await.assert_problem(422, &["nick"]);
    server.kill_and_restart();
    assert_eq!(server.get("/v1/inboxes/alice/profile").await.ok(), patched);
}

#[tokio::test]
async fn signing_up_collects_nothing_so_joined_at_spares_a_newcomer_old_broadcasts() {
    let server = Server::start();
    server.send(json!({"id": "old", "to": "broadcast"})).await;
    server.get("/v1/inboxes/alice/profile").await.ok();
    server.post("/v1/inboxes/alice/token", json!({})).await.ok();
    patch_profile(&server, json!({"name": "Alice"})).await.ok();
    patch_profile(&server, json!({"joined_at": "2100-01-01T00:00:00Z"})).await.ok();
    assert_eq!(server.inbox("alice", "").await, [""; 0]);
    assert_eq!(server.inbox("bob", "").await, ["old"]);
}

#[tokio::test]
async fn a_topic_reaches_who_was_subscribed_when_it_came_due() {
    let mut server = Server::start();
    let post = |id| json!({"id": id, "to": "topic:ops"});
    server.send(post("before")).await;
    for topic in ["ops", "ops", "news"] {
        change_topic(&server, Method::PUT, topic).await;
    }
    server.send(post("during")).await;
    server.kill_and_restart();
    assert_eq!(
        server.get("/v1/inboxes/alice/topics").await.ok(),
        json!({"items": ["news", "ops"]})
    );
    assert_eq!(change_topic(&server, Method::DELETE, "ops").await, json!({"items": ["news"]}));
    server.send(post("after")).await;
    assert_eq!(server.inbox("alice", "").await, ["during"]);
    assert_eq!(server.inbox("bob", "").await, [""; 0]);

    server.post("/v1/inboxes/alice/mark", json!({"all": true, "read": true})).await.ok();
    for (id, count) in [("before", 0), ("during", 1)] {
        let message = server.ended(id).await;
        assert_eq!([&message["collected"], &message["read"]], [count; 2]);
    }
}

#[tokio::test]
async fn erasure_leaves_a_recipient_nothing_and_the_ids_taken() {
    let server = Server::start();
    let unknown = server.get("/v1/inboxes/alice/profile").await.ok();
    patch_profile(&server, json!({"name": "Alice"})).await.ok();
    change_topic(&server, Method::PUT, "ops").await;
    let own = json!({"id": "own", "to": "inbox:alice", "text": "private"});
    server.send_all([own.clone(), json!({"id": "to-all", "to": "broadcast"})]).await;
    assert_eq!(server.inbox("alice", "").await, ["to-all", "own"]);

    assert_eq!(server.delete("/v1/inboxes/alice").await.ok()["status"], "done");
    assert_eq!(server.post("/v1/messages", own).await.ok()["duplicate"], true);
    assert_eq!(server.inbox("alice", "").await, [""; 0]);
    assert_eq!(server.get("/v1/inboxes/alice/profile").await.ok(), unknown);
    assert_eq!(server.get("/v1/inboxes/alice/topics").await.ok(), json!({"items": []}));
    let logged = server.ended("own").await;
    assert_eq!([&logged["type"], &logged["text"]], [&json!("erased"), &Value::Null]);
}

#[tokio::test]
async fn erasure_leaves_the_text_nowhere_in_the_store() {
    let mut server = Server::start();
    let mut random = fastrand::Rng::with_seed(1);
    // Commits of many sizes, among other people's, move the text about in the file.
    for _ in 0..200 {
        let recipient = ["alice", "bob"][random.usize(..2)];
        let repeats = [1, 3, 10, 40, 200, 3_000][random.usize(..6)];
        let text = format!("secret of {recipient}. ").repeat(repeats);
        server.send(json!({"to": format!("inbox:{recipient}"), "text": text})).await;
    }
    assert!(is_stored(&server, "secret of alice"));
    server.delete("/v1/inboxes/alice").await.ok();
    server.process.end(Signal::KILL);
    assert!(is_stored(&server, "secret of bob"));
    assert!(!is_stored(&server, "secret of alice"));
}

#[tokio::test]
async fn erasure_leaves_the_profile_nowhere_in_the_store() {
    let mut server = Server::start();
    patch_profile(&server, json!({"name": "Alice Liddell"})).await.ok();
    assert!(is_stored(&server, "Liddell"));
    server.delete("/v1/inboxes/alice").await.ok();
    server.process.end(Signal::KILL);
    assert!(!is_stored(&server, "Liddell"));
}
