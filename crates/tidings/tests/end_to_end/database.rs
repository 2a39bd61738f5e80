//! A MongoDB database for one test, and a look into it with `pymongo`.

use std::process::Command;

use crate::services::{output, setting, unique};

/// On the server that all tests share. It is dropped with this, since each one holds files open.
pub struct Database {
    pub url: String,
}

impl Database {
    pub fn new() -> Self {
        Self { url: with_database(&setting("TIDINGS_TEST_MONGODB"), &unique("end_to_end")) }
    }

    /// With `TIDINGS_TEST_STORE=mongodb`, every server gets one in place of a folder.
    pub fn if_asked_for() -> Option<Self> {
        std::env::var("TIDINGS_TEST_STORE").is_ok_and(|store| store == "mongodb").then(Self::new)
    }

    pub fn run(&self, script: &str) -> String {
        pymongo(&self.url, script)
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        // The open transaction of a killed node would hold the drop up for a minute.
        let script = "for node in db.nodes.find(): client.admin.command('killSessions', [{'id': node['_id']}])
client.drop_database(db)";
        let _ = python(&self.url, script).output();
    }
}

pub fn with_database(url: &str, database: &str) -> String {
    let (servers, options) = url.rsplit_once('/').unwrap();
    format!("{servers}/{database}{options}")
}

/// Runs Python that has `client`, and the URL's database as `db`. Returns what it printed.
pub fn pymongo(url: &str, script: &str) -> String {
    output(&mut python(url, script)).trim().to_owned()
}

fn python(url: &str, script: &str) -> Command {
    let start = "import pymongo, sys\nclient = pymongo.MongoClient(sys.argv[1])\ndb = client.get_database()";
    let mut command = Command::new(setting("TIDINGS_TEST_PYTHON"));
    command.args(["-c", &format!("{start}\n{script}"), url]);
    command
}
