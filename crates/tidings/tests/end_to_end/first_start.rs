//! Starting, configuring and stopping the server.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::calls::texts;
use crate::server::{FREE_PORT, KEY, Process, Server, answer, tidings};

pub const KEY_FILE: &str = "tidings-data/api-key";
pub const LOG_FILE: &str = "log";

pub fn serve(folder: &Path) -> Command {
    let mut command = tidings(folder);
    command.arg("serve").env("TIDINGS_LISTEN", FREE_PORT);
    command.stderr(File::create(folder.join(LOG_FILE)).unwrap());
    command
}

/// What a server that must not start gives as its reason.
pub fn refusal(serve: &mut Command) -> String {
    let mut child = serve.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let greeting = BufReader::new(child.stdout.take().unwrap()).lines().next();
    if greeting.is_some() {
        child.kill().unwrap();
    }
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1), "it printed {greeting:?}");
    String::from_utf8(output.stderr).unwrap()
}

/// Pastes the greeting's two commands into a shell, elsewhere than the server's folder.
fn paste_the_commands(server: &mut Process, variables: &[(&str, &str)]) -> Vec<String> {
    let lines = server.output.by_ref().lines().map(Result::unwrap);
    let commands: Vec<_> = lines.filter(|line| line.trim().starts_with("curl ")).take(2).collect();
    let elsewhere = tempfile::tempdir().unwrap();
    let [sent, inbox] = [&commands[0], &commands[1]].map(|command| {
        let mut shell = Command::new("sh");
        shell.args(["-c", command]).current_dir(&elsewhere).env_remove("TIDINGS_API_KEY");
        let output = shell.env("no_proxy", "*").envs(variables.iter().copied()).output().unwrap();
        assert!(output.status.success(), "{command}: {output:?}");
        serde_json::from_slice::<Value>(&output.stdout).unwrap()
    });
    assert_eq!(sent["duplicate"], false, "{sent}");
    assert_eq!(inbox["items"][0]["id"], sent["id"], "{inbox}");
    commands
}

#[test]
fn the_printed_commands_work_when_pasted() {
    for name in ["plain", "with a space", "Ana's \"$HOME\""] {
        let parent = tempfile::tempdir().unwrap();
        let folder = parent.path().join(name);
        fs::create_dir(&folder).unwrap();
        paste_the_commands(&mut Process::start(&mut serve(&folder)), &[]);
    }
}

#[test]
fn a_key_from_the_environment_is_neither_printed_nor_saved() {
    let folder = tempfile::tempdir().unwrap();
    let mut server = Process::start(serve(folder.path()).env("TIDINGS_API_KEY", KEY));
    let commands = paste_the_commands(&mut server, &[("TIDINGS_API_KEY", KEY)]);
    assert!(!commands.concat().contains(KEY));
    assert!(!folder.path().join(KEY_FILE).exists());
}

#[test]
fn the_key_is_made_once_kept_private_and_never_printed() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join(KEY_FILE);
    let [first, second] = [(); 2].map(|()| {
        let mut server = Process::start(serve(folder.path()).args(["--log", "debug"]));
        server.end(Signal::TERM);
        let mut printed = fs::read_to_string(folder.path().join(LOG_FILE)).unwrap();
        server.output.read_to_string(&mut printed).unwrap();
        let key = fs::read_to_string(&file).unwrap().trim().to_owned();
        assert!(key.len() >= 32 && !printed.contains(&key));
        key
    });
    assert_eq!(first, second);
    assert_eq!(fs::metadata(file).unwrap().permissions().mode() & 0o777, 0o600);
}

#[tokio::test]
async fn a_second_server_on_the_folder_is_refused_and_the_first_goes_on() {
    let server = Server::on_folder();
    let reason = refusal(&mut serve(server.folder.path()));
    assert!(reason.contains("another Tidings") && reason.contains("tidings-data"), "{reason}");
    server.send(json!({"to": "inbox:alice"})).await;
}

#[test]
fn flags_beat_variables_which_beat_the_file() {
    let store_used = |variables: &[(&str, &str)], flags: &[&str]| {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("tidings.toml"), "store = 'file'").unwrap();
        Process::start(serve(folder.path()).envs(variables.iter().copied()).args(flags));
        let stores = ["tidings-data", "file", "variable", "flag"];
        Vec::from_iter(stores.into_iter().filter(|store| folder.path().join(store).exists()))
    };
    assert_eq!(store_used(&[], &[]), ["file"]);
    assert_eq!(store_used(&[("TIDINGS_STORE", "variable")], &[]), ["variable"]);
    assert_eq!(store_used(&[("TIDINGS_STORE", "variable")], &["--store", "flag"]), ["flag"]);
}

#[test]
fn a_taken_port_is_named_and_the_flag_chooses_another() {
    let folder = tempfile::tempdir().unwrap();
    let holder = TcpListener::bind(FREE_PORT).unwrap();
    let taken = holder.local_addr().unwrap().to_string();
    let mut serve = serve(folder.path());
    let reason = refusal(serve.env("TIDINGS_LISTEN", &taken));
    assert!(reason.contains(&taken) && reason.contains("--listen"), "{reason}");
    Process::start(serve.args(["--listen", FREE_PORT]));
}

#[test]
fn an_unknown_key_in_the_file_is_refused_with_its_line() {
    for (toml, line) in [
        ("# Tidings\ncolour = 'red'\n", "line 2"),
        ("[queues.chat]\nretry = ['1s']\n\ncolour = 'red'\n", "line 4"),
        ("[sender]\nname = 'HR'\ncolour = 'red'\n", "line 3"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("tidings.toml"), toml).unwrap();
        let reason = refusal(&mut serve(folder.path()));
        for word in ["tidings.toml", line, "colour"] {
            assert!(reason.contains(word), "{word:?} is not in {reason}");
        }
    }
}

#[tokio::test]
async fn sigterm_answers_a_waiting_pull_and_exits_with_success() {
    let mut server = Server::start();
    // `100 Continue` proves that the server holds the request before the signal comes.
    let mut socket = TcpStream::connect(server.process.url.trim_start_matches("http://")).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    let body = r#"{"wait": "5m"}"#;
    let head = format!(
        "POST /v1/queues/idle/pull HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {KEY}\r\n\
         Expect: 100-continue\r\nContent-Length: {}\r\n\r\n",
        body.len()
    );
    socket.write_all(head.as_bytes()).unwrap();
    let mut lines = BufReader::new(socket.try_clone().unwrap()).lines().map(Result::unwrap);
    assert_eq!(Vec::from_iter(lines.by_ref().take(2)), ["HTTP/1.1 100 Continue", ""]);
    socket.write_all(body.as_bytes()).unwrap();
    server.send(json!({"id": "last", "to": "inbox:alice"})).await;

    assert_eq!(server.process.end(Signal::TERM).code(), Some(0));
    assert_eq!(lines.next().as_deref(), Some("HTTP/1.1 200 OK"));
    assert_eq!(lines.last().as_deref(), Some(r#"{"deliveries":[]}"#));
    server.start_again();
    assert_eq!(server.inbox("alice", "").await, ["last"]);
}

#[test]
fn each_line_of_the_log_is_json() {
    let folder = tempfile::tempdir().unwrap();
    let mut server = Process::start(&mut serve(folder.path()));
    server.end(Signal::TERM);
    let log = fs::read_to_string(folder.path().join(LOG_FILE)).unwrap();
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().all(|line| line["timestamp"].is_string() && line["level"].is_string()));
    let events = texts(&lines, "/message");
    let listening = events.iter().position(|event| event == "listening").unwrap();
    assert_eq!(lines[listening]["address"], server.url.trim_start_matches("http://"));
    assert_eq!(events.last().unwrap(), "stopped");
}

#[tokio::test]
async fn only_health_checks_the_widget_the_openapi_file_and_unsubscribe_links_need_no_key() {
    let server = Server::start();
    let open = ["/healthz", "/readyz", "/widget.js"];
    for path in open {
        let response = server.request_without_key(Method::GET, path).send().await.unwrap();
        assert_eq!(response.status(), 200, "{path}");
    }
    let calls = server.documented_calls().await;
    assert!(calls.contains(&(Method::POST, "/v1/messages".into())));
    let is_open = |path: &str| open.contains(&path) || path.starts_with("/unsubscribe/");
    for (method, path) in calls.iter().filter(|(_, path)| !is_open(path)) {
        let call = || server.request_without_key(method.clone(), path);
        for request in [call(), call().bearer_auth("wrong"), call().bearer_auth(&KEY[..3])] {
            let refused = answer(request).await;
            assert_eq!(refused.status, 401, "{method} {path}");
            refused.assert_problem(401, &["Authorization"]);
            assert_eq!(refused.headers["www-authenticate"], "Bearer");
        }
    }
}

#[test]
fn the_greeting_tells_of_a_new_store_only_when_it_made_one() {
    let folder = tempfile::tempdir().unwrap();
    for is_new in [true, false] {
        let mut server = Process::start(serve(folder.path()).args(["--paused", "--store", "slip"]));
        server.end(Signal::TERM);
        let mut printed = String::new();
        server.output.read_to_string(&mut printed).unwrap();
        let tells = |line: &str| line.contains("new, empty store") && line.ends_with("/slip");
        assert_eq!(printed.lines().any(tells), is_new, "{printed}");
    }
}
