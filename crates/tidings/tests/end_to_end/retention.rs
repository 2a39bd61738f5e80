//! Finished messages leave the log, and their room comes back.

use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::server::{Server, files_under};

const CONFIG: &str = "retention = \"1s\"";
const WAVES: usize = 24;
const WAVE_MESSAGES: usize = 1_000;

/// For what no call can wait for.
pub async fn until(what: &str, mut has_happened: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !has_happened().await {
        assert!(Instant::now() < deadline, "waited in vain until {what}");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

async fn until_gone(server: &Server, id: &str) {
    let path = format!("/v1/messages/{id}");
    until(&format!("{id} is gone"), async || server.get(&path).await.status == 404).await;
}

#[tokio::test]
async fn what_has_finished_goes_and_what_is_pending_dead_or_in_an_inbox_stays() {
    let mut server = Server::with_config(CONFIG);
    server.send(json!({"id": "dead", "to": "queue:jobs"})).await;
    server.fail("jobs", "reject", &server.take("jobs").await[0], "no").await;
    server.send(json!({"id": "pending", "to": "queue:idle"})).await;
    server.send(json!({"id": "item", "to": "inbox:alice"})).await;
    server.send(json!({"id": "done", "to": "queue:jobs"})).await;
    server.ack("jobs", &server.take("jobs").await).await;
    until_gone(&server, "done").await;
    assert_eq!(server.logged("").await, ["item", "pending", "dead"]);

    server.kill_and_restart();
    server.send(json!({"id": "done", "to": "queue:jobs", "text": "another"})).await;
    assert_eq!(server.sweep("cancel", json!({"message_ids": ["dead", "pending"]})).await, 2);
    server.delete("/v1/inboxes/alice/items/item").await.ok();
    for id in ["dead", "pending", "item"] {
        until_gone(&server, id).await;
    }
    assert_eq!(server.logged("").await, ["done"]);
}

fn stored_bytes(store: &Path) -> usize {
    let files = files_under(store).into_iter().filter(|file| !file.ends_with("ballast"));
    files.map(|file| file.metadata().unwrap().len() as usize).sum()
}

#[tokio::test]
async fn under_steady_load_disk_and_memory_level_off_and_the_files_shrink_afterwards() {
    let server = Server::on_store("tidings-data", CONFIG);
    let (text, mut disk, mut memory) = ("x".repeat(4_000), Vec::new(), Vec::new());
    for wave in 0..WAVES {
        let message =
            |index| json!({"id": format!("{wave}-{index}"), "to": "queue:jobs", "text": text});
        server.send_all((0..WAVE_MESSAGES).map(message)).await;
        let mut left = WAVE_MESSAGES;
        while left > 0 {
            let pulled = server.pull("jobs", json!({"max": left})).await;
            server.ack("jobs", &pulled).await;
            left -= pulled.len();
        }
        // Keeps the load steady, whatever the machine's speed.
        if let Some(earlier) = wave.checked_sub(2) {
            until_gone(&server, &format!("{earlier}-{}", WAVE_MESSAGES - 1)).await;
        }
        disk.push(stored_bytes(&server.store()) >> 20);
        memory.push(server.process.resident_bytes() >> 20);
    }
    println!("MiB after each wave\ndisk {disk:?}\nmemory {memory:?}");
    let half_of_the_load = (WAVES / 2 * WAVE_MESSAGES * text.len()) >> 20;
    for mebibytes in [disk, memory] {
        let (early, late) = mebibytes.split_at(WAVES / 2);
        let growth = late.iter().max().unwrap().saturating_sub(*early.iter().max().unwrap());
        assert!(growth < half_of_the_load / 3, "{mebibytes:?}");
    }
    until("the files have shrunk", async || stored_bytes(&server.store()) < 2 << 20).await;
    println!("afterwards {} KiB", stored_bytes(&server.store()) >> 10);
}
