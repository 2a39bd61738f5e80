//! E-mail, against mail servers that refuse, hang up and fall silent.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::calls::{list, text, texts};
use crate::mock_outcomes::{check, ended, outage, outcomes};
use crate::mock_tls::Certificate;
use crate::server::Server;
use crate::smtp_mock::{Act, CONNECT, DOT, MailServer, Security};

/// A server with the destination `mail`.
pub fn mailing_through(url: &str, more: &str) -> Server {
    let from = "from = 'Équipe RH <hr@example.com>'";
    Server::with_config(&format!(
        "[destinations.mail]\nkind = 'smtp'\nurl = '{url}'\n{from}\n{more}"
    ))
}

pub fn mailing_to(mock: &MailServer, more: &str) -> Server {
    mailing_through(&format!("smtp://{}", mock.address), more)
}

fn mail_for(user: &str) -> Value {
    json!({"id": user, "to": format!("mail:{user}@example.com"), "title": "Hi", "text": "Hello"})
}

async fn deliver(server: &Server, user: &str) -> Value {
    server.send(mail_for(user)).await;
    ended(server, user).await
}

fn behave(_: &str, _: usize) -> Act {
    Act::AsUsual
}

#[tokio::test]
async fn a_550_is_final_a_451_is_retried_and_the_rest_are_delivered() {
    let mock = MailServer::start(|command, times| match (command, times) {
        ("RCPT TO:<gone@example.com>", _) => Act::Say("550 5.1.1 no such user".into()),
        ("RCPT TO:<full@example.com>", 0) => Act::Say("451 4.3.0 try later".into()),
        _ => Act::AsUsual,
    })
    .await;
    let server = mailing_to(&mock, "retry = ['10ms', '10ms']\nconcurrency = 1");
    let to = ["gone", "full", "ana", "bo"].map(|user| format!("mail:{user}@example.com"));
    server.send(json!({"id": "m", "to": to, "text": "Hello"})).await;

    let message = server.ended("m").await;
    let deliveries = list(&message["deliveries"]);
    assert_eq!(
        Vec::from_iter(deliveries.iter().map(outcomes)),
        [vec!["rejected"], vec!["failed", "delivered"], vec!["delivered"], vec!["delivered"]]
    );
    assert_eq!(
        texts(&deliveries[..2], "/history/0/error"),
        ["550 5.1.1 no such user", "451 4.3.0 try later"]
    );
    assert_eq!(deliveries[2]["history"][0]["answer"], "250 queued");
    let mails = mock.seen().mails;
    assert_eq!(mails.len(), 3);
    for mail in &mails {
        assert_eq!(mail.recipients, [mail.header("To")]);
        assert_eq!(mail.connection, 1);
    }
}

#[tokio::test]
async fn a_refusal_after_the_dot_counts_as_any_other() {
    let mock = MailServer::start(|command, times| match (command, times) {
        (DOT, 0) => Act::SayAndHangUp("421 closing\r\n"),
        (DOT, 1) => Act::SayAndHangUp(""),
        (DOT, _) => Act::Say("554 looks like spam".into()),
        ("RSET", _) => Act::Silence,
        _ => Act::AsUsual,
    })
    .await;
    let server = mailing_to(&mock, "retry = ['1ms', '1ms', '1ms']\ntimeout = '4s'");
    let delivery = deliver(&server, "ana").await;
    assert_eq!(outcomes(&delivery), ["failed", "failed", "rejected"]);
    assert_eq!(delivery["last_error"], "554 looks like spam");
}

#[tokio::test]
async fn a_refused_greeting_login_or_sender_is_an_outage_and_the_backlog_keeps_its_attempts() {
    for (step, reply) in [
        (CONNECT, "554 not now"),
        ("AUTH", "535 5.7.8 wrong password"),
        ("MAIL", "553 not your address"),
        ("RCPT", "530 log in first"),
    ] {
        let is_mended = Arc::new(AtomicBool::new(false));
        let mended = is_mended.clone();
        let mock = MailServer::start(move |command, _| {
            if command.starts_with(step) && !mended.load(Ordering::SeqCst) {
                return Act::Say(format!("{reply}: {command}"));
            }
            Act::AsUsual
        })
        .await;
        let server = mailing_through(&format!("smtp://hr:hunter2@{}", mock.address), "retry = []");
        let users = ["a", "b", "c", "d", "e", "f"];
        server.send_all(users.map(mail_for)).await;

        let error = outage(&server, "mail").await;
        assert!(error.contains(reply), "{error}");
        assert!(!error.contains("hunter2") && !error.contains("AGhyAGh1bnRlcjI"), "{error}");
        is_mended.store(true, Ordering::SeqCst);
        for user in users {
            let delivery = ended(&server, user).await;
            assert_eq!(delivery["status"], "delivered", "{delivery}");
            assert_eq!(delivery["attempts"], 1);
        }
        assert_eq!(mock.seen().mails.len(), users.len());
    }
}

#[tokio::test]
async fn an_idle_connection_that_is_gone_is_replaced_and_no_attempt_is_spent() {
    let mock = MailServer::start(|command, times| match (command, times) {
        (DOT, 0) => Act::SayAndHangUp("250 queued\r\n"),
        (DOT, 1) => Act::SayAndHangUp("250 queued\r\n421 idle for too long\r\n"),
        // As when a firewall has forgotten the third connection.
        ("MAIL FROM:<hr@example.com>", 3) => Act::Silence,
        _ => Act::AsUsual,
    })
    .await;
    let server = mailing_to(&mock, "retry = []\ntimeout = '4s'");
    for (user, closed) in [("a", 1), ("b", 2), ("c", 2), ("d", 3), ("e", 3)] {
        assert_eq!(outcomes(&deliver(&server, user).await), ["delivered"]);
        mock.once(|seen| seen.closed == closed).await;
    }
    let connections = mock.seen().mails.into_iter().map(|mail| mail.connection);
    assert_eq!(Vec::from_iter(connections), [1, 2, 3, 4, 4]);
}

#[tokio::test]
async fn silence_times_out_and_the_same_mail_goes_again_on_a_new_connection() {
    let mock = MailServer::start(|command, times| match (command, times) {
        (CONNECT | DOT, 0) => Act::Silence,
        _ => Act::AsUsual,
    })
    .await;
    let server = mailing_to(&mock, "retry = ['1ms']\ntimeout = '2s'");
    let mut mail = mail_for("ana");
    mail["html"] = "<p>Hello</p>".into();
    server.send(mail).await;

    let delivery = ended(&server, "ana").await;
    assert_eq!(outcomes(&delivery), ["down", "failed", "delivered"]);
    for error in texts(&list(&delivery["history"])[..2], "/error") {
        assert!(error.contains("timed out"), "{error}");
    }
    let mails = mock.once(|seen| seen.closed == 2).await.mails;
    assert_eq!(Vec::from_iter(mails.iter().map(|mail| mail.connection)), [2, 3]);
    assert_eq!(mails[0].source, mails[1].source);
}

#[tokio::test]
async fn each_mailbox_gets_its_own_mail_and_a_cc_gets_a_copy_of_the_first() {
    let mock = MailServer::start(behave).await;
    let server = mailing_to(&mock, "");
    let to = ["queue:q", "mail:Ana <ana@example.com>", "mail:bo@example.com"];
    let cc = ["Cy <cy@example.com>", "Bo <bo@example.com>"];
    server.send(json!({"id": "m", "to": to, "cc": cc, "text": "Hello", "html": "Hello"})).await;
    server.ack("q", &server.take("q").await).await;
    assert_eq!(list(&server.ended("m").await["deliveries"]).len(), 4);

    let mut mails = mock.seen().mails;
    mails.sort_by(|one, other| one.recipients.cmp(&other.recipients));
    let [ana, bo, cy] = &mails[..] else { panic!("{mails:?}") };
    assert_eq!([ana.header("To"), bo.header("To")], ["Ana <ana@example.com>", "bo@example.com"]);
    assert!(!bo.source.contains("ana@"));
    assert_eq!((&cy.recipients, &cy.source), (&vec!["cy@example.com".to_owned()], &ana.source));
    assert!(ana.header("Message-ID").ends_with("@example.com>"));

    deliver(&server, "ana").await;
    let later = mock.seen().mails.remove(3);
    assert_ne!(ana.header("Message-ID"), bo.header("Message-ID"));
    assert_ne!(ana.header("Message-ID"), later.header("Message-ID"));
}

#[tokio::test]
async fn what_could_never_be_mailed_is_refused_at_accept() {
    let mock = MailServer::start(behave).await;
    let server = mailing_to(&mock, "");
    let two_lines = "Ana\r\nBcc: bo@example.com <ana@example.com>";
    let file = |name, kind| json!([{"name": name, "content_type": kind, "content": ""}]);
    for (field, value, words) in [
        ("to", json!("mail"), "needs a mailbox"),
        ("to", json!(["mail:ana@example.com", "mail:bo"]), "not one mailbox"),
        ("to", json!(format!("mail:{two_lines}")), "control character"),
        ("cc", json!("a@example.com, b@example.com"), "not one mailbox"),
        ("cc", json!(two_lines), "control character"),
        ("reply_to", json!(two_lines), "control character"),
        ("attachments", file("a\r\nX: y", "text/plain"), "[0].name"),
        ("attachments", file("", "text/plain"), "[0].name"),
        ("attachments", file("a", "text/plain\r\nX: y"), "[0].content_type"),
        ("attachments", file("a", "pdf"), "[0].content_type"),
        ("text", json!(""), "a mail needs"),
    ] {
        let mut message = json!({"to": "mail:ana@example.com", "text": "Hello"});
        message[field] = value;
        server.post("/v1/messages", message).await.assert_problem(422, &[field, words]);
    }
}

#[tokio::test]
async fn every_line_is_ascii_and_short_enough_and_a_subject_adds_no_header() {
    let mock = MailServer::start(behave).await;
    let server = mailing_to(&mock, "");
    let long = "x".repeat(5_000);
    let cc = Vec::from_iter((0..60).map(|n| format!("colleague-{n}@例子.example")));
    let title = format!("Hi\r\nBcc: bo@example.com\n\n{long}");
    let text = format!("{long}\n.\r.\r\n{}", "é".repeat(2_000));
    server
        .send(
            json!({"id": "m", "to": "mail:a@example.com", "cc": cc, "title": title, "text": text}),
        )
        .await;
    server.ended("m").await;

    let mails = mock.seen().mails;
    assert_eq!(mails.len(), 61);
    for line in mails[0].source.split("\r\n") {
        assert!(line.len() <= 78 && line.is_ascii() && !line.contains(['\r', '\n']), "{line:?}");
        assert!(!line.starts_with("Bcc"));
    }
}

#[tokio::test]
async fn a_mailbox_that_the_server_cannot_spell_is_dead_and_stops_no_other() {
    let mock = MailServer::start(behave).await;
    let server = mailing_to(&mock, "");
    server.send(json!({"id": "m", "to": "mail:李雷@example.com", "text": "Hello"})).await;
    let delivery = ended(&server, "m").await;
    assert_eq!(outcomes(&delivery), ["rejected"]);
    assert!(text(&delivery["last_error"]).contains("SMTPUTF8"));
    assert_eq!(outcomes(&deliver(&server, "ana").await), ["delivered"]);
}

#[tokio::test]
async fn starttls_and_smtps_carry_the_login_and_the_mail() {
    let certificate = Certificate::of("127.0.0.1");
    for (scheme, security) in [
        ("smtp", Security::StartTls(certificate.clone())),
        ("smtps", Security::Tls(certificate.clone())),
    ] {
        let mock = MailServer::with(security, behave).await;
        let url = format!("{scheme}://hr%40example.com:p%2Fw%23d@{}", mock.address);
        let server = mailing_through(&url, &(certificate.ca_file() + "\nhello = 'app.example'"));
        let (passes, said) = check(&server).await;
        assert!(passes && said.contains("logged in") && mock.seen().mails.is_empty(), "{said}");
        assert_eq!(outcomes(&deliver(&server, "ana").await), ["delivered"]);

        let seen = mock.seen();
        assert_eq!(seen.commands[1], "EHLO app.example");
        assert_eq!(
            (seen.mails[0].is_encrypted, &*seen.mails[0].login),
            (true, "hr@example.com:p/w#d")
        );
    }
}

#[tokio::test]
async fn nothing_is_sent_without_the_tls_that_is_required() {
    let (trusted, misnamed) = (Certificate::of("127.0.0.1"), Certificate::of("other.example"));
    for (security, setting, words) in [
        (Security::Plain, "tls = 'required'".to_owned(), "no STARTTLS"),
        (Security::StartTls(Certificate::of("127.0.0.1")), trusted.ca_file(), "certificate"),
        (Security::StartTls(misnamed.clone()), misnamed.ca_file(), "certificate"),
    ] {
        let mock = MailServer::with(security, behave).await;
        let server = mailing_through(&format!("smtp://hr:hunter2@{}", mock.address), &setting);
        server.send(mail_for("ana")).await;

        let error = outage(&server, "mail").await;
        assert!(error.contains(words), "{error}");
        assert!(!check(&server).await.0);
        for command in mock.seen().commands {
            assert!(!command.starts_with("AUTH") && !command.starts_with("MAIL"), "{command}");
        }
    }
}
