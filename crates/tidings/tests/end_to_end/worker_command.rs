//! `tidings work` and `tidings services`.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use crate::cli;
use crate::server::Server;
use crate::worker::{QUICK_RETRIES, in_time, outcome, plain};

struct Working {
    child: Child,
    output: Lines<BufReader<ChildStdout>>,
}

impl Working {
    fn start(server: &Server, flags: &str, script: &str) -> Self {
        let mut command = Command::from(cli::command(server, &format!("work q {flags} -- sh -c")));
        command.arg(script).stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true);
        let mut child = command.spawn().unwrap();
        Self { output: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    async fn line(&mut self) -> Option<String> {
        in_time(self.output.next_line()).await.unwrap()
    }

    async fn end(&mut self, signal: Signal) -> bool {
        let pid = Pid::from_raw(self.child.id().unwrap().try_into().unwrap()).unwrap();
        kill_process(pid, signal).unwrap();
        in_time(self.child.wait()).await.unwrap().success()
    }
}

#[tokio::test]
async fn the_command_gets_the_message_and_not_the_key() {
    let server = Server::start();
    server.send(json!({"to": "queue:q", "type": "other"})).await;
    server.send(json!({"to": "queue:q", "id": "m", "text": "hi"})).await;
    let script = r#"cat; echo "$TIDINGS_MESSAGE_ID $TIDINGS_ATTEMPT ${TIDINGS_API_KEY-none}""#;
    let mut working = Working::start(&server, "--type text", script);
    let message: Value = serde_json::from_str(&working.line().await.unwrap()).unwrap();
    assert_eq!(message["text"], "hi");
    assert_eq!(working.line().await.unwrap(), "m 1 none");
    assert_eq!(outcome(&server, "m").await, ("delivered".into(), 1));
    assert!(working.end(Signal::INT).await);
}

#[tokio::test]
async fn the_exit_status_is_the_answer() {
    let server = Server::with_config(QUICK_RETRIES);
    server.send_all(["1", "65"].map(plain)).await;
    server.send(json!({"to": "queue:q", "id": "0", "text": "unread".repeat(100_000)})).await;
    let script = r#"seq 5000 >&2; echo the end >&2; exit "$TIDINGS_MESSAGE_ID""#;
    let _working = Working::start(&server, "--concurrency 3", script);
    assert_eq!(outcome(&server, "0").await, ("delivered".into(), 1));
    for (id, attempts) in [("1", 4), ("65", 1)] {
        assert_eq!(outcome(&server, id).await, ("dead".into(), attempts));
        let error = server.delivery(id).await["last_error"].as_str().unwrap().to_owned();
        assert!(error.starts_with(&format!("exit status: {id}: ")), "{error}");
        assert!(error.ends_with("5000\nthe end"), "{error}");
    }
}

#[tokio::test]
async fn a_timeout_kills_the_command_and_what_it_started() {
    let server = Server::with_config("queues.q.retry = []");
    server.send(plain("m")).await;
    let mut working = Working::start(&server, "--timeout 300ms", "sleep 60 & wait");
    assert_eq!(outcome(&server, "m").await, ("dead".into(), 1));
    assert_eq!(server.delivery("m").await["last_error"], "timed out after 300ms");
    assert!(working.end(Signal::TERM).await);
    // A `sleep` that lived on would hold the output open.
    assert_eq!(working.line().await, None);
}

#[tokio::test]
async fn a_command_that_cannot_start_stops_the_worker_and_spends_no_attempt() {
    let server = Server::start();
    server.send_all(["a", "b"].map(plain)).await;
    assert!(cli::error(&server, "work q -- ./missing").contains("cannot start ./missing"));
    let pulled = server.pull("q", json!({})).await;
    assert_eq!(Vec::from_iter(pulled.iter().map(|one| &one["attempt"])), [1, 1]);
}

#[tokio::test]
async fn a_signal_lets_the_running_command_finish() {
    let server = Server::start();
    server.send(plain("m")).await;
    let mut working = Working::start(&server, "", "echo started; sleep 1");
    working.line().await.unwrap();
    assert!(working.end(Signal::TERM).await);
    assert_eq!(server.delivery("m").await["status"], "delivered");
}

#[tokio::test]
async fn a_second_signal_kills_the_running_command() {
    let server = Server::start();
    server.send(plain("m")).await;
    let script = "while kill -TERM $PPID; do sleep 0.1; done; sleep 60";
    let mut working = Working::start(&server, "", script);
    assert_eq!(in_time(working.child.wait()).await.unwrap().code(), Some(1));
    assert_eq!(working.line().await, None);
}

#[tokio::test]
async fn every_message_is_handled_though_the_worker_is_killed() {
    let server = Server::with_config(QUICK_RETRIES);
    server.send_all((0..40).map(plain)).await;
    // The shell's parent is the worker.
    let script = r#"[ "$TIDINGS_MESSAGE_ID $TIDINGS_ATTEMPT" = "10 1" ] && kill -9 $PPID && exit
        echo "$TIDINGS_MESSAGE_ID" >> handled"#;
    let flags = "--concurrency 3 --lease 1s";
    let mut first = Working::start(&server, flags, script);
    assert!(!in_time(first.child.wait()).await.unwrap().success());

    let _second = Working::start(&server, flags, r#"echo "$TIDINGS_MESSAGE_ID" >> handled"#);
    for id in (0..40).map(|id| id.to_string()) {
        assert_eq!(outcome(&server, &id).await.0, "delivered");
        let handled = std::fs::read_to_string(server.folder.path().join("handled")).unwrap();
        assert!(handled.lines().any(|line| line == id), "{id} is not in {handled}");
    }
}

#[tokio::test]
async fn services_lists_those_that_were_heard() {
    let server = Server::start();
    server.send(json!({"to": "queue:q", "service": "billing"})).await;
    assert_eq!(cli::each(&cli::answer(&server, "services")["items"], "name"), ["billing"]);
    assert!(cli::text(&server, "services").contains("\nbilling"));
}
