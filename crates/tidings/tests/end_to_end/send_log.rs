//! An operator sees what became of each message, and steps in.

use serde_json::{Value, json};

use crate::calls::{counts, list, millis, pulled_ids, text, texts};
use crate::server::Server;

/// Oldest first: `done`, `dead`, `held` and `ready` in `jobs`, then an item each for Alice and Bob.
async fn server_with_one_of_each() -> Server {
    let server = Server::with_config("[queues.unused]");
    let job = |id| json!({"id": id, "to": "queue:jobs"});
    server.send_all(["done", "dead", "held", "ready"].map(job)).await;
    let pulled = server.pull("jobs", json!({"max": 3, "lease": "1h"})).await;
    server.ack("jobs", &pulled[..1]).await;
    server.fail("jobs", "reject", &pulled[1], "no such order").await;
    let item = |name| json!({"id": name, "to": format!("inbox:{name}")});
    server.send_all(["alice", "bob"].map(item)).await;
    server
}

fn statuses(message: &Value) -> Vec<String> {
    texts(list(&message["deliveries"]), "/status")
}

#[tokio::test]
async fn a_status_with_wait_answers_once_every_delivery_has_ended() {
    let server = Server::start();
    server.send(json!({"id": "a", "to": ["inbox:alice", "queue:one", "queue:two"]})).await;
    let (ended, ()) = tokio::join!(server.ended("a"), async {
        server.ack("one", &server.take("one").await).await;
        let meanwhile = server.get("/v1/messages/a?wait=50ms").await.ok();
        assert_eq!(statuses(&meanwhile), ["delivered", "delivered", "pending"]);
        server.fail("two", "reject", &server.take("two").await[0], "no").await;
    });
    assert_eq!(statuses(&ended), ["delivered", "delivered", "dead"]);
}

#[tokio::test]
async fn an_id_of_any_text_can_be_looked_up() {
    let server = Server::start();
    let id = "order/7 ?#%é";
    server.send(json!({"id": id, "to": "inbox:alice"})).await;
    assert_eq!(server.client.message(id, None).await.unwrap().message.id, id);
}

#[tokio::test]
async fn the_log_lists_newest_first_under_each_filter_and_page_size() {
    let server = server_with_one_of_each().await;
    let cases: [(&str, &[&str]); 8] = [
        ("", &["bob", "alice", "ready", "held", "dead", "done"]),
        ("status=pending", &["ready", "held"]),
        ("status=dead", &["dead"]),
        ("status=delivered", &["bob", "alice", "done"]),
        ("destination=inbox", &["bob", "alice"]),
        ("destination=queue:jobs&status=delivered", &["done"]),
        ("to=inbox:alice", &["alice"]),
        ("to=inbox:alice&status=dead", &[]),
    ];
    for (filter, ids) in cases {
        for limit in [1, 2, 50] {
            assert_eq!(server.logged(&format!("limit={limit}&{filter}")).await, ids, "{filter}");
        }
    }
}

#[tokio::test]
async fn since_includes_its_instant_and_until_does_not() {
    let server = Server::start();
    // Its end shows that the clock has moved on.
    server.send(json!({"id": "old", "to": "inbox:alice", "delay": "5ms"})).await;
    server.ended("old").await;
    server.send(json!({"id": "new", "to": "inbox:alice"})).await;
    let accepted = &server.delivery("new").await["created_at"];
    assert_eq!(server.logged(&format!("since={}", text(accepted))).await, ["new"]);
    assert_eq!(server.logged(&format!("until={}", millis(accepted))).await, ["old"]);
}

#[tokio::test]
async fn a_replay_starts_only_the_dead_afresh_and_a_dry_run_only_counts() {
    let server = server_with_one_of_each().await;
    let dry_run = json!({"destination": "queue:jobs", "dry_run": true});
    assert_eq!(server.sweep("replay", dry_run).await, 1);
    assert_eq!(server.logged("status=dead").await, ["dead"]);
    assert_eq!(server.sweep("replay", json!({"destination": "queue:unused"})).await, 0);
    assert_eq!(server.sweep("replay", json!({"destination": "queue:jobs"})).await, 1);

    let pulled = server.take("jobs").await;
    assert_eq!(pulled_ids(&pulled), ["dead", "ready"]);
    assert_eq!(pulled[0]["attempt"], 1);
    server.ack("jobs", &pulled).await;
    let delivery = server.delivery("dead").await;
    assert_eq!(texts(list(&delivery["history"]), "/outcome"), ["rejected", "delivered"]);
}

#[tokio::test]
async fn a_cancel_ends_what_matches_and_nothing_else() {
    let server = server_with_one_of_each().await;
    let pending = json!({"destination": "queue:jobs", "status": "pending"});
    assert_eq!(server.sweep("cancel", pending).await, 2);
    assert_eq!(server.logged("status=cancelled").await, ["ready", "held"]);
    server.assert_nothing_is_ready("jobs").await;
    assert_eq!(server.sweep("cancel", json!({"message_ids": ["dead", "done", "bob"]})).await, 1);
    assert_eq!(server.logged("status=cancelled").await, ["ready", "held", "dead"]);
}

#[tokio::test]
async fn a_recall_cancels_what_is_pending_and_empties_inboxes() {
    let server = Server::start();
    let message =
        json!({"id": "a", "to": ["queue:done", "queue:held", "queue:ready", "inbox:alice"]});
    server.send(message.clone()).await;
    server.ack("done", &server.take("done").await).await;
    let held = [server.take("held").await[0]["token"].take()];

    let recalled = server.delete("/v1/messages/a").await.ok();
    assert_eq!(statuses(&recalled)[..3], ["delivered", "cancelled", "cancelled"]);
    assert_eq!(recalled["deliveries"][3]["recalled"], true);
    assert_eq!(server.settle("held", json!({"ack": held})).await, held);
    assert_eq!(server.post("/v1/messages", message).await.ok()["duplicate"], true);
    server.assert_nothing_is_ready("ready").await;
    assert_eq!(server.inbox("alice", "").await, [""; 0]);
    assert_eq!(server.counts("alice").await, counts(0, 0, 0));
}

#[tokio::test]
async fn each_destination_shows_its_counts_also_after_a_restart() {
    let mut server = server_with_one_of_each().await;
    server.post("/v1/destinations/queue:unused/pause", json!({})).await.ok();
    for _ in 0..2 {
        let all = server.get("/v1/destinations").await.ok();
        let rows = list(&all["items"]).iter().map(|one| {
            let numbers = ["pending", "in_flight", "delivered", "dead"].map(|field| &one[field]);
            json!([one["name"], one["health"], numbers, one["oldest_age_ms"].is_u64()])
        });
        let expected = [
            json!(["inbox", "ok", [0, 0, 2, 0], false]),
            json!(["queue:jobs", "ok", [2, 1, 1, 1], true]),
            json!(["queue:unused", "paused", [0, 0, 0, 0], false]),
        ];
        assert_eq!(Vec::from_iter(rows), expected);
        server.kill_and_restart();
    }
}
