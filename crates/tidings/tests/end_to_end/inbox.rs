//! A recipient pages through, marks and deletes items, and the counts keep up.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::calls::{counts, list, millis, text, texts};
use crate::server::Server;

/// Sends Alice and Bob the items "0", "1" and so on. Returns the ids, newest first.
async fn fill(server: &Server, count: usize) -> Vec<String> {
    // The timestamps run backwards, which must not show in the order.
    let to = ["inbox:alice", "inbox:bob"];
    let message =
        |index: usize| json!({"id": index.to_string(), "to": to, "timestamp": count - index});
    server.send_all((0..count).map(message)).await;
    (0..count).rev().map(|index| index.to_string()).collect()
}

async fn mark(server: &Server, mark: Value) -> Value {
    server.post("/v1/inboxes/alice/mark", mark).await.ok()["counts"].take()
}

#[tokio::test]
async fn an_unknown_recipient_has_an_empty_inbox() {
    let page = Server::start().get("/v1/inboxes/nobody/items").await.ok();
    assert_eq!(page, json!({"items": [], "next": null, "counts": counts(0, 0, 0)}));
}

#[tokio::test]
async fn an_item_shows_its_content_and_none_of_the_other_addresses() {
    let server = Server::with_config("[sender]\nname = 'Wallet'");
    let content = json!({"id": "a", "title": "Top-up", "text": "¥200", "url": "/wallet", "category": "money", "data": {"amount": 200}});
    let mut message = content.clone();
    message["to"] = json!(["inbox:driver:42", "inbox:auditor"]);
    server.send(message).await;

    let item = server.get("/v1/inboxes/driver:42/items/a").await.ok();
    for (field, value) in content.as_object().unwrap() {
        assert_eq!(item[field], *value);
    }
    assert_eq!(item["sender"]["name"], "Wallet");
    assert_eq!([&item["read"], &item["seen"], &item["archived"]], [false; 3]);
    assert_eq!(millis(&item["sent_at"]), millis(&server.delivery("a").await["updated_at"]));
    assert!(!item.to_string().contains("auditor"));
    assert_eq!(server.get("/v1/inboxes/driver/items/a").await.status, 404);
}

#[tokio::test]
async fn pages_run_newest_first_and_changes_between_them_skip_and_repeat_nothing() {
    let server = Server::start();
    let ids = fill(&server, 40).await;
    let first = server.get("/v1/inboxes/alice/items").await.ok();
    assert_eq!(texts(list(&first["items"]), "/id"), ids[..20]);
    assert_eq!(first["counts"], counts(40, 40, 40));

    server.send(json!({"id": "new", "to": "inbox:alice"})).await;
    mark(&server, json!({"ids": [ids[3], ids[30]], "read": true})).await;
    for id in &ids[19..=20] {
        server.delete(&format!("/v1/inboxes/alice/items/{id}")).await.ok();
    }
    let path = format!("/v1/inboxes/alice/items?limit=19&cursor={}", text(&first["next"]));
    let second = server.get(&path).await.ok();
    assert_eq!(texts(list(&second["items"]), "/id"), ids[21..]);
    assert_eq!(second["next"], Value::Null);
}

#[tokio::test]
async fn marks_move_the_counts_and_the_filters_of_one_recipient_only() {
    let mut server = Server::start();
    fill(&server, 4).await;
    assert_eq!(mark(&server, json!({"ids": ["0"], "read": true})).await, counts(4, 3, 3));
    assert_eq!(mark(&server, json!({"ids": ["1"], "seen": true})).await, counts(4, 3, 2));
    assert_eq!(mark(&server, json!({"ids": ["2"], "archived": true})).await, counts(3, 2, 1));
    server.kill_and_restart();
    assert_eq!(server.inbox("alice", "").await, ["3", "1", "0"]);
    assert_eq!(server.inbox("alice", "unread=true&limit=1").await, ["3", "1"]);
    assert_eq!(server.inbox("alice", "unread=false").await, ["0"]);
    assert_eq!(server.inbox("alice", "unseen=true").await, ["3"]);
    assert_eq!(server.inbox("alice", "archived=true").await, ["2"]);
    assert_eq!(mark(&server, json!({"ids": ["0"], "read": false})).await, counts(3, 3, 1));
    assert_eq!(server.counts("bob").await, counts(4, 4, 4));
}

#[tokio::test]
async fn a_category_filters_across_pages() {
    let server = Server::start();
    let messages = [("a", "money"), ("b", "news"), ("c", "money"), ("d", "news")]
        .map(|(id, category)| json!({"id": id, "to": "inbox:alice", "category": category}));
    server.send_all(messages).await;
    assert_eq!(server.inbox("alice", "category=money&limit=1").await, ["c", "a"]);
}

#[tokio::test]
async fn marking_all_until_an_item_spares_newer_ones() {
    let server = Server::start();
    let ids = fill(&server, 700).await;
    let until = json!({"all": true, "until": ids[2], "read": true});
    assert_eq!(mark(&server, until).await, counts(700, 2, 2));
    assert_eq!(server.inbox("alice", "unread=true").await, ids[..2]);
    assert_eq!(mark(&server, json!({"all": true, "read": true})).await, counts(700, 0, 0));
}

#[tokio::test]
async fn two_devices_marking_at_once_count_each_item_once() {
    let server = Server::start();
    let ids = fill(&server, 40).await;
    let device = |ids: &[String]| {
        join_all(ids.iter().map(|id| mark(&server, json!({"ids": [id], "read": true}))))
    };
    tokio::join!(device(&ids[..25]), device(&ids[5..30]));
    assert_eq!(server.counts("alice").await, counts(40, 10, 10));
    assert_eq!(server.inbox("alice", "unread=true").await, ids[30..]);
}

#[tokio::test]
async fn a_deleted_item_is_gone_for_good_and_for_this_recipient_only() {
    let mut server = Server::start();
    let message = json!({"id": "a", "to": ["inbox:alice", "inbox:bob"]});
    server.send(message.clone()).await;
    let path = "/v1/inboxes/alice/items/a";
    assert_eq!(server.delete(path).await.ok()["counts"], counts(0, 0, 0));
    server.kill_and_restart();
    assert_eq!(server.post("/v1/messages", message).await.ok()["duplicate"], true);
    assert_eq!(mark(&server, json!({"ids": ["a"], "read": false})).await, counts(0, 0, 0));
    assert_eq!((server.get(path).await.status, server.delete(path).await.status), (404, 404));
    assert_eq!(server.inbox("alice", "").await, [""; 0]);
    assert_eq!(server.inbox("bob", "").await, ["a"]);
}

#[tokio::test]
async fn items_held_by_a_pause_arrive_in_order_on_resume() {
    let server = Server::start();
    server.post("/v1/destinations/inbox/pause", json!({})).await.ok();
    let message = |id| json!({"id": id, "to": "inbox:alice"});
    server.send_all(["a", "b"].map(message)).await;
    assert_eq!(server.counts("alice").await, counts(0, 0, 0));
    server.post("/v1/destinations/inbox/resume", json!({})).await.ok();
    server.ended("b").await;
    assert_eq!(server.inbox("alice", "").await, ["b", "a"]);
}

#[tokio::test]
async fn twenty_polls_at_once_get_each_item_once_between_them() {
    let server = Server::start();
    let to = ["inbox:alice", "broadcast"];
    let id = |index: usize| format!("{index:03}");
    server.send_all((0..750).map(|index| json!({"id": id(index), "to": to[index % 2]}))).await;
    let polls = join_all((0..20).map(|_| server.post("/v1/inboxes/alice/poll", json!({})))).await;
    let mut polled =
        Vec::from_iter(polls.into_iter().map(|poll| texts(list(&poll.ok()["items"]), "/id")));
    assert!(polled.iter().all(|ids| ids.len() <= 100));
    polled.sort();
    assert_eq!(polled.concat(), Vec::from_iter((0..750).map(id)));
    assert_eq!(server.counts("alice").await, counts(750, 750, 0));
}
