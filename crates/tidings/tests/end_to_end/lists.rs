//! `send --csv`, against a running server.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::cli::{answer, command, error, succeeded, text, write_template};
use crate::server::Server;

const SEND: &str = "send --csv list.csv --to queue:q --text '{{ n }}'";

fn write_list(server: &Server, content: &str) {
    std::fs::write(server.folder.path().join("list.csv"), content).unwrap();
}

fn rows(numbers: impl Iterator<Item = usize>, end: &str) -> String {
    numbers.map(|number| format!("{number}{end}")).collect()
}

async fn pending(server: &Server) -> u64 {
    server.client.destinations().await.unwrap().iter().map(|one| one.pending).sum()
}

#[tokio::test]
async fn a_run_that_was_stopped_and_is_run_again_gives_everybody_one() {
    let server = Server::start();
    write_list(&server, &format!("n\n{}", rows(0..6_000, "\n")));
    let mut first = command(&server, SEND).stdout(Stdio::null()).spawn().unwrap();
    text(&server, "pull q --max 1 --wait 2m --lease 1h");
    first.kill().unwrap();
    first.wait().unwrap();

    write_list(
        &server,
        &format!("\u{feff}Staff\r\nN;Team\r\n{}", rows((0..6_000).rev(), ";x\r\n")),
    );
    let counts = answer(&server, SEND);
    assert!(counts["duplicate"].as_u64().unwrap() > 0);
    assert_eq!(pending(&server).await, 6_000);
}

#[tokio::test]
async fn sending_again_takes_a_name_which_is_safe_to_repeat_too() {
    let server = Server::start();
    write_list(&server, "n\n1\n2\n 1\n");
    let counts = |accepted, duplicate| json!({"rows": 3, "accepted": accepted, "duplicate": duplicate, "repeated": 1, "bad": 0});
    assert_eq!(answer(&server, SEND), counts(2, 0));
    let remarks = String::from_utf8(command(&server, SEND).output().unwrap().stderr).unwrap();
    assert!(remarks.contains("line 4: the same message as line 2") && remarks.contains("--run"));
    let again = format!("{SEND} --run reminder");
    assert_eq!(answer(&server, &again), counts(2, 0));
    assert_eq!(answer(&server, &again), counts(0, 2));
    assert_eq!(pending(&server).await, 4);
}

#[tokio::test]
async fn one_bad_row_far_down_keeps_all_from_being_sent_unless_a_flag_says_so() {
    let server = Server::start();
    write_list(&server, &format!("n,team\n{},x\n5001,x\n", rows(2..5_000, ",x\n")));
    let send = "send --csv list.csv --to 'inbox:{{ n }}' --text hi --delay 1h";
    let refusal = error(&server, send);
    assert!(refusal.contains("line 5000: to:") && refusal.contains("--skip-bad-rows"), "{refusal}");
    assert_eq!(pending(&server).await, 0);
    assert_eq!(answer(&server, &format!("{send} --skip-bad-rows"))["bad"], 1);
    assert_eq!(pending(&server).await, 4_999);
}

#[tokio::test]
async fn a_template_that_only_the_server_has_is_tried_first() {
    let mut server = Server::start();
    write_template(server.folder.path(), &[("title.txt", "Hi {{ first_name }}")]);
    server.kill_and_restart();
    std::fs::remove_dir_all(server.folder.path().join("templates")).unwrap();
    let send = "send --csv - --to 'inbox:{{ id }}' --template welcome";
    let piped = |list| {
        write_list(&server, list);
        let input = std::fs::File::open(server.folder.path().join("list.csv")).unwrap();
        command(&server, send).stdin(input).output().unwrap()
    };
    let refusal = String::from_utf8(piped("id,name\nana,Ana\n").stderr).unwrap();
    assert!(refusal.contains("nothing was sent") && refusal.contains("first_name"), "{refusal}");
    succeeded(piped("id,First Name\nana,Ana\n"));
    let inbox: Value = server.get("/v1/inboxes/ana/items").await.json;
    assert_eq!(inbox["items"][0]["title"], "Hi Ana");
}

#[test]
fn a_refusal_by_the_server_names_the_line_and_can_be_skipped() {
    let server = Server::start();
    text(&server, "send --to queue:q --id 2 --text other");
    write_list(&server, "n\n\n1\n2\n3\n");
    let send = format!("{SEND} --id '{{{{ n }}}}'");
    let refusal = error(&server, &send);
    assert!(refusal.contains("line 4: id"), "{refusal}");
    let counts = answer(&server, &format!("{send} --skip-bad-rows"));
    assert_eq!([&counts["accepted"], &counts["bad"]], [2, 1]);
}

#[tokio::test]
async fn a_dry_run_of_anything_but_a_list_is_refused_and_not_sent() {
    let server = Server::start();
    write_list(&server, r#"{"to": "queue:q"}"#);
    error(&server, "send --file list.csv --dry-run");
    error(&server, "send --to queue:q --dry-run");
    error(&server, "send --to queue:q --dry-run --wait 1s");
    assert_eq!(pending(&server).await, 0);
}
