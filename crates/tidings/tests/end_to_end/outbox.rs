//! An application writes to an outbox table, with its database's own client.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use reqwest::Url;
use rustix::process::Signal;
use serde_json::{Value, json};
use tidings_connectors::outbox::{Dialect, schema};

use crate::calls::{text, texts};
use crate::outbox_and_kafka::{dead, outage, refusal, until};
use crate::server::Server;
use crate::services::{Private, setting, unique};

/// Runs each story on each database.
macro_rules! stories {
    ($($story:ident),* $(,)?) => {
        #[cfg(feature = "postgres")]
        mod postgres {
            $(#[tokio::test]
            #[ignore = "needs PostgreSQL: run scripts/test-services"]
            async fn $story() { super::$story(super::Dialect::Postgres).await })*
        }
        #[cfg(feature = "mysql")]
        mod mysql {
            $(#[tokio::test]
            #[ignore = "needs MariaDB: run scripts/test-services"]
            async fn $story() { super::$story(super::Dialect::Mysql).await })*
        }
    };
}

stories!(
    a_row_that_commits_late_is_sent_and_holds_up_no_other,
    a_rolled_back_row_is_not_sent,
    a_broken_row_is_dead_with_its_reason_and_the_rest_go_on,
    repeated_row_numbers_are_sent_and_a_restored_row_is_not_sent_twice,
    two_tidings_share_a_table_and_each_row_goes_to_one,
    text_in_any_script_arrives_unchanged,
    large_rows_arrive_whole_and_one_over_the_limit_is_left,
    a_paused_source_lets_go_of_nothing,
    reading_goes_on_after_the_database_is_killed,
    a_dead_row_is_replayed_once_the_configuration_is_mended,
    a_missing_table_is_explained_and_found_once_it_is_made,
);

/// One connection of the application.
struct Client {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Client {
    fn connect(dialect: Dialect, url: &str) -> Self {
        let mut command =
            Command::new(if dialect == Dialect::Postgres { "psql" } else { "mariadb" });
        let parts = Url::parse(url).unwrap();
        match dialect {
            Dialect::Postgres => {
                command.args(["-XqAt", "-vON_ERROR_STOP=1", url]).env("PGCLIENTENCODING", "UTF8")
            }
            Dialect::Mysql => command
                .args(["--no-defaults", "-BNn", "--default-character-set=utf8mb4"])
                .args(["--protocol=tcp", "-h", parts.host_str().unwrap(), "-u", parts.username()])
                .args(["-P", &parts.port().unwrap().to_string(), &parts.path()[1..]])
                .env("MYSQL_PWD", parts.password().unwrap()),
        };
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { output: BufReader::new(child.stdout.take().unwrap()), child }
    }

    /// Returns what it printed.
    fn run(&mut self, sql: &str) -> String {
        let sql = sql.trim_end().trim_end_matches(';');
        writeln!(self.child.stdin.as_ref().unwrap(), "{sql};\nSELECT 'done';").unwrap();
        let mut printed = String::new();
        while !printed.ends_with("done\n") {
            assert!(self.output.read_line(&mut printed).unwrap() > 0, "the database refused it");
        }
        printed.trim_end_matches("done\n").trim().to_owned()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}

struct Outbox {
    dialect: Dialect,
    url: String,
    table: String,
}

fn variable(dialect: Dialect) -> String {
    format!("TIDINGS_TEST_{}", dialect.to_string().to_uppercase())
}

impl Outbox {
    fn without_table(dialect: Dialect, url: String) -> Self {
        Self { dialect, url, table: unique("outbox") }
    }

    fn new(dialect: Dialect) -> Self {
        let outbox = Self::without_table(dialect, setting(&variable(dialect)));
        outbox.create();
        outbox
    }

    fn create(&self) {
        self.run(&schema(self.dialect).replace("tidings_outbox", &self.table));
    }

    fn config(&self) -> String {
        let Self { url, table, .. } = self;
        format!("[sources.app]\nkind = 'outbox'\nurl = '{url}'\ntable = '{table}'\npoll = '10ms'\n")
    }

    fn serve(&self) -> Server {
        Server::with_config(&self.config())
    }

    fn client(&self) -> Client {
        Client::connect(self.dialect, &self.url)
    }

    fn run(&self, sql: &str) -> String {
        self.client().run(sql)
    }

    /// The statement that adds a job for each text.
    fn jobs(&self, texts: &[impl AsRef<str>]) -> String {
        let rows = texts.iter().map(|text| format!("('{}')", job(text.as_ref())));
        format!("INSERT INTO {} (message) VALUES {}", self.table, Vec::from_iter(rows).join(","))
    }

    fn rows(&self) -> usize {
        self.run(&format!("SELECT COUNT(*) FROM {}", self.table)).parse().unwrap()
    }

    async fn drain_to(&self, rows: usize) {
        until("the rows are taken", async || (self.rows() == rows).then_some(())).await;
    }
}

fn job(text: &str) -> Value {
    json!({"to": "queue:jobs", "text": text})
}

/// Acks all that is ready, and returns the texts.
async fn ready(server: &Server) -> Vec<String> {
    let mut found = Vec::new();
    loop {
        let pulled = server.pull("jobs", json!({"max": 1_000})).await;
        if pulled.is_empty() {
            return found;
        }
        server.ack("jobs", &pulled).await;
        found.extend(texts(&pulled, "/message/text"));
    }
}

async fn a_row_that_commits_late_is_sent_and_holds_up_no_other(dialect: Dialect) {
    let outbox = Outbox::new(dialect);
    let server = outbox.serve();
    let mut slow = outbox.client();
    // A database plans a delete of most of a table otherwise than a delete of one row.
    for count in [1, 5, 500] {
        slow.run(&format!("BEGIN; {}", outbox.jobs(&["slow"])));
        let quick = vec!["quick"; count];
        outbox.run(&outbox.jobs(&quick));
        outbox.drain_to(0).await;
        assert_eq!(ready(&server).await, quick);
        slow.run("COMMIT");
        outbox.drain_to(0).await;
        assert_eq!(ready(&server).await, ["slow"]);
    }
}

async fn a_rolled_back_row_is_not_sent(dialect: Dialect) {
    let outbox = Outbox::new(dialect);
    let server = outbox.serve();
    let mut undecided = outbox.client();
    undecided.run(&format!("BEGIN; {}", outbox.jobs(&["never"])));
    outbox.run(&outbox.jobs(&["before"]));
    outbox.drain_to(0).await;
    undecided.run(&format!("ROLLBACK; {}", outbox.jobs(&["after"])));
    outbox.drain_to(0).await;
    assert_eq!(ready(&server).await, ["before", "after"]);
}

async fn a_broken_row_is_dead_with_its_reason_and_the_rest_go_on(dialect: Dialect) {
    let outbox = Outbox::new(dialect);
    outbox.run(&format!(r#"{}, ('{{"to": '), ('{}')"#, outbox.jobs(&["first"]), job("last")));
    let server = outbox.serve();
    outbox.drain_to(0).await;
    assert_eq!(ready(&server).await, ["first", "last"]);
    let dead = dead(&server).await;
    assert!(text(&dead["last_error"]).contains("JSON"), "{dead}");
    let kept = server.ended(text(&dead["message_id"])).await;
    assert!(kept.to_string().contains(r#""{\"to\": ""#), "{kept}");
}

async fn repeated_row_numbers_are_sent_and_a_restored_row_is_not_sent_twice(dialect: Dialect) {
    let outbox = Outbox::new(dialect);
    let table = &outbox.table;
    outbox.run(&outbox.jobs(&["one", "two"]));
    outbox.run(&format!("CREATE TABLE {table}_backup AS SELECT * FROM {table}"));
    let server = outbox.serve();
    outbox.drain_to(0).await;
    assert_eq!(ready(&server).await, ["one", "two"]);

    let restart = if dialect == Dialect::Postgres { "RESTART IDENTITY" } else { "" };
    let (same_again, lowest) = (outbox.jobs(&["one"]), format!("SELECT MIN(id) FROM {table}"));
    let id =
        outbox.run(&format!("TRUNCATE {table} {restart}; BEGIN; {same_again}; {lowest}; COMMIT"));
    assert_eq!(id, "1");
    outbox.drain_to(0).await;
    assert_eq!(ready(&server).await, ["one"]);

    outbox.run(&format!("INSERT INTO {table} SELECT * FROM {table}_backup"));
    outbox.drain_to(0).await;
    server.assert_nothing_is_ready("jobs").await;
    assert_eq!(server.logged("destination=source:app").await, [""; 0]);
}

async fn two_tidings_share_a_table_and_each_row_goes_to_one(dialect: Dialect) {
    let outbox = Outbox::new(dialect);
    let servers = [outbox.serve(), outbox.serve()];
    let (mut sent, mut taken) = (Vec::new(), [Vec::new(), Vec::new()]);
    while taken.iter().any(Vec::is_empty) {
        assert!(sent.len() < 30_000, "one of them takes nothing");
        let more = Vec::from_iter((sent.len()..).take(3_000).map(|number| format!("{number:05}")));
        outbox.run(&outbox.jobs(&more));
        sent.extend(more);
        outbox.drain_to(0).await;
        for (server, taken) in servers.iter().zip(&mut taken) {
            taken.extend(ready(server).await);
        }
    }
    let mut taken = taken.concat();
    taken.sort();
    assert!(taken == sent, "{} were taken for {} rows", taken.len(), sent.len());
}

#[cfg(all(feature = "mongodb", feature = "postgres"))]
#[tokio::test]
#[ignore = "needs MongoDB and PostgreSQL: run scripts/test-services"]
async fn two_nodes_of_a_cluster_share_a_table_and_each_row_is_sent_once() {
    let outbox = Outbox::new(Dialect::Postgres);
    let (_database, nodes) = crate::cluster::nodes::<2>(&outbox.config());
    let sent = Vec::from_iter((0..2_000).map(|number| format!("{number:04}")));
    for rows in sent.chunks(200) {
        outbox.run(&outbox.jobs(rows));
    }
    outbox.drain_to(0).await;
    let mut taken = ready(&nodes[1]).await;
    taken.sort();
    assert!(taken == sent, "{} were taken for {} rows", taken.len(), sent.len());
}

async fn text_in_any_script_arrives_unchanged(dialect: Dialect) {
    let outbox = Outbox::new(dialect);
    let greetings = ["Zoë Ångström", "欢迎加入", "مرحبا", "👩‍👩‍👧 🎉 𠮷"];
    outbox.run(&outbox.jobs(&greetings));
    let server = outbox.serve();
    outbox.drain_to(0).await;
    assert_eq!(ready(&server).await, greetings);
}

async fn large_rows_arrive_whole_and_one_over_the_limit_is_left(dialect: Dialect) {
    let outbox = Outbox::new(dialect);
    let table = &outbox.table;
    // MariaDB makes no text over 16 MiB, but its column can be converted to a wider encoding.
    let (loosen, widen) = match dialect {
        Dialect::Postgres => (
            format!("ALTER TABLE {table} DROP CONSTRAINT {table}_message_check"),
            format!("UPDATE {table} SET message = message || message"),
        ),
        Dialect::Mysql => (
            format!("ALTER TABLE {table} MODIFY message LONGTEXT CHARSET latin1"),
            format!("ALTER TABLE {table} MODIFY message LONGTEXT CHARSET utf16"),
        ),
    };
    let large = format!("INSERT INTO {table} (message) VALUES (REPEAT('x', 9000000))");
    outbox.run(&format!("{loosen}; {large}; {widen}"));
    let long = Vec::from_iter(('a'..='l').map(|letter| letter.to_string().repeat(900_000)));
    outbox.run(&outbox.jobs(&long));
    let server = outbox.serve();
    outbox.drain_to(1).await;
    assert!(ready(&server).await == long);

    let printed = refusal(&outbox.config());
    assert!(printed.contains("over 16 MiB"), "{printed}");
}

async fn a_paused_source_lets_go_of_nothing(dialect: Dialect) {
    let outbox = Outbox::new(dialect);
    let mut server = outbox.serve();
    server.post("/v1/destinations/source:app/pause", json!({})).await.ok();
    outbox.run(&outbox.jobs(&["held"]));
    server.kill_and_restart();
    assert_eq!(outbox.rows(), 1);
    server.post("/v1/destinations/source:app/resume", json!({})).await.ok();
    outbox.drain_to(0).await;
    assert_eq!(ready(&server).await, ["held"]);
}

async fn reading_goes_on_after_the_database_is_killed(dialect: Dialect) {
    let name = if dialect == Dialect::Postgres { "postgres" } else { "mariadb" };
    let private = Private::start(&[name]);
    let outbox = Outbox::without_table(dialect, private.setting(&variable(dialect)));
    outbox.create();
    let server = outbox.serve();

    // The database dies with a row waiting.
    server.post("/v1/destinations/source:app/pause", json!({})).await.ok();
    outbox.run(&outbox.jobs(&["before"]));
    private.kill(name);
    server.post("/v1/destinations/source:app/resume", json!({})).await.ok();
    until("it is down", async || outage(&server, "source:app").await).await;

    private.start_again(name);
    outbox.run(&outbox.jobs(&["after"]));
    outbox.drain_to(0).await;
    assert_eq!(ready(&server).await, ["before", "after"]);
    assert_eq!(outage(&server, "source:app").await, None);
}

async fn a_dead_row_is_replayed_once_the_configuration_is_mended(dialect: Dialect) {
    let outbox = Outbox::new(dialect);
    let mut server =
        Server::with_config(&format!("{}to = 'queue:{{{{ nowhere }}}}'", outbox.config()));
    outbox.run(&outbox.jobs(&["second chance"]));
    let dead = dead(&server).await;
    assert!(text(&dead["last_error"]).contains("nowhere"), "{dead}");
    outbox.drain_to(0).await;

    server.process.end(Signal::TERM);
    std::fs::write(server.folder.path().join("tidings.toml"), outbox.config()).unwrap();
    server.start_again();
    assert_eq!(server.sweep("replay", json!({"destination": "source:app"})).await, 1);
    assert_eq!(texts(&server.take("jobs").await, "/message/text"), ["second chance"]);
}

async fn a_missing_table_is_explained_and_found_once_it_is_made(dialect: Dialect) {
    let outbox = Outbox::without_table(dialect, setting(&variable(dialect)));
    let server = outbox.serve();
    let error = until("it is down", async || outage(&server, "source:app").await).await;
    assert!(error.contains(&format!("`tidings outbox schema {dialect}`")), "{error}");
    outbox.create();
    outbox.run(&outbox.jobs(&["found"]));
    assert_eq!(texts(&server.take("jobs").await, "/message/text"), ["found"]);
}

#[test]
fn bad_settings_are_refused_without_quoting_the_url() {
    let scheme = if cfg!(feature = "postgres") { "postgres" } else { "mysql" };
    let url = format!("url = '{scheme}://app:hunter2@127.0.0.1:0/hr");
    for (settings, words) in [
        ("url = 'oracle://app:hunter2@127.0.0.1:0'".to_owned(), "url: must start with"),
        (format!("{url}?sslmod=hunter2'"), "its query takes only"),
        (format!("{url}'\ntable = 'a; b'"), "table: must be"),
        (format!("{url}'\ntable = 'a.'"), "table: must be"),
        (format!("{url}'\npoll = '0s'"), "poll: "),
    ] {
        let error = refusal(&format!("[sources.app]\nkind = 'outbox'\n{settings}"));
        assert!(error.contains(words) && !error.contains("hunter2"), "{error}");
    }
}
