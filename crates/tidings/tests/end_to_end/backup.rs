//! `tidings backup` and `restore`, and stores that this version must not touch.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::process::Signal;
use serde_json::json;
use tempfile::TempDir;
use tokio::sync::watch;
use xxhash_rust::xxh3::xxh3_64;

use crate::calls::{counts, pulled_ids};
use crate::operating_cli::{fails, succeeds};
use crate::server::{FREE_PORT, Server, files_under, tidings};
use crate::webhook_mock::{Endpoint, http};

const BATCH: usize = 20;
/// Enough for several chunks of the file.
const BATCHES_BEFORE: usize = 120;
const BATCHES_MAX: usize = 2_000;

fn backup_of(server: &Server) -> Vec<u8> {
    succeeds(server.cli().args(["backup", "saved"]));
    fs::read(server.folder.path().join("saved")).unwrap()
}

fn contents(folder: &Path) -> BTreeSet<(std::path::PathBuf, Vec<u8>)> {
    files_under(folder).into_iter().map(|file| (file.clone(), fs::read(file).unwrap())).collect()
}

async fn assert_backup_under_load_is_whole(server: Server) {
    server.send(json!({"id": "done", "to": "queue:early"})).await;
    server.ack("early", &server.take("early").await).await;
    server.send(json!({"id": "waiting", "to": "queue:early"})).await;

    let (answered, mut progress) = watch::channel(0);
    let load = async {
        for batch in 0..BATCHES_MAX {
            let message = |n| json!({"id": format!("m{n}"), "to": ["inbox:ana", "queue:load"]});
            server.send_all((batch * BATCH..(batch + 1) * BATCH).map(message)).await;
            answered.send_replace(batch + 1);
        }
        std::future::pending().await
    };
    let backup = async {
        let before = *progress.wait_for(|batches| *batches >= BATCHES_BEFORE).await.unwrap();
        let mut command = server.cli();
        let run = move || succeeds(command.args(["backup", "saved"]));
        tokio::task::spawn_blocking(run).await.unwrap();
        before * BATCH
    };
    let before = tokio::select! {
        before = backup => before,
        never = load => never,
    };

    let folder = server.folder.path();
    assert_eq!(fs::metadata(folder.join("saved")).unwrap().permissions().mode() & 0o777, 0o600);
    let (_, advice) = succeeds(tidings(folder).args(["restore", "saved", "--store", "copy"]));
    assert!(advice.contains("serve --paused") && advice.contains("api-key"), "{advice}");

    let copy = Server::on_store(folder.join("copy").to_str().unwrap(), "");
    let held = BTreeSet::from_iter(copy.logged("destination=queue:load&limit=500").await);
    assert!(held.len() >= before && held.len() % BATCH == 0, "{} of {before}", held.len());
    assert_eq!(held, (0..held.len()).map(|n| format!("m{n}")).collect(), "it is of one moment");
    assert_eq!(copy.counts("ana").await, counts(held.len(), held.len(), held.len()));
    assert_eq!(copy.delivery("done").await["status"], "delivered");
    assert_eq!(pulled_ids(&copy.take("early").await), ["waiting"]);
}

#[tokio::test]
async fn a_backup_under_load_holds_everything_answered_before_it() {
    assert_backup_under_load_is_whole(Server::on_folder()).await;
}

#[cfg(feature = "mongodb")]
#[tokio::test]
#[ignore = "needs MongoDB: scripts/test-services"]
async fn a_backup_of_mongodb_under_load_holds_everything_answered_before_it() {
    let database = crate::database::Database::new();
    assert_backup_under_load_is_whole(Server::on_store(&database.url, "")).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failed_backup_leaves_the_last_good_one_and_nothing_else() {
    let server = Server::on_folder();
    let desk = TempDir::new().unwrap();
    let file = desk.path().join("saved");
    succeeds(server.cli().arg("backup").arg(&file));
    let before = contents(desk.path());

    let broken_off = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n2\r\nti\r\nno size\r\n";
    for answer in [
        http("200 OK", "tidings export\n"),
        http("200 OK", "<p>A proxy's page</p>"),
        http("503 Service Unavailable", ""),
        broken_off.to_owned(),
    ] {
        let endpoint = Endpoint::start(move |_, _| answer.clone());
        let url = format!("http://{}", endpoint.address);
        fails(server.cli().args(["backup", "--server", &url]).arg(&file), "cannot back up");
        assert_eq!(contents(desk.path()), before);
    }
    fails(server.cli().arg("backup").arg(desk.path()), "not a plain file");

    server.send(json!({"to": "inbox:ana"})).await;
    let (said, _) = succeeds(server.cli().arg("backup").arg(&file));
    assert!(said.contains("1 messages"), "{said}");
    assert_ne!(contents(desk.path()), before);
}

#[tokio::test]
async fn a_backup_can_be_piped() {
    let server = Server::on_folder();
    server.send(json!({"to": "inbox:ana"})).await;
    let folder = server.folder.path();
    succeeds(
        server.cli().args(["backup", "-"]).stdout(fs::File::create(folder.join("piped")).unwrap()),
    );
    let (_, said) = succeeds(tidings(folder).args(["restore", "piped", "--store", "copy"]));
    assert!(said.contains("Restored 1 messages"), "{said}");
}

#[track_caller]
fn assert_restores_nothing(backup: &[u8], words: &str) {
    let desk = TempDir::new().unwrap();
    fs::write(desk.path().join("saved"), backup).unwrap();
    fails(tidings(desk.path()).args(["restore", "saved", "--store", "copy"]), words);
    assert!(!desk.path().join("copy").exists());
}

#[tokio::test]
async fn a_damaged_backup_makes_no_store() {
    let server = Server::on_folder();
    server.send(json!({"to": "inbox:ana"})).await;
    let mut backup = backup_of(&server);
    assert_restores_nothing(&backup[..backup.len() - 1], "ends too early");
    *backup.last_mut().unwrap() ^= 1;
    assert_restores_nothing(&backup, "damaged");
}

#[test]
fn a_backup_of_a_newer_format_makes_no_store() {
    // Format 50, an id and a count, in postcard. What follows would be unreadable too.
    let header = [100, 0, 0];
    let lead = [header.len() as u64, xxh3_64(&header)].map(u64::to_le_bytes);
    let backup = [b"tidings export\n", lead.as_flattened(), &header, &[0xff; 40]].concat();
    assert_restores_nothing(&backup, "format 50");
}

#[tokio::test]
async fn a_restore_never_overwrites_a_store() {
    let mut server = Server::on_folder();
    backup_of(&server);
    server.send(json!({"id": "later", "to": "inbox:ana"})).await;
    fails(server.cli().args(["restore", "saved"]), "cannot restore");
    server.process.end(Signal::TERM);
    fails(server.cli().args(["restore", "saved"]), "not empty");
    server.start_again();
    assert_eq!(server.inbox("ana", "").await, ["later"]);
}

#[tokio::test]
async fn a_store_of_a_newer_format_is_refused_untouched() {
    let mut server = Server::on_folder();
    server.send(json!({"to": "inbox:ana"})).await;
    backup_of(&server);
    server.process.end(Signal::TERM);
    let database = rusqlite::Connection::open(server.store().join("tidings.db")).unwrap();
    database.pragma_update(None, "user_version", 50).unwrap();
    drop(database);

    let before = contents(&server.store());
    for arguments in
        [&["restore", "saved"][..], &["export", "out"], &["serve", "--listen", FREE_PORT]]
    {
        fails(server.cli().args(arguments), "format 50");
        assert!(contents(&server.store()) == before, "{arguments:?} changed the store");
    }
}

#[tokio::test]
async fn a_backup_replaces_only_a_backup_and_stays_out_of_the_store() {
    let server = Server::on_folder();
    let folder = server.folder.path();
    fs::write(folder.join("tidings-data/api-key"), "kept").unwrap();
    std::os::unix::fs::symlink("tidings-data", folder.join("link")).unwrap();
    for file in ["tidings-data/tidings.db", "tidings-data/api-key", "tidings-data/new", "link/new"]
    {
        fails(server.cli().args(["backup", file]), "inside a store's folder");
        fails(server.cli().args(["backup", file, "--store", "other"]), "inside a store's folder");
    }
    assert_eq!(fs::read_to_string(folder.join("link/api-key")).unwrap(), "kept");
    assert!(!folder.join("link/new").exists());

    for text in ["", "tidings", &"# A comment\n".repeat(20)] {
        fs::write(folder.join("notes"), text).unwrap();
        fails(server.cli().args(["backup", "notes"]), "not a backup");
        assert_eq!(fs::read_to_string(folder.join("notes")).unwrap(), text);
    }
}
