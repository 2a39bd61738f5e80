//! A server that mails people through Mailpit, and what those people find there.

use std::fs;

use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::calls::{list, text};
use crate::server::{Server, answer};
use crate::services::{setting, unique};
use crate::smtp_mailpit::ask_mailpit;

pub const PUBLIC_URL: &str = "https://notifications.example.com/a/proxy/in/front/of/tidings";

pub struct Mail {
    pub subject: String,
    pub text: String,
    pub html: String,
    /// A list of values for each name.
    pub headers: Value,
}

pub fn smtp_destination(name: &str, url: &str) -> String {
    format!("[destinations.{name}]\nkind = 'smtp'\nurl = '{url}'\nfrom = 'news@example.com'\n")
}

/// `templates` are paths and contents. The folder must outlive the server's restarts.
pub fn start(templates: &[(&str, &str)]) -> (Server, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    for (path, content) in templates {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    let mail = smtp_destination("mail", &setting("TIDINGS_TEST_SMTP"));
    let path = folder.path().display();
    let config = format!("public_url = '{PUBLIC_URL}'\ntemplates = '{path}'\n{mail}");
    (Server::with_config(&config), folder)
}

pub fn new_mailbox() -> String {
    format!("{}@example.com", unique("person"))
}

/// The recipient's inbox, and their mailbox on these terms.
pub fn inbox_and_mail(recipient: &str, mut terms: Value) -> Value {
    terms["address"] = "mail".into();
    terms["recipient"] = recipient.into();
    json!([format!("inbox:{recipient}"), terms])
}

impl Server {
    /// Gives the recipient this profile and a new mailbox, which it returns.
    pub async fn sign_up(&self, recipient: &str, mut profile: Value) -> String {
        let mailbox = new_mailbox();
        profile["email"] = mailbox.clone().into();
        let path = format!("/v1/inboxes/{recipient}/profile");
        answer(self.request(Method::PATCH, &path).json(&profile)).await.ok();
        mailbox
    }

    pub async fn prefer(&self, recipient: &str, preferences: Value) {
        let path = format!("/v1/inboxes/{recipient}/preferences");
        answer(self.request(Method::PUT, &path).json(&preferences)).await.ok();
    }

    /// The last delivery of a message, once all have ended, which must have this status.
    pub async fn last_ends_as(&self, id: &str, status: &str) -> Value {
        let delivery = list(&self.ended(id).await["deliveries"]).last().unwrap().clone();
        assert_eq!(delivery["status"], status, "{delivery}");
        delivery
    }

    pub async fn assert_skipped(&self, id: &str, reason: &str) {
        let delivery = self.last_ends_as(id, "skipped").await;
        assert!(text(&delivery["last_error"]).contains(reason), "{delivery}");
    }
}

/// By subject.
pub async fn mails_to(mailbox: &str) -> Vec<Mail> {
    mails_in(&setting("TIDINGS_TEST_MAILPIT"), mailbox).await
}

pub async fn mails_in(mailpit: &str, mailbox: &str) -> Vec<Mail> {
    let ask = async |path: String| -> Value {
        serde_json::from_slice(&ask_mailpit(mailpit, &path).await).unwrap()
    };
    let mut mails = Vec::new();
    for found in list(&ask(format!("search?query=to:{mailbox}")).await["messages"]) {
        let path = format!("message/{}", text(&found["ID"]));
        let (headers, mail) = (ask(format!("{path}/headers")).await, ask(path).await);
        let [subject, text, html] =
            ["Subject", "Text", "HTML"].map(|part| text(&mail[part]).trim().to_owned());
        mails.push(Mail { subject, text, html, headers });
    }
    mails.sort_by(|one, other| one.subject.cmp(&other.subject));
    mails
}

pub fn subjects(mails: &[Mail]) -> Vec<&str> {
    mails.iter().map(|mail| &*mail.subject).collect()
}
