//! `tidings export` and `tidings import` move a whole store, and survive being stopped.

use std::fs;
use std::process::{Command, Output, Stdio};

use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::calls::{counts, list, pulled_ids, text};
#[cfg(feature = "mongodb")]
use crate::database::Database;
use crate::server::{KEY, Server, answer, tidings};

/// Each in a lane of its own, so that messages and records both take several chunks of an export.
const FILLERS: usize = 2_100;

/// Where a test keeps its files, and the stores that are folders.
struct Desk(TempDir);

impl Desk {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    fn read(&self, file: &str) -> Vec<u8> {
        fs::read(self.path(file)).unwrap()
    }

    fn write(&self, file: &str, bytes: &[u8]) {
        fs::write(self.path(file), bytes).unwrap();
    }

    fn command(&self, store: &str, arguments: [&str; 2]) -> Command {
        let mut command = tidings(self.0.path());
        command.args(arguments).args(["--store", store]);
        command
    }

    /// Returns its summary.
    #[track_caller]
    fn run(&self, store: &str, arguments: [&str; 2]) -> String {
        let output = self.command(store, arguments).output().unwrap();
        assert!(output.status.success(), "{arguments:?}: {}", said(&output));
        said(&output)
    }

    #[track_caller]
    fn assert_refused(&self, store: &str, arguments: [&str; 2], words: &str) {
        let output = self.command(store, arguments).output().unwrap();
        let said = said(&output);
        assert!(!output.status.success() && said.contains(words), "{arguments:?}: {said}");
    }

    #[track_caller]
    fn assert_is_not_served(&self, store: &str) {
        let mut serve = self.command(store, ["serve", "--listen=127.0.0.1:0"]);
        serve.env("TIDINGS_API_KEY", KEY).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut serve = serve.spawn().unwrap();
        // One that does start says so, and would never end.
        if std::io::Read::read(serve.stdout.as_mut().unwrap(), &mut [0]).unwrap() > 0 {
            serve.kill().unwrap();
        }
        let said = said(&serve.wait_with_output().unwrap());
        assert!(said.contains("run the same `tidings import` again"), "{said}");
    }
}

fn said(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

fn stop(mut server: Server) {
    assert!(server.process.end(Signal::TERM).success());
}

/// What a store showed when it had been filled with some of everything.
struct Before {
    picture: Vec<Value>,
    token: String,
}

fn welcome() -> Value {
    json!({"id": "welcome", "to": ["inbox:ana", "inbox:ben"], "title": "Welcome 🔔", "data": {"n": 1}})
}

async fn fill(store: &str) -> Before {
    let server = Server::on_store(store, "");
    let filler = |index| json!({"id": format!("filler-{index}"), "to": "queue:fillers", "order_key": format!("{index}")});
    server.send_all((0..FILLERS).map(filler)).await;
    server.send(welcome()).await;
    for id in ["read", "archived", "deleted"] {
        server.send(json!({"id": id, "to": "inbox:ana", "title": id})).await;
    }
    server.post("/v1/inboxes/ana/mark", json!({"ids": ["read"], "read": true})).await.ok();
    server.post("/v1/inboxes/ana/mark", json!({"ids": ["archived"], "archived": true})).await.ok();
    assert_eq!(server.delete("/v1/inboxes/ana/items/deleted").await.status / 100, 2);
    server.send(json!({"id": "news", "to": "broadcast:driver", "title": "News"})).await;

    for (id, timestamp) in [("third", 3), ("first", 1), ("second", 2)] {
        let to = "queue:lanes";
        server.send(json!({"id": id, "to": to, "order_key": "k", "timestamp": timestamp})).await;
    }
    server.send(json!({"id": "later", "to": "queue:lanes", "delay": "1d"})).await;
    server.send(json!({"id": "dead", "to": "queue:failing"})).await;
    server.fail("failing", "reject", &server.take("failing").await[0], "refused").await;
    server.send(json!({"id": "held", "to": "queue:held"})).await;
    assert_eq!(server.post("/v1/destinations/queue:held/pause", json!({})).await.status / 100, 2);

    let token = server.post("/v1/inboxes/ana/token", json!({})).await.json;
    let before = Before { picture: picture(&server).await, token: text(&token["token"]).into() };
    stop(server);
    before
}

/// All that can be read without changing anything.
async fn picture(server: &Server) -> Vec<Value> {
    let mut picture = server.all_pages("/v1/deliveries?limit=500").await;
    assert!(picture.len() > FILLERS);
    for path in ["ana/items", "ana/items?archived=true", "ben/items"] {
        picture.push(server.get(&format!("/v1/inboxes/{path}")).await.ok());
    }
    picture.push(server.get("/v1/messages/welcome").await.ok());
    for destination in list(&server.get("/v1/destinations").await.ok()["items"]) {
        let mut fields = destination.as_object().unwrap().clone();
        fields.retain(|name, _| !name.starts_with("oldest") && name != "health");
        picture.push(fields.into());
    }
    picture
}

impl Before {
    async fn assert_goes_on_in(&self, store: &str) {
        let server = Server::on_store(store, "");
        let picture = picture(&server).await;
        assert_eq!(picture.len(), self.picture.len());
        picture.iter().zip(&self.picture).for_each(|(now, before)| assert_eq!(now, before));

        let own_counts = server.request_without_key(Method::GET, "/v1/inboxes/ana/counts");
        assert_eq!(answer(own_counts.bearer_auth(&self.token)).await.ok(), counts(2, 1, 1));
        assert_eq!(server.inbox("driver:7", "").await, ["news"]);
        assert_eq!(server.post("/v1/messages", welcome()).await.ok()["duplicate"], true);
        let other = json!({"id": "filler-7", "to": "queue:other"});
        assert_eq!(server.post("/v1/messages", other).await.status, 409);
        server.send(json!({"id": "new", "to": "inbox:ana", "title": "New"})).await;
        assert_eq!(server.inbox("ana", "").await, ["new", "read", "welcome"]);

        let lane = server.take("lanes").await;
        assert_eq!(pulled_ids(&lane), ["first", "second", "third"]);
        server.ack("lanes", &lane).await;
        server.assert_nothing_is_ready("lanes").await;
        server.assert_nothing_is_ready("held").await;
        server.post("/v1/destinations/queue:held/resume", json!({})).await;
        assert_eq!(pulled_ids(&server.take("held").await), ["held"]);
        assert_eq!(server.sweep("replay", json!({"destination": "queue:failing"})).await, 1);
        assert_eq!(pulled_ids(&server.take("failing").await), ["dead"]);
        stop(server);
    }
}

/// A filled folder, and its export in the file `whole`.
async fn exported(desk: &Desk) -> (String, Before) {
    let source = desk.path("source");
    let before = fill(&source).await;
    desk.run(&source, ["export", "whole"]);
    (source, before)
}

#[tokio::test]
async fn everything_is_as_before_in_another_folder_and_in_the_old_one() {
    let desk = Desk::new();
    let (source, before) = exported(&desk).await;
    // One that was only started counts as empty.
    stop(Server::on_store(&desk.path("target"), ""));
    let summary = desk.run("target", ["import", "whole"]);
    assert!(summary.contains(&format!("Imported {} messages", FILLERS + 11)), "{summary}");
    before.assert_goes_on_in(&desk.path("target")).await;
    before.assert_goes_on_in(&source).await;
}

#[tokio::test]
async fn an_export_can_be_piped_into_an_import() {
    let desk = Desk::new();
    let before = fill(&desk.path("source")).await;
    let mut export =
        desk.command("source", ["export", "-"]).stdout(Stdio::piped()).spawn().unwrap();
    let pipe = export.stdout.take().unwrap();
    let import = desk.command("target", ["import", "-"]).stdin(pipe).output().unwrap();
    assert!(export.wait().unwrap().success() && import.status.success(), "{}", said(&import));
    before.assert_goes_on_in(&desk.path("target")).await;
}

fn assert_a_cut_export_is_finished(desk: &Desk, store: &str, file: &str) {
    let (whole, mut random) = (desk.read(file), fastrand::Rng::with_seed(1));
    let anywhere = [(); 5].map(|()| random.usize(..whole.len()));
    for cut in [0, 7, 20, whole.len() - 1, whole.len()].into_iter().chain(anywhere) {
        desk.write("cut", &whole[..cut]);
        desk.run(store, ["export", "cut"]);
        assert!(desk.read("cut") == whole, "cut at {cut}");
    }
}

#[tokio::test]
async fn an_export_that_was_cut_goes_on_unless_the_store_was_served_since() {
    let desk = Desk::new();
    let (source, _) = exported(&desk).await;
    assert_a_cut_export_is_finished(&desk, &source, "whole");

    stop(Server::on_store(&source, ""));
    let whole = desk.read("whole");
    for old in [&whole[..], &whole[..whole.len() / 2]] {
        desk.write("old", old);
        desk.assert_refused(&source, ["export", "old"], "has been served since");
        assert!(desk.read("old") == old);
    }
}

fn import_in_pieces(desk: &Desk, store: &str) {
    let whole = desk.read("whole");
    for cut in [100, whole.len() / 2, whole.len() - 1] {
        desk.write("cut", &whole[..cut]);
        desk.assert_refused(store, ["import", "cut"], "ends too early");
        desk.assert_is_not_served(store);
    }
    desk.run(store, ["import", "whole"]);
}

#[tokio::test]
async fn an_import_that_was_cut_is_not_served_until_it_is_finished() {
    let desk = Desk::new();
    let (_, before) = exported(&desk).await;
    import_in_pieces(&desk, "target");
    before.assert_goes_on_in(&desk.path("target")).await;
}

#[tokio::test]
async fn a_damaged_file_is_refused_and_only_a_sound_copy_finishes_its_import() {
    let desk = Desk::new();
    let (source, before) = exported(&desk).await;
    let mut damaged = desk.read("whole");
    let middle = damaged.len() / 2;
    damaged[middle] ^= 1;
    desk.write("damaged", &damaged);
    desk.assert_refused("target", ["import", "damaged"], "damaged; copy or export it again");
    desk.assert_is_not_served("target");

    stop(Server::on_store(&source, ""));
    desk.run(&source, ["export", "other"]);
    desk.assert_refused("target", ["import", "other"], "part of another export");
    desk.assert_refused("target", ["export", "half"], "import into this store has not finished");
    desk.run("target", ["import", "whole"]);
    before.assert_goes_on_in(&desk.path("target")).await;
}

#[tokio::test]
async fn a_file_that_is_no_export_is_neither_read_nor_overwritten() {
    let desk = Desk::new();
    stop(Server::on_store(&desk.path("store"), ""));
    desk.write("notes", b"Buy milk\n");
    for command in ["export", "import"] {
        desk.assert_refused("store", [command, "notes"], "`tidings backup` or `tidings export`");
    }
    assert_eq!(desk.read("notes"), b"Buy milk\n");
    desk.assert_refused("mistyped", ["export", "file"], "there is no store");
    stop(Server::on_store(&desk.path("store"), ""));
}

/// `store` is filled, and the file `whole` is an export.
fn assert_a_store_in_use_is_left_alone(desk: &Desk, store: &str, words: &str) {
    let (server, whole) = (Server::on_store(store, ""), desk.read("whole"));
    for arguments in [["export", "whole"], ["export", "new"], ["import", "whole"]] {
        desk.assert_refused(store, arguments, words);
    }
    assert!(desk.read("whole") == whole);
    assert!(!fs::exists(desk.path("new")).unwrap());
    stop(server);
    desk.assert_refused(store, ["import", "whole"], "not empty");
}

#[tokio::test]
async fn a_folder_that_is_served_or_not_empty_is_left_alone() {
    let desk = Desk::new();
    let (source, before) = exported(&desk).await;
    assert_a_store_in_use_is_left_alone(&desk, &source, "another Tidings is using");
    before.assert_goes_on_in(&source).await;
}

#[cfg(feature = "mongodb")]
#[tokio::test]
#[ignore = "needs MongoDB: scripts/test-services"]
async fn everything_is_as_before_in_mongodb_and_back_in_a_folder() {
    let (desk, database) = (Desk::new(), Database::new());
    let (_, before) = exported(&desk).await;
    import_in_pieces(&desk, &database.url);
    desk.run(&database.url, ["export", "back"]);
    assert_a_cut_export_is_finished(&desk, &database.url, "back");
    desk.run("target", ["import", "back"]);
    before.assert_goes_on_in(&database.url).await;
    before.assert_goes_on_in(&desk.path("target")).await;
    desk.assert_refused(&database.url, ["export", "back"], "has been served since");
}

#[cfg(feature = "mongodb")]
#[tokio::test]
#[ignore = "needs MongoDB: scripts/test-services"]
async fn a_database_that_is_served_or_not_empty_is_left_alone() {
    let (desk, database) = (Desk::new(), Database::new());
    let before = fill(&database.url).await;
    desk.run(&database.url, ["export", "whole"]);
    assert_a_store_in_use_is_left_alone(&desk, &database.url, "stop every node first");
    before.assert_goes_on_in(&database.url).await;
    desk.run("target", ["import", "whole"]);
    before.assert_goes_on_in(&desk.path("target")).await;
}
