//! An operator's commands: keys, alerts, causes, a paused start, and completions.

use std::io::BufRead;
use std::process::Command;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::calls::{list, pulled_ids, text, texts};
use crate::server::{FREE_PORT, Process, Server, tidings};
use crate::webhook_mock::{Endpoint, http};

/// Returns its standard output and its standard error.
#[track_caller]
pub fn succeeds(command: &mut Command) -> (String, String) {
    let output = command.output().unwrap();
    let [printed, said] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{said}");
    (printed, said)
}

#[track_caller]
pub fn fails(command: &mut Command, words: &str) {
    let output = command.output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && said.contains(words), "expected {words:?}, got {said}");
}

/// For what no long poll tells of.
pub async fn eventually<T>(what: &str, mut look: impl AsyncFnMut() -> Option<T>) -> T {
    for _ in 0..600 {
        if let Some(found) = look().await {
            return found;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    panic!("{what} never came");
}

#[track_caller]
fn items(server: &Server, command: &str) -> Vec<Value> {
    let (printed, _) = succeeds(server.cli().args([command, "--json"]));
    list(&serde_json::from_str::<Value>(&printed).unwrap()["items"]).to_vec()
}

#[tokio::test]
async fn a_key_is_shown_once_opens_its_scopes_and_can_be_revoked() {
    let server = Server::start();
    let create = ["keys", "create", "shop", "--scope", "send,work", "--scope", "inbox"];
    let (printed, _) = succeeds(server.cli().args(create));
    let key = printed.trim();
    let with_key = |arguments: &[&str]| {
        let mut command = server.cli();
        command.env("TIDINGS_API_KEY", key).args(arguments);
        command
    };
    succeeds(&mut with_key(&["send", "--to", "inbox:ana"]));
    fails(&mut with_key(&["log"]), "read");
    fails(server.cli().args(create), "shop");
    fails(server.cli().args(["keys", "create", "other", "--scope", "all"]), "broadcast");
    fails(server.cli().args(["keys", "create", "other"]), "--scope");

    assert_eq!(items(&server, "keys")[0]["scopes"], json!(["send", "work", "inbox"]));
    let (table, _) = succeeds(server.cli().args(["keys", "list"]));
    assert!(table.contains("shop") && table.contains("send,work,inbox") && !table.contains(key));

    succeeds(server.cli().args(["keys", "revoke", "shop"]));
    let refusal = format!("{}: the server refused the key", server.process.url);
    fails(&mut with_key(&["send", "--to", "inbox:ana"]), &refusal);
    fails(server.cli().args(["keys", "revoke", "shop"]), "shop");
    assert!(items(&server, "keys").is_empty());
}

#[tokio::test]
async fn a_cause_that_is_listed_can_be_replayed() {
    let server = Server::start();
    for (id, error) in [("a", "no card 100001"), ("b", "no card 100002"), ("c", "\u{1b}[2Jgone")] {
        server.send(json!({"id": id, "to": "queue:pay"})).await;
        server.fail("pay", "reject", &server.take("pay").await[0], error).await;
    }
    let (table, _) = succeeds(server.cli().arg("causes"));
    assert!(table.contains("no card …") && table.contains("\\u{1b}[2Jgone"), "{table}");
    let causes = items(&server, "causes");
    assert_eq!(causes[0]["count"], 2);

    let cause = text(&causes[0]["cause"]);
    succeeds(server.cli().args(["replay", "--destination", "queue:pay", "--cause", cause]));
    assert_eq!(pulled_ids(&server.take("pay").await), ["a", "b"]);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_memory_alert_measures_the_process() {
    let server = Server::with_config("[alerts]\nmemory = 0.000001\ndisk = 1.0");
    let alert = eventually("the alert", async || items(&server, "alerts").pop()).await;
    assert_eq!(alert["name"], "memory");
    let numbers = text(&alert["detail"]).split(' ').filter_map(|word| word.parse().ok());
    let [used, limit]: [usize; 2] = numbers.collect::<Vec<_>>().try_into().unwrap();
    let resident = server.process.resident_bytes() >> 20;
    assert!((resident / 4..resident * 4).contains(&used) && used < limit, "{alert}");
    assert!(succeeds(server.cli().arg("alerts")).0.contains("MiB of memory"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_paused_server_delivers_nothing_until_it_is_resumed() {
    let endpoint = Endpoint::start(|_, _| http("200 OK", ""));
    let config =
        format!("[destinations.hook]\nkind = 'webhook'\nurl = 'http://{}'", endpoint.address);
    let mut server = Server::on_store("tidings-data", &config);
    server.send(json!({"id": "before", "to": "queue:old"})).await;
    server.process.end(Signal::TERM);

    server.process =
        Process::start(server.cli().args(["serve", "--paused", "--listen", FREE_PORT]));
    let greeting = (&mut server.process.output).lines().take(2);
    let greeting: String = greeting.map(Result::unwrap).collect();
    assert!(greeting.contains("/console") && greeting.contains("paused"), "{greeting}");

    server.send(json!({"id": "after", "to": ["queue:new", "inbox:ana", "hook"]})).await;
    server.send(json!({"id": "news", "to": "broadcast"})).await;
    let held = server.get("/v1/messages/after?wait=500ms").await.ok();
    assert_eq!(texts(list(&held["deliveries"]), "/status"), ["pending"; 3]);
    server.assert_nothing_is_ready("old").await;
    server.assert_nothing_is_ready("new").await;
    assert!(server.inbox("ana", "").await.is_empty());
    assert!(endpoint.requests(0).await.is_empty());

    fails(server.cli().arg("resume"), "required");
    fails(server.cli().args(["resume", "hook", "--all"]), "cannot be used");
    let (table, _) = succeeds(server.cli().args(["resume", "--all"]));
    assert!(table.contains("queue:new") && !table.contains("paused"), "{table}");
    assert_eq!(pulled_ids(&server.take("old").await), ["before"]);
    server.ack("new", &server.take("new").await).await;
    let ended = server.ended("after").await;
    assert_eq!(texts(list(&ended["deliveries"]), "/status"), ["delivered"; 3]);
    server.ended("news").await;
    assert_eq!(server.inbox("ana", "").await.len(), 2);
    assert_eq!(endpoint.requests(1).await.len(), 1);

    server.send(json!({"id": "fresh", "to": "queue:newer"})).await;
    assert_eq!(pulled_ids(&server.take("newer").await), ["fresh"]);
}

#[test]
fn a_short_token_secret_is_refused_before_a_store_is_made() {
    let folder = TempDir::new().unwrap();
    let mut serve = tidings(folder.path());
    // With no address to listen on, it ends even if it takes the secret.
    serve.args(["serve", "--listen", "127.0.0.1"]).env("TIDINGS_TOKEN_SECRET", "x".repeat(31));
    fails(&mut serve, "shorter than 32 bytes");
    assert!(!folder.path().join("tidings-data").exists());
}

#[test]
fn bash_completes_a_command() {
    let folder = TempDir::new().unwrap();
    let (script, _) = succeeds(tidings(folder.path()).args(["completions", "bash"]));
    std::fs::write(folder.path().join("script"), script).unwrap();
    let typing = r#"source ./script; COMP_WORDS=(tidings bac) COMP_CWORD=1
        _tidings tidings bac tidings; echo "${COMPREPLY[@]}""#;
    let (offered, _) = succeeds(Command::new("bash").current_dir(&folder).args(["-c", typing]));
    assert_eq!(offered.trim(), "backup");
    for shell in ["zsh", "fish"] {
        assert!(
            succeeds(tidings(folder.path()).args(["completions", shell])).0.contains("restore")
        );
    }
}

#[tokio::test]
async fn a_replay_of_pending_deliveries_ends_their_wait() {
    let server = Server::with_config("queues.ledger.retry = ['1h']");
    server.send(json!({"id": "waiting", "to": "queue:ledger"})).await;
    server.fail("ledger", "retry", &server.take("ledger").await[0], "closed").await;
    let replay = ["replay", "--destination", "queue:ledger"];
    let (_, hint) = succeeds(server.cli().args(replay));
    assert!(hint.contains("--status pending"), "{hint}");
    server.assert_nothing_is_ready("ledger").await;

    let (printed, _) = succeeds(server.cli().args(replay).args(["--status", "pending"]));
    assert!(printed.starts_with("1 delivery"), "{printed}");
    let (pulled, _) = succeeds(server.cli().args(["pull", "queue:ledger"]));
    assert!(pulled.contains("waiting"), "{pulled}");
}
