//! `tidings check`, with no server and no key.

use std::net::TcpListener;

use serde_json::Value;
use tempfile::TempDir;

use crate::cli::{each, failed, offline, succeeded, write_template};

fn folder_with(config: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("tidings.toml"), config).unwrap();
    write_template(folder.path(), &[("title.txt", "Hi {{ name }}")]);
    folder
}

#[test]
fn a_sound_set_up_passes_and_leaves_nothing_behind() {
    let folder = folder_with("");
    let lines = succeeded(offline(folder.path(), "check"));
    assert!(lines.lines().any(|line| line.contains("welcome") && line.contains(" ok ")), "{lines}");
    assert!(!folder.path().join("tidings-data").exists());
}

#[test]
fn a_fault_in_the_file_or_a_template_is_placed() {
    let folder = folder_with("\nlisen = 1");
    assert!(failed(offline(folder.path(), "check")).contains("line 2"));
    let folder = folder_with("");
    write_template(folder.path(), &[("text.txt", "{{ name")]);
    assert!(failed(offline(folder.path(), "check")).contains("welcome/text.txt"));
}

#[test]
fn every_connection_is_reported_though_none_answers() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap();
    let folder = folder_with(&format!(
        r#"destinations.mail = {{ kind = "smtp", url = "smtp://{address}", from = "hr@example.com" }}
           sources.hr = {{ kind = "rabbitmq", url = "amqp://ana:hunter2@{address}", queue = "q" }}"#
    ));
    let output = offline(folder.path(), "check --timeout 200ms --json");
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(failed(output).contains("2 of 3 checks failed"));
    assert_eq!(report["ok"], false);
    assert_eq!(each(&report["items"], "name"), ["welcome", "mail", "source:hr"]);
    assert_eq!(each(&report["items"], "detail")[1..], ["no answer in 200ms"; 2]);
    assert!(!report.to_string().contains("hunter2"));
}

#[test]
fn a_mistyped_key_or_destination_is_named_with_the_right_ones() {
    let folder = tempfile::tempdir().unwrap();
    for (file, words) in [
        ("[destination.out]", "`destinations`"),
        ("[destinations.out]\nkind = 'webhook'\nurl = 'http://127.0.0.1'\nretries = 3", "`retry`"),
        (
            "[sources.in]\nkind = 'rabbitmq'\nto = 'mial:{{ data.email }}'",
            "unknown destination \"mial\"",
        ),
    ] {
        std::fs::write(folder.path().join("tidings.toml"), file).unwrap();
        let output = crate::server::tidings(folder.path()).arg("check").output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(said.contains(words), "{said}");
    }
}

#[test]
fn a_mistake_in_a_setting_does_not_show_its_secret() {
    let folder = tempfile::tempdir().unwrap();
    for settings in [
        "url = 'http://127.0.0.1'\nheaders = 'Bearer ${SECRET}'",
        "url = 'http://a:${SECRET}/x@127.0.0.1'",
    ] {
        let file = format!("[destinations.out]\nkind = 'webhook'\n{settings}");
        std::fs::write(folder.path().join("tidings.toml"), file).unwrap();
        let output = crate::server::tidings(folder.path())
            .arg("check")
            .env("SECRET", "54321")
            .output()
            .unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(said.contains("line") && !said.contains("54321"), "{said}");
    }
}

#[test]
fn it_names_the_file_that_it_read_or_says_that_there_was_none() {
    let said =
        |folder: &TempDir| String::from_utf8(offline(folder.path(), "check").stderr).unwrap();
    assert!(said(&folder_with("")).contains("/tidings.toml."));
    let bare = tempfile::tempdir().unwrap();
    let without = said(&bare);
    assert!(without.contains("No configuration file") && !without.contains("valid"), "{without}");
    std::fs::write(bare.path().join("tidings.toml"), "").unwrap();
    assert!(said(&bare).contains("/tidings.toml is valid"));
}
