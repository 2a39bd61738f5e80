//! The files of `examples/chat-pipeline`, run as they are but for the port that takes the acks.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use crate::server::{KEY, Server};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/chat-pipeline");

/// A program that keeps running. It is killed when this is dropped.
struct Program {
    _child: Child,
    output: Lines<BufReader<ChildStdout>>,
}

impl Program {
    fn start(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap()).lines();
        Self { _child: child, output }
    }

    async fn next_line(&mut self) -> String {
        let line = tokio::time::timeout(Duration::from_secs(30), self.output.next_line()).await;
        line.expect("the program printed nothing more").unwrap().expect("the program ended")
    }

    async fn assert_prints(&mut self, lines: &[&str]) {
        for line in lines {
            assert_eq!(self.next_line().await, *line);
        }
    }
}

async fn succeed(command: &mut Command) {
    let output = command.output().await.unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
}

/// Sends timestamps 3, 1 and 2, then starts the worker, so that no producer has a window to miss.
async fn assert_handled_and_acked_in_order(built: &Path, failures: usize) {
    let mut sender = Program::start(Command::new(format!("{FOLDER}/receive_acks.py")).arg("0"));
    let greeting = sender.next_line().await;
    let address = greeting.strip_prefix("Waiting for acks on ").unwrap();
    let config = std::fs::read_to_string(format!("{FOLDER}/tidings.toml")).unwrap();
    let acks_here = config.replace("127.0.0.1:8001", address);
    assert!(acks_here.contains(address), "{config}");
    let server = Server::with_config(&acks_here);

    let mut java = Command::new("java");
    java.arg("-jar").arg(built.join("java-producer.jar"));
    for (mut producer, message) in [
        (java, ["chat-3", "3", "third"]),
        (Command::new(built.join("go-producer")), ["chat-1", "1", "first"]),
        (Command::new(built.join("python-producer")), ["chat-2", "2", "second"]),
    ] {
        producer.env("TIDINGS_URL", &server.process.url).env("TIDINGS_API_KEY", KEY);
        succeed(producer.env("no_proxy", "*").args(message)).await;
    }

    let mut work = Command::from(server.cli());
    work.current_dir(FOLDER).args(["work", "chat", "--", "./handle.py"]);
    if failures > 0 {
        work.args(["--stumble-on", "chat-1"]);
    }
    let mut worker = Program::start(&mut work);
    worker.assert_prints(&vec!["failed 'chat-1'"; failures]).await;
    worker
        .assert_prints(&[
            "handled 'chat-1' from 'GO_SERVICE': 'first'",
            "handled 'chat-2' from 'PYTHON_SERVICE': 'second'",
            "handled 'chat-3' from 'JAVA_SERVICE': 'third'",
        ])
        .await;
    sender.assert_prints(&["acked 'chat-1'", "acked 'chat-2'", "acked 'chat-3'"]).await;

    for (id, attempts) in [("chat-1", failures + 1), ("chat-2", 1), ("chat-3", 1)] {
        let delivery = server.delivery(id).await;
        assert_eq!(delivery["status"], "delivered", "{delivery}");
        assert_eq!(delivery["attempts"], attempts, "{delivery}");
    }
}

#[tokio::test]
#[ignore = "needs protoc, Java, Go and Python, with their Protobuf libraries"]
async fn three_languages_are_handled_and_acked_by_timestamp_even_when_the_first_fails_twice() {
    let built = tempfile::tempdir().unwrap();
    succeed(Command::new(format!("{FOLDER}/build.sh")).arg(built.path())).await;
    for failures in [0, 2] {
        assert_handled_and_acked_in_order(built.path(), failures).await;
    }
}
