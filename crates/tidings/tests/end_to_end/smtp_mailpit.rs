//! Mail as others read it: Mailpit's parser, and Python's on the source that Mailpit got.

use std::io::Write;
use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::calls::{list, text};
use crate::mock_outcomes::{ended, outcomes};
use crate::server::Server;
use crate::services::{setting, unique};
use crate::smtp::mailing_through;

const READ: &str = r#"
import base64, email, email.policy, json, sys
mail = email.message_from_string(open(sys.argv[1], encoding="utf-8").read(), policy=email.policy.default)
body = lambda kind: (part := mail.get_body([kind])) and part.get_content().replace("\r\n", "\n")
json.dump({
    "defects": [repr(defect) for part in mail.walk() for defect in part.defects],
    "headers": mail.keys(),
    "subject": mail["Subject"],
    "date": mail["Date"].datetime.timestamp(),
    "text": body("plain"),
    "html": body("html"),
    "attachments": [
        {"name": part.get_filename(), "content_type": part.get_content_type(),
         "content": base64.b64encode(part.get_payload(decode=True)).decode()}
        for part in mail.iter_attachments()],
    **{name: [{"Name": one.display_name, "Address": one.addr_spec} for one in mail[name].addresses]
       for name in ["From", "To", "Cc", "Reply-To"] if name in mail},
}, sys.stdout)
"#;

async fn mailpit(path: &str) -> Vec<u8> {
    ask_mailpit(&setting("TIDINGS_TEST_MAILPIT"), path).await
}

pub async fn ask_mailpit(base: &str, path: &str) -> Vec<u8> {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let url = format!("{base}/api/v1/{path}");
    let response = client.get(url).send().await.unwrap().error_for_status().unwrap();
    response.bytes().await.unwrap().into()
}

/// Sends a message, and returns its first mail as Mailpit and as Python read it.
async fn read_back(server: &Server, mut message: Value) -> (Value, Value) {
    let id = unique("mail");
    message["id"] = id.clone().into();
    server.send(message).await;
    let delivery = ended(server, &id).await;
    assert_eq!(outcomes(&delivery), ["delivered"], "{delivery}");
    // Mailpit's reply ends in its own id for the mail.
    let stored = text(&delivery["history"][0]["answer"]).rsplit(' ').next().unwrap();

    let mut source = tempfile::NamedTempFile::new().unwrap();
    source.write_all(&mailpit(&format!("message/{stored}/raw")).await).unwrap();
    let mut python = Command::new(setting("TIDINGS_TEST_PYTHON"));
    let output = python.args(["-c", READ]).arg(source.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let by_python: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(by_python["defects"], json!([]));
    (serde_json::from_slice(&mailpit(&format!("message/{stored}")).await).unwrap(), by_python)
}

fn start() -> Server {
    mailing_through(&setting("TIDINGS_TEST_SMTP"), "")
}

fn mailbox(name: &str, address: &str) -> Value {
    json!({"Name": name, "Address": address})
}

#[tokio::test]
#[ignore = "needs Mailpit: run scripts/test-services"]
async fn names_subject_bodies_and_attachments_come_back_as_they_were_sent() {
    let title = "欢迎加入 — Добро пожаловать, مرحبا 🎉 and a tail that needs a second line";
    let body = format!("李雷，你好！\n.\n..dots\nFrom here \n{}\nend", "long ".repeat(400));
    let html = "<p>你好 &amp; <b>welcome</b></p>";
    let bytes = Vec::from_iter((0..=255).cycle().take(100_000));
    let attachments = json!([
        {"name": "入职指南 (第一版) — руководство.pdf", "content_type": "application/pdf",
         "content": STANDARD.encode(&bytes)},
        {"name": "a \"b\"; c.txt", "content_type": "text/plain", "content": STANDARD.encode("a\nb\r\n")},
    ]);
    let message = json!({
        "to": "mail:李雷 <li@example.com>", "reply_to": "O'Brien, Siobhán <s@example.com>",
        "cc": ["Doe, Jane <jane@example.com>", r#""A \"B\" C" <abc@example.com>"#, "bo@example.com"],
        "title": title, "text": body, "html": html, "attachments": attachments,
    });
    let (by_mailpit, by_python) = read_back(&start(), message).await;

    let from = mailbox("Équipe RH", "hr@example.com");
    let to = json!([mailbox("李雷", "li@example.com")]);
    let reply_to = json!([mailbox("O'Brien, Siobhán", "s@example.com")]);
    let cc = json!([
        mailbox("Doe, Jane", "jane@example.com"),
        mailbox("A \"B\" C", "abc@example.com"),
        mailbox("", "bo@example.com")
    ]);
    assert_eq!(
        ["From", "To", "Cc", "ReplyTo", "Subject", "HTML"].map(|key| &by_mailpit[key]),
        [&from, &to, &cc, &reply_to, &json!(title), &json!(html)]
    );
    assert_eq!(text(&by_mailpit["Text"]).replace("\r\n", "\n"), body);
    let file = &by_mailpit["Attachments"][0];
    assert_eq!(file["FileName"], attachments[0]["name"]);
    let part = format!("message/{}/part/{}", text(&by_mailpit["ID"]), text(&file["PartID"]));
    assert!(mailpit(&part).await == bytes);

    assert_eq!(
        ["From", "To", "Cc", "Reply-To", "subject", "text", "html"].map(|key| &by_python[key]),
        [&json!([from]), &to, &cc, &reply_to, &json!(title), &json!(body), &json!(html)]
    );
    assert!(by_python["attachments"] == attachments);
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    assert!((now - 600.0..=now).contains(&by_python["date"].as_f64().unwrap()));
}

#[tokio::test]
#[ignore = "needs Mailpit: run scripts/test-services"]
async fn any_title_is_one_subject_and_nothing_more() {
    let server = start();
    let (word, words) = ("x".repeat(2_000), "many words ".repeat(200) + "end");
    for (title, subject) in [
        ("Hi\r\nX-Added: 1\n\nbody", "Hi X-Added: 1  body"),
        ("Hi\rX-Added: 1", "Hi X-Added: 1"),
        ("=?utf-8?q?not_encoded?=", "=?utf-8?q?not_encoded?="),
        (&word, &word),
        (&words, &words),
    ] {
        let message = json!({"to": "mail:ana@example.com", "title": title, "text": "Hello\n"});
        let (by_mailpit, by_python) = read_back(&server, message).await;
        assert_eq!([&by_mailpit["Subject"], &by_python["subject"]], [subject, subject]);
        assert!(!list(&by_python["headers"]).contains(&json!("X-Added")));
        assert_eq!(by_python["text"], "Hello\n");
    }
}

#[tokio::test]
#[ignore = "needs Mailpit: run scripts/test-services"]
async fn a_mail_may_be_html_alone_or_a_title_alone_and_go_to_a_mailbox_in_any_script() {
    let server = start();
    let message = json!({"to": "mail:李雷@例子.example", "html": "<p>é</p>"});
    let (by_mailpit, by_python) = read_back(&server, message).await;
    assert_eq!(by_mailpit["To"], json!([mailbox("", "李雷@xn--fsqu00a.example")]));
    assert_eq!((text(&by_python["html"]).trim(), &by_python["text"]), ("<p>é</p>", &Value::Null));

    let (_, by_python) =
        read_back(&server, json!({"to": "mail:a@example.com", "title": "Hi"})).await;
    assert_eq!([text(&by_python["subject"]), text(&by_python["text"]).trim()], ["Hi", ""]);
}

#[tokio::test]
#[ignore = "needs Mailpit: run scripts/test-services"]
async fn a_name_that_takes_several_lines_comes_back_whole() {
    let name = "Александра Владимировна Преображенская-Воскресенская";
    let message = json!({"to": format!("mail:{name} <a@example.com>"), "title": "Hi"});
    let (by_mailpit, by_python) = read_back(&start(), message).await;
    assert_eq!(by_mailpit["To"], json!([mailbox(name, "a@example.com")]));
    // Against RFC 2047, some Pythons keep the space between two encoded words of a name.
    assert_eq!(text(&by_python["To"][0]["Name"]).replace(' ', ""), name.replace(' ', ""));
}
