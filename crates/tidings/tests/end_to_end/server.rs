//! Runs the real binary on a free port, in a folder of its own.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::time::Duration;

use reqwest::{Method, RequestBuilder};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;
use tidings_client::Client;

use crate::database::Database;

pub const KEY: &str = "key-for-tests";
pub const FREE_PORT: &str = "127.0.0.1:0";
const DEFAULT_STORE: &str = "tidings-data";

/// The binary, in `folder`, with none of the caller's `TIDINGS_*` variables.
pub fn tidings(folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tidings"));
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("TIDINGS_")) {
        command.env_remove(name);
    }
    command.current_dir(folder).stdin(Stdio::null());
    command
}

/// A server process. It is killed when this is dropped.
pub struct Process {
    child: Child,
    /// What follows the first line.
    pub output: BufReader<ChildStdout>,
    pub url: String,
}

impl Process {
    /// Returns once the server listens.
    pub fn start(serve: &mut Command) -> Self {
        let mut child = serve.stdout(Stdio::piped()).spawn().unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap());
        let mut line = String::new();
        output.read_line(&mut line).unwrap();
        let url = line.trim().strip_prefix("Tidings is listening on ").map(str::to_owned);
        let process = Self { child, output, url: url.unwrap_or_default() };
        assert!(!process.url.is_empty(), "the server did not start; it printed {line:?}");
        process
    }

    pub fn resident_bytes(&self) -> usize {
        let pid = self.child.id().to_string();
        let output = Command::new("ps").args(["-o", "rss=", "-p", &pid]).output().unwrap();
        String::from_utf8(output.stdout).unwrap().trim().parse::<usize>().unwrap() * 1_024
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn end(&mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        self.child.wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub struct Server {
    pub process: Process,
    pub client: Client,
    http: reqwest::Client,
    pub folder: TempDir,
    token_secret: Option<&'static str>,
    /// In place of the default folder.
    store: Option<String>,
    /// Its store, if that is a database of its own.
    pub database: Option<Database>,
}

/// An answer's status and JSON.
#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: reqwest::header::HeaderMap,
    pub json: Value,
}

impl Server {
    pub fn start() -> Self {
        Self::with_config("")
    }

    pub fn with_config(toml: &str) -> Self {
        Self::on_own_store(toml, None)
    }

    pub fn with_token_secret(secret: &'static str) -> Self {
        Self::on_own_store("", Some(secret))
    }

    /// For a story about the folder, whichever store the others run on.
    pub fn on_folder() -> Self {
        Self::on_store(DEFAULT_STORE, "")
    }

    /// On a MongoDB URL or a folder that the caller keeps, and that other servers may share.
    pub fn on_store(store: &str, toml: &str) -> Self {
        Self::new(toml, None, Some(store.to_owned()))
    }

    fn on_own_store(toml: &str, token_secret: Option<&'static str>) -> Self {
        let database = Database::if_asked_for();
        let store = database.as_ref().map(|database| database.url.clone());
        Self { database, ..Self::new(toml, token_secret, store) }
    }

    fn new(toml: &str, token_secret: Option<&'static str>, store: Option<String>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("tidings.toml"), toml).unwrap();
        let (process, client) =
            Self::launch(folder.path(), FREE_PORT, token_secret, store.as_deref());
        let http = reqwest::Client::builder()
            .timeout(Duration::from_secs(60))
            .no_proxy()
            .tls_certs_only([]);
        let http = http.build().unwrap();
        Self { process, client, http, folder, token_secret, store, database: None }
    }

    fn launch(
        folder: &Path,
        address: &str,
        token_secret: Option<&str>,
        store: Option<&str>,
    ) -> (Process, Client) {
        let mut serve = tidings(folder);
        serve
            .args(["serve", "--listen", address, "--log", "warn"])
            .env("TIDINGS_API_KEY", KEY)
            .envs(store.map(|url| ("TIDINGS_STORE", url)))
            .envs(token_secret.map(|secret| ("TIDINGS_TOKEN_SECRET", secret)));
        let process = Process::start(&mut serve);
        let client = Client::new(&process.url, KEY).unwrap();
        (process, client)
    }

    /// Starts it again after [`Process::end`], on another port.
    pub fn start_again(&mut self) {
        self.start_on(FREE_PORT);
    }

    /// After [`Process::end`], so that clients find it again.
    pub fn start_on_same_port(&mut self) {
        self.start_on(&self.process.url.replace("http://", ""));
    }

    fn start_on(&mut self, address: &str) {
        (self.process, self.client) =
            Self::launch(self.folder.path(), address, self.token_secret, self.store.as_deref());
    }

    pub fn kill_and_restart(&mut self) {
        self.process.end(Signal::KILL);
        self.start_again();
    }

    pub fn store(&self) -> PathBuf {
        self.folder.path().join(DEFAULT_STORE)
    }

    /// The CLI, pointed at this server.
    pub fn cli(&self) -> Command {
        let mut command = tidings(self.folder.path());
        command.env("TIDINGS_URL", &self.process.url).env("TIDINGS_API_KEY", KEY);
        command
    }

    pub fn request_without_key(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.process.url))
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.request_without_key(method, path).bearer_auth(KEY)
    }

    pub async fn get(&self, path: &str) -> Answer {
        answer(self.request(Method::GET, path)).await
    }

    pub async fn post(&self, path: &str, json: Value) -> Answer {
        answer(self.request(Method::POST, path).json(&json)).await
    }

    pub async fn delete(&self, path: &str) -> Answer {
        answer(self.request(Method::DELETE, path)).await
    }

    /// Sends a message that must be new.
    pub async fn send(&self, message: Value) {
        let answer = self.post("/v1/messages", message).await;
        assert_eq!(answer.status, 201, "{answer:?}");
    }
}

pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

pub async fn answer(request: RequestBuilder) -> Answer {
    let response = request.send().await.unwrap();
    let (status, headers) = (response.status().as_u16(), response.headers().clone());
    let body = response.bytes().await.unwrap();
    let json = if body.is_empty() { Value::Null } else { serde_json::from_slice(&body).unwrap() };
    Answer { status, headers, json }
}
