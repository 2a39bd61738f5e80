//! `tidings demo` shows everything with no set-up, and leaves nothing behind.

use std::io::BufRead;

use reqwest::header::{HOST, ORIGIN, SET_COOKIE};
use reqwest::redirect::Policy;
use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;

use crate::calls::{list, text, texts};
use crate::operating_cli::{eventually, fails, succeeds};
use crate::server::{FREE_PORT, Process, answer, tidings};

struct Demo {
    process: Process,
    /// Its working folder, and the one for temporary files.
    folder: TempDir,
    page: String,
    console: String,
    command: Vec<String>,
    http: reqwest::Client,
}

impl Demo {
    fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let mut demo = tidings(folder.path());
        demo.arg("demo").env("TMPDIR", folder.path()).env("TIDINGS_STORE", "real-store");
        let mut process = Process::start(&mut demo);
        let lines = (&mut process.output).lines().skip(1).take(3).map(Result::unwrap);
        let values = lines.map(|line| line.split_once(':').unwrap().1.trim().to_owned());
        let [page, console, command] = values.collect::<Vec<_>>().try_into().unwrap();
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]);
        let http = http.redirect(Policy::none()).build().unwrap();
        Self { process, folder, page, console, command: shlex::split(&command).unwrap(), http }
    }

    async fn post(&self, path: &str) -> Value {
        answer(self.http.post(format!("{}{path}", self.page))).await.ok()
    }

    /// Runs a command as the greeting shows it.
    fn cli(&self, arguments: &[&str]) -> Value {
        let mut command = tidings(self.folder.path());
        command.args(arguments).args(&self.command[2..]).arg("--json");
        serde_json::from_str(&succeeds(&mut command).0).unwrap()
    }
}

#[tokio::test]
async fn the_buttons_reach_the_bell_and_the_mail_catcher() {
    let demo = Demo::start();
    let page = demo.http.get(&demo.page).send().await.unwrap().text().await.unwrap();
    assert!(page.contains("<tidings-inbox") && page.contains(&demo.process.url), "{page}");

    let token = demo.post("/token").await;
    for sample in ["notice", "broadcast"] {
        let sent = demo.post(&format!("/send/{sample}")).await;
        let items = demo.http.get(format!("{}/v1/inboxes/visitor/items", demo.process.url));
        let items = answer(items.bearer_auth(text(&token["token"]))).await.ok();
        assert!(list(&items["items"]).iter().any(|item| item["id"] == sent["id"]), "{items}");
    }

    let sent = demo.post("/send/mail").await;
    let status = demo.cli(&["status", text(&sent["id"]), "--wait", "30s"]);
    assert_eq!(status["deliveries"][0]["status"], "delivered", "{status}");
    let mails = answer(demo.http.get(format!("{}/mail", demo.page))).await.ok();
    let mail = list(&mails).iter().find(|mail| mail["to"] == "visitor@example.com").unwrap();
    assert!(text(&mail["html"]).contains("<h2>Welcome to the shop</h2>"), "{mail}");
}

#[tokio::test]
async fn deliveries_die_of_several_causes_and_the_link_logs_in() {
    let demo = Demo::start();
    let causes = eventually("four causes", async || {
        Some(texts(list(&demo.cli(&["causes"])["items"]), "/cause")).filter(|all| all.len() >= 4)
    });
    let causes = causes.await.join("\n");
    assert!(causes.contains("550") && causes.contains("did not answer"), "{causes}");

    let login = demo.http.get(&demo.console).send().await.unwrap();
    assert!(login.headers().contains_key(SET_COOKIE), "{login:?}");
}

#[tokio::test]
async fn only_its_own_page_on_loopback_can_use_it() {
    let demo = Demo::start();
    for header in [(ORIGIN, "https://other.example"), (ORIGIN, "null"), (HOST, "other.example")] {
        let request = demo.http.post(format!("{}/token", demo.page)).header(header.0, header.1);
        assert_eq!(request.send().await.unwrap().status(), 403);
    }
    // The port is taken, so nothing is opened even if the demo tries.
    let everywhere = demo.process.url.replace("http://127.0.0.1", "0.0.0.0");
    fails(tidings(demo.folder.path()).args(["demo", "--listen", &everywhere]), "loopback only");
    let mut named = tidings(demo.folder.path());
    named.args(["demo", "--listen", FREE_PORT]).env("TMPDIR", demo.folder.path());
    assert!(Process::start(&mut named).end(Signal::TERM).success());
}

#[test]
fn several_run_side_by_side_and_leave_nothing_behind() {
    let signals = [Signal::INT, Signal::TERM, Signal::HUP];
    for (mut demo, signal) in signals.map(|signal| (Demo::start(), signal)) {
        let entries = |demo: &Demo| std::fs::read_dir(&demo.folder).unwrap().count();
        assert_eq!(entries(&demo), 1);
        assert!(demo.process.end(signal).success());
        assert_eq!(entries(&demo), 0);
    }
}
