//! The files of `examples/hr-welcome`, run as they are.
#![cfg(feature = "mysql")]

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Seek, Write};
use std::ops::Range;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::calls::{LONG_WAIT, list, text, texts};
use crate::database::Database;
use crate::server::{KEY, Process, answer, tidings};
use crate::services::Private;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/hr-welcome");

fn file(name: &str) -> String {
    std::fs::read_to_string(format!("{FOLDER}/{name}")).unwrap()
}

fn hire(name: &str, email: &str, kind: &str) -> String {
    format!("SET @name = '{name}', @email = '{email}', @kind = '{kind}';\n{}", file("hire.sql"))
}

fn rolled_back(hire: &str) -> String {
    hire.replace("COMMIT;", "ROLLBACK;")
}

fn printed(child: Child) -> String {
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn run(command: &mut Command) -> String {
    printed(command.stdout(Stdio::piped()).spawn().unwrap())
}

fn start_sql(servers: &Private, statements: &str) -> Child {
    let mut input = tempfile::tempfile().unwrap();
    input.write_all(statements.as_bytes()).unwrap();
    input.rewind().unwrap();
    let instance = servers.setting("TIDINGS_TEST_SERVICES");
    Command::new("mariadb")
        .arg(format!("--defaults-file={instance}/mariadb/my.cnf"))
        .args(["--default-character-set=utf8mb4", "--skip-column-names", "tidings"])
        .stdin(input)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap()
}

fn serve(servers: &Private, folder: &TempDir, database: Option<&Database>) -> Process {
    Process::start(
        tidings(folder.path())
            .args(["serve", "--config", &format!("{FOLDER}/tidings.toml")])
            .args(["--listen", "127.0.0.1:0", "--log", "error", "--store"])
            .arg(database.map_or(folder.path().join("store"), |database| (&database.url).into()))
            .env("TIDINGS_API_KEY", KEY)
            .env("DATABASE_URL", servers.setting("TIDINGS_TEST_MYSQL"))
            .env("AMQP_URL", servers.setting("TIDINGS_TEST_AMQP"))
            .env("SMTP_URL", servers.setting("TIDINGS_TEST_SMTP")),
    )
}

/// The example, on servers of its own, since its tables and its queue have fixed names.
struct Company {
    tidings: Process,
    servers: Private,
    folder: TempDir,
    database: Option<Database>,
    http: reqwest::Client,
}

impl Company {
    fn start() -> Self {
        let servers = Private::start(&["mariadb", "rabbitmq", "mailpit"]);
        let folder = tempfile::tempdir().unwrap();
        let outbox = run(tidings(folder.path()).args(["outbox", "schema", "mysql"]));
        printed(start_sql(&servers, &(file("schema.sql") + &outbox)));
        let http = reqwest::Client::builder().timeout(Duration::from_secs(60));
        let http = http.no_proxy().tls_certs_only([]).build().unwrap();
        let database = Database::if_asked_for();
        Self {
            tidings: serve(&servers, &folder, database.as_ref()),
            servers,
            folder,
            database,
            http,
        }
    }

    fn kill(&mut self, name: &str) {
        match name {
            "tidings" => _ = self.tidings.end(Signal::KILL),
            _ => self.servers.kill(name),
        }
    }

    fn start_again(&mut self, name: &str) {
        match name {
            "tidings" => self.tidings = serve(&self.servers, &self.folder, self.database.as_ref()),
            _ => self.servers.start_again(name),
        }
    }

    fn sql(&self, statements: &str) -> String {
        printed(start_sql(&self.servers, statements))
    }

    fn cli(&self, arguments: &[&str]) -> Value {
        let mut command = tidings(self.folder.path());
        command.env("TIDINGS_URL", &self.tidings.url).env("TIDINGS_API_KEY", KEY);
        serde_json::from_str(&run(command.args(arguments).arg("--json"))).unwrap()
    }

    async fn get(&self, path: &str) -> Value {
        answer(self.http.get(format!("{}{path}", self.tidings.url)).bearer_auth(KEY)).await.ok()
    }

    async fn mailpit(&self, path: &str) -> Value {
        let url = format!("{}/api/v1/{path}", self.servers.setting("TIDINGS_TEST_MAILPIT"));
        answer(self.http.get(url)).await.ok()
    }

    /// Newest first.
    async fn mails(&self) -> Vec<Value> {
        list(&self.mailpit("messages?limit=100000").await["messages"]).to_vec()
    }

    /// Waits until a destination has at least so many deliveries of one status.
    async fn reaches(&self, destination: &str, status: &str, count: usize) {
        let deadline = Instant::now() + Duration::from_secs(120);
        loop {
            let all = self.get("/v1/destinations").await;
            let found = list(&all["items"]).iter().find(|item| item["name"] == destination);
            if found.unwrap()[status].as_u64().unwrap() >= count as u64 {
                return;
            }
            assert!(Instant::now() < deadline, "{destination} has not {count} {status}: {all}");
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    /// Waits until nothing is left on the way, so that no further mail can come.
    async fn comes_to_rest(&self, hired: usize) {
        self.reaches("hr", "delivered", hired).await;
        self.reaches("mail", "delivered", hired).await;
        let deadline = Instant::now() + Duration::from_secs(60);
        while self.sql("SELECT COUNT(*) FROM tidings_outbox") != "0\n"
            || self.servers.rabbitmqctl(&["list_queues", "--silent", "messages"]) != "0\n"
        {
            assert!(Instant::now() < deadline, "the outbox or the queue is never empty");
        }
        for item in list(&self.get("/v1/destinations").await["items"]) {
            let delivered = if matches!(text(&item["name"]), "hr" | "mail") { hired } else { 0 };
            let counts = json!([item["delivered"], item["pending"], item["dead"]]);
            assert_eq!(counts, json!([delivered, 0, 0]), "{item}");
        }
    }
}

#[tokio::test]
#[ignore = "needs MariaDB, RabbitMQ and Mailpit: run scripts/test-services"]
async fn a_hire_gets_the_mail_and_one_replay_makes_up_for_a_missing_binding() {
    let company = Company::start();
    let name = r#"Ana "安娜" <R&D>"#;
    company.sql(&hire(name, "ana@example.com", "staff"));
    company.sql(&rolled_back(&hire("Nobody", "nobody@example.com", "staff")));
    company.reaches("mail", "delivered", 1).await;

    let mail = company.mailpit("message/latest").await;
    assert_eq!(mail["From"], json!({"Name": "HR", "Address": "hr@example.com"}));
    assert_eq!(texts(list(&mail["To"]), "/Address"), ["ana@example.com"]);
    assert_eq!(mail["Subject"], format!("Welcome, {name}"));
    assert!(text(&mail["Text"]).starts_with(&format!("Hello {name},")), "{mail}");
    assert!(text(&mail["Text"]).contains("Your employee number is 1."), "{mail}");
    assert!(text(&mail["HTML"]).contains("&lt;R&amp;D&gt;"), "{mail}");

    company.sql(&hire("Bob", "bob@example.com", "contractor"));
    company.sql(&hire("Carol", "carol@example.com", "staff"));
    company.reaches("hr", "dead", 1).await;
    company.reaches("mail", "delivered", 2).await;
    let dead = company.cli(&["log", "--status", "dead"]);
    assert_eq!(texts(list(&dead["items"]), "/to"), ["hr:contractor"]);
    let id = text(&dead["items"][0]["message_id"]);
    let status = company.cli(&["status", id]);
    assert_eq!(status["data"]["email"], "bob@example.com");
    let history = list(&status["deliveries"][0]["history"]);
    assert_eq!(texts(history, "/outcome"), ["failed"; 4]);
    assert!(texts(history, "/error").iter().all(|error| error.contains("unroutable")), "{status}");

    company.servers.rabbitmqctl(&["import_definitions", &format!("{FOLDER}/binding.json")]);
    assert_eq!(company.cli(&["replay", "--destination", "hr"]), json!({"replayed": 1}));
    let replayed = company.cli(&["status", id, "--wait", LONG_WAIT]);
    assert_eq!(replayed["deliveries"][0]["status"], "delivered", "{replayed}");
    company.comes_to_rest(3).await;
    assert_eq!(
        texts(&company.mails().await, "/To/0/Address"),
        ["bob@example.com", "carol@example.com", "ana@example.com"]
    );
}

/// Hires these, and after every tenth rolls one more hire back.
fn hires(numbers: Range<usize>) -> String {
    let mut statements = String::new();
    for number in numbers {
        statements += &hire(&format!("No. {number}"), &format!("e{number}@example.com"), "staff");
        if number % 10 == 0 {
            statements += &rolled_back(&hire("Nobody", &format!("x{number}@example.com"), "staff"));
        }
    }
    statements
}

#[tokio::test]
#[ignore = "needs MariaDB, RabbitMQ and Mailpit: run scripts/test-services"]
async fn ten_thousand_hires_get_their_mail_although_each_server_is_killed() {
    const EMPLOYEES: usize = 10_000;
    const HIRED_IN_OUTAGE: usize = 300;
    let mut company = Company::start();
    let (mut hired, mut repeats) = (0, 0);
    for (victim, goal) in [("tidings", 3_500), ("rabbitmq", 7_000), ("mailpit", EMPLOYEES)] {
        // Early in a wave, every stage has work under way.
        let hiring = start_sql(&company.servers, &hires(hired..goal - HIRED_IN_OUTAGE));
        company.reaches("mail", "delivered", hired + 100).await;
        company.kill(victim);
        printed(hiring);
        company.sql(&hires(goal - HIRED_IN_OUTAGE..goal));
        company.start_again(victim);
        hired = goal;
        company.comes_to_rest(hired).await;

        let received = company.mailpit("messages?limit=1").await["total"].as_i64().unwrap();
        let so_far = received - hired as i64;
        println!("Repeats after killing {victim}: {}", so_far - repeats);
        repeats = so_far;
    }

    let mut message_ids = BTreeMap::<String, BTreeSet<String>>::new();
    for mail in company.mails().await {
        let ids = message_ids.entry(text(&mail["To"][0]["Address"]).to_owned()).or_default();
        ids.insert(text(&mail["MessageID"]).to_owned());
    }
    let distinct = message_ids.values().flatten().collect::<BTreeSet<_>>().len();
    let employees = company.sql("SELECT email FROM employee");
    assert_eq!(employees.lines().count(), EMPLOYEES);
    for email in employees.lines() {
        let ids = message_ids.remove(email).unwrap_or_else(|| panic!("{email} got no mail"));
        assert_eq!(ids.len(), 1, "a repeat to {email} has another Message-ID: {ids:?}");
    }
    assert!(message_ids.is_empty(), "mail went to people who were not hired: {message_ids:?}");
    assert_eq!(distinct, EMPLOYEES, "two employees share a Message-ID");
    println!("Repeats among the mails to {EMPLOYEES} employees: {repeats}");
}
