//! On a full disk, sends are refused and all else goes on.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::calls::pulled_ids;
use crate::retention::until;
use crate::server::Server;

const DISK_VARIABLE: &str = "TIDINGS_TEST_SMALL_DISK";
const BATCH: usize = 100;

/// Runs the test again with a disk that only it sees, so that no mount can be left behind. Returns
/// the disk in that run, and `None` in this one.
fn small_disk(test: &str) -> Option<PathBuf> {
    if let Some(disk) = std::env::var_os(DISK_VARIABLE) {
        return Some(disk.into());
    }
    let folder = tempfile::tempdir().unwrap();
    let script = format!("mount -t tmpfs -o size=48m tmpfs \"${DISK_VARIABLE}\" && exec \"$@\"");
    let output = Command::new("unshare")
        .args(["--map-root-user", "--mount", "sh", "-c", &script, "sh"])
        .arg(std::env::current_exe().unwrap())
        .args(["--ignored", "--exact", &format!("full_disk::{test}")])
        .env(DISK_VARIABLE, folder.path())
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(printed.contains("ok. 1 passed"), "{printed}");
    None
}

async fn start(disk: &Path, config: &str) -> Server {
    let server = Server::on_store(disk.join("store").to_str().unwrap(), config);
    server.send(json!({"id": "item", "to": "inbox:alice"})).await;
    server.send(json!({"id": "post", "to": "broadcast"})).await;
    server
}

fn batch(first: usize) -> Value {
    let message =
        |id: usize| json!({"id": id.to_string(), "to": "queue:jobs", "text": "x".repeat(1_000)});
    json!({"messages": Vec::from_iter((first..first + BATCH).map(message))})
}

fn take_every_last_byte(file: &Path) {
    let mut file = File::options().create(true).append(true).open(file).unwrap();
    let error = io::copy(&mut io::repeat(1).take(1 << 30), &mut file).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::StorageFull);
}

async fn assert_refuses_sends(server: &Server) {
    let answer = server.post("/v1/messages", json!({"id": "refused", "to": "queue:jobs"})).await;
    answer.assert_problem(503, &["disk"]);
    assert_eq!(server.get("/v1/messages/refused").await.status, 404);
}

/// Works off these messages, and reads inboxes, of which one has a post to collect.
async fn assert_goes_on(server: &Server, mut ids: std::ops::Range<usize>) {
    assert_eq!(server.inbox("alice", "").await, ["post", "item"]);
    assert_eq!(server.inbox(&format!("visitor-{}", ids.start), "").await, ["post"]);
    while !ids.is_empty() {
        let pulled = server.pull("jobs", json!({"max": ids.len().min(BATCH)})).await;
        let expected = ids.by_ref().take(pulled.len().max(1)).map(|id| id.to_string());
        assert_eq!(pulled_ids(&pulled), Vec::from_iter(expected));
        server.ack("jobs", &pulled).await;
    }
}

/// Returns how many were accepted.
async fn fill_by_sends(server: &Server) -> usize {
    let mut stored = 0;
    let refusal = loop {
        match server.post("/v1/batches", batch(stored)).await {
            answer if answer.status == 201 => stored += BATCH,
            answer => break answer,
        }
    };
    refusal.assert_problem(503, &["disk"]);
    assert!(stored > 15_000, "only {stored} fit");
    stored
}

async fn until_it_accepts(server: &Server) {
    let send = async || server.post("/v1/messages", json!({"to": "queue:later"})).await.status;
    until("a send is accepted", async || send().await == 201).await;
}

#[tokio::test]
#[ignore = "needs unshare and a tmpfs: scripts/test-services"]
async fn filled_by_sends() {
    let Some(disk) = small_disk("filled_by_sends") else { return };
    let mut server = start(&disk, "").await;
    let stored = fill_by_sends(&server).await;
    assert_eq!(server.post("/v1/batches", batch(0)).await.status, 200, "duplicates need no room");
    assert_goes_on(&server, 0..stored / 2).await;

    server.kill_and_restart();
    assert_goes_on(&server, stored / 2..stored).await;
    server.assert_nothing_is_ready("jobs").await;
}

#[tokio::test]
#[ignore = "needs unshare and a tmpfs: scripts/test-services"]
async fn freed_by_retention() {
    let Some(disk) = small_disk("freed_by_retention") else { return };
    let server = start(&disk, "retention = \"1s\"").await;
    let stored = fill_by_sends(&server).await;
    assert_goes_on(&server, 0..stored).await;
    until_it_accepts(&server).await;
}

#[tokio::test]
#[ignore = "needs unshare and a tmpfs: scripts/test-services"]
async fn filled_by_another_file() {
    let Some(disk) = small_disk("filled_by_another_file") else { return };
    let (server, other) = (start(&disk, "").await, disk.join("other"));
    for first in [0, 5_000] {
        for first in (first..first + 5_000).step_by(BATCH) {
            assert_eq!(server.post("/v1/batches", batch(first)).await.status, 201);
        }
        take_every_last_byte(&other);
        assert_refuses_sends(&server).await;
        assert_goes_on(&server, first..first + 5_000).await;
        fs::remove_file(&other).unwrap();
        until_it_accepts(&server).await;
    }
}

#[tokio::test]
#[ignore = "needs unshare and a tmpfs: scripts/test-services"]
async fn filled_while_the_server_was_away() {
    let Some(disk) = small_disk("filled_while_the_server_was_away") else { return };
    let (mut server, other) = (start(&disk, "").await, disk.join("other"));
    for (first, signal) in [(0, Signal::TERM), (BATCH, Signal::KILL)] {
        assert_eq!(server.post("/v1/batches", batch(first)).await.status, 201);
        server.process.end(signal);
        take_every_last_byte(&other);
        server.start_again();
        assert_refuses_sends(&server).await;
        assert_goes_on(&server, first..first + BATCH).await;
        fs::remove_file(&other).unwrap();
        until_it_accepts(&server).await;
    }
}
