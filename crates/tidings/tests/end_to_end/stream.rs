//! A browser follows an inbox live, through gaps, restores and its own stalls.

use std::fs;
use std::path::Path;

use futures_util::future::{join, join_all};
use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::calls::{counts, list, texts};
use crate::events::Events;
use crate::server::{Server, answer, files_under};

fn ids(page: &Value) -> Vec<String> {
    texts(list(&page["items"]), "/id")
}

fn copy_folder(from: &Path, to: &Path) {
    for file in files_under(from) {
        let copy = to.join(file.strip_prefix(from).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(file, copy).unwrap();
    }
}

async fn read_until_total(events: &mut Events, total: usize) {
    while events.next().await.unwrap().1["counts"]["total"] != total {}
}

#[tokio::test]
async fn a_stream_gives_the_list_and_then_each_change_with_the_counts() {
    let server = Server::start();
    server.send(json!({"id": "a", "to": "inbox:alice"})).await;
    let mut events = server.stream("alice").await;
    assert_eq!(events.expect("snapshot").await, server.get("/v1/inboxes/alice/items").await.ok());

    server.send(json!({"id": "b", "to": "broadcast", "title": "Hello"})).await;
    let (event, path) = (events.expect("item").await, "/v1/inboxes/alice/items/b");
    assert_eq!(event, json!({"item": server.get(path).await.ok(), "counts": counts(2, 2, 2)}));
    server.post("/v1/inboxes/alice/mark", json!({"ids": ["a"], "archived": true})).await.ok();
    assert_eq!(events.expect("item").await["item"]["archived"], true);
    server.delete(path).await.ok();
    assert_eq!(events.expect("removed").await, json!({"id": "b", "counts": counts(0, 0, 0)}));
}

#[tokio::test]
async fn an_item_that_arrives_between_the_list_and_the_stream_shows() {
    let server = Server::start();
    assert_eq!(server.inbox("alice", "").await, [""; 0]);
    server.send(json!({"id": "direct", "to": "inbox:alice"})).await;
    server.send(json!({"id": "to-all", "to": "broadcast"})).await;
    let snapshot = server.stream("alice").await.expect("snapshot").await;
    assert_eq!(ids(&snapshot), ["to-all", "direct"]);
    assert_eq!(snapshot["counts"], counts(2, 2, 2));
}

#[tokio::test]
async fn an_item_that_arrives_while_the_stream_opens_shows_once() {
    let server = Server::start();
    for (round, kind) in (0..20).zip(["inbox", "broadcast"].into_iter().cycle()) {
        let recipient = format!("team{round}:alice");
        let to = match kind {
            "inbox" => format!("inbox:{recipient}"),
            _ => format!("broadcast:team{round}"),
        };
        let (mut events, ()) =
            join(server.stream(&recipient), server.send(json!({"to": to}))).await;
        if ids(&events.expect("snapshot").await).is_empty() {
            assert_eq!(events.expect("item").await["counts"], counts(1, 1, 1));
        }
        server.send(json!({"to": to})).await;
        assert_eq!(events.expect("item").await["counts"], counts(2, 2, 2));
    }
}

#[tokio::test]
async fn a_reconnect_after_a_restore_shows_the_restored_inbox_and_stays_live() {
    let (mut server, backup) = (Server::on_folder(), tempfile::tempdir().unwrap());
    server.send(json!({"id": "kept", "to": "broadcast"})).await;
    server.process.end(Signal::TERM);
    copy_folder(&server.store(), backup.path());
    server.start_again();

    let mut events = server.stream("alice").await;
    events.expect("snapshot").await;
    server.send(json!({"id": "lost", "to": "broadcast"})).await;
    server.post("/v1/inboxes/alice/mark", json!({"all": true, "read": true})).await.ok();
    server.process.end(Signal::TERM);
    while events.next().await.is_some() {}
    fs::remove_dir_all(server.store()).unwrap();
    copy_folder(backup.path(), &server.store());
    server.start_again();

    let mut events = server.stream("alice").await;
    let snapshot = events.expect("snapshot").await;
    assert_eq!(ids(&snapshot), ["kept"]);
    assert_eq!(snapshot["counts"], counts(1, 1, 1));
    server.send(json!({"id": "new", "to": "broadcast"})).await;
    assert_eq!(events.expect("item").await["counts"], counts(2, 2, 2));
}

#[tokio::test]
async fn clients_that_stop_reading_cost_no_more_memory_hold_up_nobody_and_catch_up() {
    const STALLED: usize = 12;
    const TEXT_BYTES: usize = 100_000;
    /// Enough to fill the sockets' buffers.
    const WARM_UP: usize = 60;
    const MORE: usize = 150;

    let server = Server::start();
    let mut stalled = join_all((0..STALLED).map(|_| server.stream("alice"))).await;
    let mut reading = server.stream("alice").await;
    let message = json!({"to": "inbox:alice", "text": "x".repeat(TEXT_BYTES)});
    let mut memory = Vec::new();
    for totals in [1..=WARM_UP, WARM_UP + 1..=WARM_UP + MORE] {
        for total in totals {
            server.send(message.clone()).await;
            read_until_total(&mut reading, total).await;
        }
        memory.push(server.process.resident_bytes());
    }
    let unsent_bytes = STALLED * MORE * TEXT_BYTES;
    assert!(memory[1] < memory[0] + unsent_bytes / 4, "{memory:?}");
    read_until_total(&mut stalled[0], WARM_UP + MORE).await;
}

#[tokio::test]
async fn line_breaks_in_a_message_do_not_split_its_event() {
    let server = Server::start();
    let mut events = server.stream("alice").await;
    events.expect("snapshot").await;
    let (text, data) =
        ("one\r\n\nevent: removed\ndata: two", "{\r\n\n  \"a\":\r[1,\n\"x\\ny\"]\n\n}");
    let body = format!(r#"{{"to": "inbox:alice", "text": {}, "data": {data}}}"#, json!(text));
    assert_eq!(answer(server.request(Method::POST, "/v1/messages").body(body)).await.status, 201);

    let live = events.expect("item").await["item"].take();
    assert_eq!(live["text"], text);
    assert_eq!(live["data"], json!({"a": [1, "x\ny"]}));
    assert_eq!(server.stream("alice").await.expect("snapshot").await["items"], json!([live]));
}
