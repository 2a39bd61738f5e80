//! The command line, against a running server.

use std::path::Path;
use std::process::{Command, Output};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::server::{Server, tidings};

pub fn command(server: &Server, line: &str) -> Command {
    let mut command = server.cli();
    command.args(shlex::split(line).unwrap());
    command
}

pub fn succeeded(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub fn failed(output: Output) -> String {
    assert!(matches!(output.status.code(), Some(1 | 2)), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

pub fn text(server: &Server, line: &str) -> String {
    succeeded(command(server, line).output().unwrap())
}

pub fn answer(server: &Server, line: &str) -> Value {
    serde_json::from_str(&text(server, &format!("{line} --json"))).unwrap()
}

pub fn error(server: &Server, line: &str) -> String {
    failed(command(server, line).output().unwrap())
}

fn into_closed_pipe(server: &Server, line: &str) -> Output {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    command(server, line).stdout(writer).output().unwrap()
}

fn write_input(server: &Server, content: &str) {
    std::fs::write(server.folder.path().join("input"), content).unwrap();
}

fn json_lines(count: usize, message: impl Fn(usize) -> Value) -> String {
    (0..count).map(|number| format!("{}\n", message(number))).collect()
}

/// A message with as many deliveries as one may have.
fn to_many_queues() -> Value {
    json!({"to": (0..1_000).map(|queue| format!("queue:{queue}")).collect::<Vec<_>>()})
}

pub fn each<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|one| one[field].as_str().unwrap()).collect()
}

fn pull_token(server: &Server) -> String {
    each(&answer(server, "pull q --max 1 --wait 30s")["deliveries"], "token")[0].to_owned()
}

#[tokio::test]
async fn each_flag_of_send_sets_its_field() {
    let server = Server::start();
    let send = r#"send --to inbox:a --to queue:q --id m --title -20% --text hi --url /x --category c
        --data '{"n": 1}' --type t --event e --service s --order-key k --timestamp 3 --delay 1h
        --ttl 2h --remove-after 3h --binary AAE= --sender '{"name": "Ops"}' --image '{"url": "/i"}'"#;
    assert_eq!(answer(&server, send), json!({"id": "m", "duplicate": false}));
    assert!(text(&server, send).contains("duplicate"));

    let mut status = answer(&server, "status m");
    assert_eq!(status, server.get("/v1/messages/m").await.json);
    status.as_object_mut().unwrap().remove("deliveries");
    let sent = json!({
        "to": ["inbox:a", "queue:q"], "id": "m", "title": "-20%", "text": "hi", "url": "/x",
        "category": "c", "data": {"n": 1}, "type": "t", "event": "e", "service": "s",
        "order_key": "k", "timestamp": 3, "delay": "1h", "ttl": "2h", "binary": "AAE=",
        "sender": {"name": "Ops"}, "image": {"url": "/i"}, "remove_after": "3h",
        "collected": 0, "read": 0,
    });
    assert_eq!(status, sent);
    assert_eq!(each(&answer(&server, "recall m")["deliveries"], "status"), ["cancelled"; 2]);
}

/// Writes the parts of `templates/welcome`.
pub fn write_template(folder: &Path, parts: &[(&str, &str)]) {
    let folder = folder.join("templates/welcome");
    std::fs::create_dir_all(&folder).unwrap();
    for (name, content) in parts {
        std::fs::write(folder.join(name), content).unwrap();
    }
}

/// Runs it with no server and no key.
pub fn offline(folder: &Path, line: &str) -> Output {
    tidings(folder).args(shlex::split(line).unwrap()).output().unwrap()
}

#[test]
fn send_takes_the_fields_of_a_mail() {
    let mut server = Server::start();
    write_template(server.folder.path(), &[("title.txt", "Hi {{ name }}")]);
    server.kill_and_restart();
    std::fs::write(server.folder.path().join("plan.pdf"), [0, 1]).unwrap();
    let send = r#"send --to queue:q --id m --html <p> --cc a@example.com --cc b@example.com
        --reply-to c@example.com --attach ./plan.pdf --template welcome --vars '{"name": "Ana"}'"#;
    text(&server, send);
    let status = answer(&server, "status m");
    assert_eq!(
        json!(["title", "html", "cc", "reply_to", "attachments"].map(|field| &status[field])),
        json!([
            "Hi Ana", "<p>", ["a@example.com", "b@example.com"], "c@example.com",
            [{"name": "plan.pdf", "content_type": "application/pdf", "content": "AAE="}],
        ])
    );
    assert!(error(&server, "send --to queue:q --attach lost.pdf").contains("attach lost.pdf"));
}

#[test]
fn preview_fills_in_a_local_template() {
    let folder = tempfile::tempdir().unwrap();
    let parts = [("title.txt", "Hi {{ name }}"), ("body.html", "<p>\n{{ name }} {{ data.n }}")];
    write_template(folder.path(), &parts);
    let preview = |rest| {
        let line = format!(r#"preview welcome --vars '{{"name": "A&B"}}' {rest}"#);
        offline(folder.path(), &line)
    };
    assert_eq!(
        succeeded(preview(r#"--data '{"n": 1}'"#)),
        "--- title ---\nHi A&B\n--- html ---\n<p>\nA&amp;B 1\n"
    );
    assert_eq!(succeeded(preview(r#"--data '{"n": 1}' --part title"#)), "Hi A&B\n");
    assert!(failed(preview(r#"--data '{"n": 1}' --part text"#)).contains("no text part"));
    assert!(failed(preview("")).contains("welcome/body.html"));
}

#[test]
fn the_outbox_schema_needs_no_server() {
    let folder = tempfile::tempdir().unwrap();
    let [postgres, mysql] = ["postgres", "mysql"]
        .map(|database| succeeded(offline(folder.path(), &format!("outbox schema {database}"))));
    assert!(postgres.contains("tidings_outbox") && postgres.contains("gen_random_uuid"));
    assert!(mysql.contains("tidings_outbox") && mysql.contains("AUTO_INCREMENT"));
    assert!(failed(offline(folder.path(), "outbox schema oracle")).contains("postgres"));
}

#[test]
fn send_waits_for_the_deliveries_to_end() {
    let server = Server::start();
    let status = answer(&server, "send --to inbox:a --delay 200ms --wait 30s");
    assert_eq!(each(&status["deliveries"], "status"), ["delivered"]);
    write_input(&server, &json_lines(2, |_| json!({"to": "inbox:a", "delay": "200ms"})));
    let deliveries = answer(&server, "send --file input --wait");
    assert_eq!(each(&deliveries["items"], "status"), ["delivered"; 2]);
}

#[test]
fn a_file_may_hold_a_message_a_list_a_batch_or_lines() {
    let server = Server::start();
    let message = |id| json!({"id": id, "to": "inbox:a"});
    for (content, ids) in [
        (format!("{:#}", message("a")), vec!["a"]),
        (json!([message("b"), message("c")]).to_string(), vec!["b", "c"]),
        (json!({"messages": [message("d"), message("e")]}).to_string(), vec!["d", "e"]),
        (format!("{}\r\n\n{}\n", message("f"), message("g")), vec!["f", "g"]),
        (String::new(), vec![]),
    ] {
        write_input(&server, &content);
        let input = std::fs::File::open(server.folder.path().join("input")).unwrap();
        let output = command(&server, "send --file - --json").stdin(input).output().unwrap();
        let sent: Value = serde_json::from_str(&succeeded(output)).unwrap();
        assert_eq!(each(&sent["results"], "id"), ids);
    }
}

#[test]
fn a_file_past_the_limits_of_a_batch_is_split() {
    let server = Server::start();
    let large = json!({"to": "queue:q", "text": "x".repeat(1_000_000)});
    for (count, message) in [(11, to_many_queues()), (17, large)] {
        write_input(&server, &json_lines(count, |_| message.clone()));
        assert_eq!(each(&answer(&server, "send --file input")["results"], "id").len(), count);
    }
}

#[test]
fn a_bad_file_says_which_message_failed_and_how_many_are_stored() {
    let server = Server::start();
    let misspelt = r#"{"to": "inbox:a", "titel": "x"}"#;
    write_input(&server, &format!("{}\n{misspelt}", json!({"to": "inbox:a"})));
    let said = error(&server, "send --file input");
    assert!(said.contains("message 2") && said.contains("titel"), "{said}");
    assert_eq!(answer(&server, "log")["items"], json!([]));

    write_input(&server, &(json_lines(11, |_| to_many_queues()) + misspelt));
    let said = error(&server, "send --file input");
    assert!(said.contains("first 10 messages are stored") && said.contains("message 12"), "{said}");
}

#[test]
fn a_failed_delivery_can_be_followed_replayed_and_cancelled() {
    let server = Server::with_config("[queues.q]\nretry = [\"1ms\"]");
    text(&server, "send --to queue:q --id m");
    text(&server, &format!("settle q --retry {} --error busy", pull_token(&server)));
    let token = pull_token(&server);
    text(&server, &format!("settle q --extend {token}"));
    text(&server, &format!("settle q --reject {token} --error broken"));
    assert!(error(&server, &format!("settle q --ack {token}")).contains(&token));
    let story = text(&server, "status m");
    for part in ["dead", "failed", "busy", "rejected", "broken"] {
        assert!(story.contains(part), "{story}");
    }

    assert_eq!(text(&server, "replay --id m --id n --dry-run"), "1 delivery would be replayed\n");
    assert_eq!(answer(&server, "replay --until 1h"), json!({"replayed": 0}));
    assert_eq!(answer(&server, "replay --since 1h"), json!({"replayed": 1}));
    assert_eq!(answer(&server, "cancel --to queue:q --status dead"), json!({"cancelled": 0}));
    assert_eq!(answer(&server, "cancel --destination queue:q"), json!({"cancelled": 1}));
    assert!(error(&server, "cancel").contains("--destination"));
}

#[tokio::test]
async fn the_log_is_filtered_and_paged() {
    let server = Server::start();
    write_input(&server, &json_lines(5, |id| json!({"id": id.to_string(), "to": "queue:q"})));
    text(&server, "send --file input");
    text(&server, "send --to inbox:a --id other --wait");

    let first = answer(&server, "log --status pending --limit 2");
    assert_eq!(first, server.get("/v1/deliveries?status=pending&limit=2").await.json);
    let rest = format!("log --limit 2 --all --cursor {}", first["next"]);
    assert_eq!(each(&answer(&server, &rest)["items"], "message_id"), ["2", "1", "0"]);
    assert_eq!(text(&server, &rest).lines().count(), 1 + 3);
    let inbox = answer(&server, "log --to inbox:a --since 2020-01-01T00:00:00Z");
    assert_eq!(each(&inbox["items"], "message_id"), ["other"]);
    assert_eq!(text(&server, "log --until 1000"), "");
}

#[test]
fn a_paused_queue_hands_out_nothing_until_it_is_resumed() {
    let server = Server::start();
    text(&server, "send --to queue:q --text hello");
    text(&server, "pause queue:q");
    assert!(text(&server, "destinations").contains("paused"));
    assert_eq!(text(&server, "pull q"), "");
    text(&server, "resume queue:q");
    assert_eq!(text(&server, "pull q --type image"), "");
    assert!(text(&server, "pull q --wait 30s --ack").contains("hello"));
    assert_eq!(each(&answer(&server, "log")["items"], "status"), ["delivered"]);
}

#[tokio::test]
async fn an_inbox_is_listed_marked_and_emptied_even_if_its_owner_is_called_mark() {
    let server = Server::start();
    for id in ["a", "b", "c"] {
        text(&server, &format!("send --to inbox:mark --id {id} --category {id} --wait"));
    }
    let listed =
        |flags| each(&answer(&server, &format!("inbox mark {flags}"))["items"], "id").join("");
    assert_eq!(answer(&server, "inbox mark"), server.get("/v1/inboxes/mark/items").await.json);
    assert_eq!(listed("--limit 1 --all"), "cba");
    assert_eq!(listed("--category b"), "b");

    assert!(error(&server, "inbox mark mark --all --read --category a").contains("--category"));
    text(&server, "inbox mark mark --all --until b --read");
    text(&server, "inbox mark mark a --archived");
    assert_eq!([listed("--unread"), listed("--read"), listed("--archived")], ["c", "b", "a"]);
    assert_eq!(answer(&server, "inbox mark show b")["read"], true);
    text(&server, "inbox mark delete b");
    assert_eq!(answer(&server, "inbox mark counts"), json!({"total": 1, "unread": 1, "unseen": 1}));
}

#[test]
fn a_poll_takes_what_came_to_the_topics_subscribed_to_once() {
    let server = Server::start();
    text(&server, "inbox a subscribe news");
    assert_eq!(text(&server, "inbox a subscribe ops"), "news\nops\n");
    text(&server, "inbox a unsubscribe news");
    assert_eq!(answer(&server, "inbox a topics"), json!({"items": ["ops"]}));
    for topic in ["news", "ops"] {
        text(&server, &format!("send --to topic:{topic} --id {topic}"));
    }
    assert!(error(&server, "inbox a poll --limit 1").contains("--limit"));
    assert_eq!(each(&answer(&server, "inbox a poll")["items"], "id"), ["ops"]);
    assert_eq!(text(&server, "inbox a poll"), "");
    assert!(error(&server, "inbox a subscribe").contains("one topic"));
}

#[test]
fn a_flag_of_profile_sets_or_clears_its_field_alone() {
    let server = Server::start();
    text(&server, "inbox a profile --name Ana --time-zone Asia/Shanghai --joined-at 1000");
    text(&server, "inbox a profile --name ''");
    assert!(error(&server, "inbox a profile --joined-at soon").contains("--joined-at"));
    assert!(error(&server, "inbox a --name Ana").contains("`profile`"));
    let joined_at = tidings_client::Time(1000);
    let profile = json!({"name": null, "email": null, "locale": null, "time_zone": "Asia/Shanghai", "joined_at": joined_at});
    assert_eq!(answer(&server, "inbox a profile"), profile);
}

#[test]
fn token_prints_what_opens_that_inbox_for_as_long_as_asked() {
    let server = Server::start();
    let token = text(&server, "inbox a token");
    let with_token =
        |line| command(&server, line).env("TIDINGS_API_KEY", token.trim()).output().unwrap();
    succeeded(with_token("inbox a counts"));
    failed(with_token("inbox b counts"));

    let expiry = |line| -> tidings_client::Time {
        serde_json::from_value(answer(&server, line)["expires_at"].take()).unwrap()
    };
    assert!(expiry("inbox a token --expires-in 2d") > expiry("inbox a token --expires-in 1d"));
}

#[test]
fn erase_needs_yes_and_refuses_to_be_narrowed() {
    let server = Server::start();
    text(&server, "send --to inbox:a --id m");
    assert!(error(&server, "inbox a erase").contains("--yes"));
    error(&server, "inbox a erase m --yes");
    error(&server, "inbox a erase --read --yes");
    assert_eq!(answer(&server, "inbox a counts")["total"], 1);
    assert_eq!(answer(&server, "inbox a erase --yes")["status"], "done");
    assert_eq!(answer(&server, "inbox a counts")["total"], 0);
}

#[tokio::test]
async fn what_a_sender_wrote_cannot_steer_the_terminal() {
    let server = Server::start();
    let hostile = "\u{1b}[2J\u{7}\r\u{7f}\u{9b}31m\u{202e}\nforged";
    let to = ["inbox:a", "queue:q", "queue:\u{9b}"];
    server.send(json!({"id": "m", "to": to, "text": hostile, "data": [hostile]})).await;
    let mut outputs = vec![text(&server, "pull q --lease 1ms")];
    text(&server, &format!("settle q --reject {} --error '{hostile}'", pull_token(&server)));
    outputs.push(text(&server, "inbox a subscribe '\u{202e}'"));
    for line in ["status m", "log", "destinations", "inbox a", "inbox a show m", "inbox a poll"] {
        outputs.extend([text(&server, line), text(&server, &format!("{line} --json"))]);
    }
    outputs.push(error(&server, &format!("send --file '{hostile}'")));
    for output in outputs {
        let is_raw = |one: char| one != '\n' && (one.is_control() || one == '\u{202e}');
        assert!(!output.contains(is_raw) && !output.contains("\nforged"), "{output:?}");
    }
    let item = answer(&server, "inbox a show m");
    assert_eq!((&item["text"], &item["data"]), (&json!(hostile), &json!([hostile])));
}

#[test]
fn a_closed_pipe_ends_a_listing_quietly_and_loses_no_message() {
    let server = Server::start();
    write_input(&server, &json_lines(11, |_| to_many_queues()));
    for line in ["send --file input", "log --all", "openapi"] {
        let output = into_closed_pipe(&server, line);
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
    assert!(failed(into_closed_pipe(&server, "pull 0 --ack")).contains("nothing was acked"));
    assert_eq!(each(&answer(&server, "log --to queue:0")["items"], "status"), ["pending"; 11]);
}

#[test]
fn errors_name_the_cause_and_the_fix() {
    let mut server = Server::start();
    assert!(error(&server, "status nothing").contains("nothing"));
    assert!(error(&server, "job 1").contains("job"));
    assert!(error(&server, "log --since yesterday").contains("2h"));
    assert!(error(&server, "send --to inbox:a --wait 1h").contains("5m"));
    assert_eq!(text(&server, "log"), "");
    let wrong_key = command(&server, "log").env("TIDINGS_API_KEY", "wrong").output().unwrap();
    assert!(failed(wrong_key).contains("TIDINGS_API_KEY"));

    server.process.end(Signal::TERM);
    let said = error(&server, "log");
    assert!(said.contains(&server.process.url) && said.contains("tidings serve"), "{said}");
}

#[test]
fn openapi_needs_no_server() {
    let folder = tempfile::tempdir().unwrap();
    let printed = succeeded(tidings(folder.path()).arg("openapi").output().unwrap());
    let api: Value = serde_json::from_str(&printed).unwrap();
    assert!(api["paths"]["/v1/messages"]["post"].is_object());
}
