//! Slow and idle clients cannot use the server up.

use std::process::Command;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::client::conn::http2::{self, SendRequest};
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tempfile::TempDir;
use tidings_api::{Limits, Settings, Tokens};
use tidings_client::{Client, Embedded, Message, Pull, Scope, Span};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinHandle;

use crate::events::Events;
use crate::first_start::{LOG_FILE, serve};
use crate::server::{FREE_PORT, KEY, Process};

const SHORT: Duration = Duration::from_millis(500);
const NEVER: Duration = Duration::from_secs(3_600);
const PATIENT: Limits =
    Limits { connections: 100, first_request_wait: NEVER, idle_wait: NEVER, write_wait: NEVER };
const HTTP2_PREFACE: &str = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";

/// A server in this process, so that it can have other limits.
struct Limited {
    url: String,
    client: Client,
    store: Embedded,
    _folder: TempDir,
}

impl Limited {
    async fn start(limits: Limits) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = Embedded::open(folder.path()).unwrap();
        let listener = TcpListener::bind(FREE_PORT).await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let settings = Settings {
            admin_key: KEY.into(),
            tokens: Tokens::new(b"secret").unwrap(),
            system_sender: Default::default(),
            limits,
        };
        let engine = store.engine().clone();
        tokio::spawn(tidings_api::serve(listener, engine, settings, std::future::pending()));
        Self { client: Client::new(&url, KEY).unwrap(), url, store, _folder: folder }
    }

    /// More than the buffers of a socket take.
    async fn fill(&self) {
        for _ in 0..16 {
            let text = Some(std::iter::repeat_with(fastrand::alphanumeric).take(900_000).collect());
            self.store.send(Message { text, ..Message::to("queue:large") }).await.unwrap();
        }
    }

    /// Only one backup runs at a time.
    async fn await_the_end_of_the_backup(&self) {
        until(|| self.store.engine().backup().is_ok()).await;
    }
}

async fn until(holds: impl Fn() -> bool) {
    soon(async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    })
    .await;
}

async fn soon<T>(event: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(30), event).await.expect("it did not happen")
}

async fn connect(url: &str, first_words: &str) -> TcpStream {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(16 << 10).unwrap();
    let mut socket = socket.connect(url["http://".len()..].parse().unwrap()).await.unwrap();
    socket.write_all(first_words.as_bytes()).await.unwrap();
    socket
}

fn get(path: &str) -> String {
    format!("GET {path} HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer {KEY}\r\n\r\n")
}

async fn assert_is_ok(socket: &mut TcpStream) {
    let mut answer = [0; 4_096];
    let length = soon(socket.read(&mut answer)).await.unwrap();
    assert!(answer[..length].starts_with(b"HTTP/1.1 200"));
}

/// What came before the server closed it.
async fn rest_of(mut socket: TcpStream) -> Vec<u8> {
    let mut rest = Vec::new();
    let _ = soon(socket.read_to_end(&mut rest)).await;
    rest
}

/// The task ends with the connection.
async fn over_http2(
    url: &str,
    request: Request<String>,
) -> (Response<Incoming>, SendRequest<String>, JoinHandle<hyper::Result<()>>) {
    let socket = TokioIo::new(connect(url, "").await);
    let (mut sender, connection) = http2::handshake(TokioExecutor::new(), socket).await.unwrap();
    let connection = tokio::spawn(connection);
    let response = sender.send_request(request).await.unwrap();
    assert_eq!(response.status(), 200);
    (response, sender, connection)
}

fn keyed(url: String) -> Request<String> {
    Request::get(url).header("authorization", format!("Bearer {KEY}")).body(String::new()).unwrap()
}

#[tokio::test]
async fn a_connection_that_brings_no_whole_request_is_closed() {
    let server = Limited::start(Limits { first_request_wait: SHORT, ..PATIENT }).await;
    let mut sockets = Vec::new();
    for words in ["", "GET /healthz HTTP/1.1\r\nHo", &HTTP2_PREFACE[..10], HTTP2_PREFACE] {
        sockets.push(connect(&server.url, words).await);
    }
    let mut trickling = connect(&server.url, "GET /healthz HTTP/1.1\r\nSlow: ").await;
    soon(async {
        while trickling.write_all(b"a").await.is_ok() {
            tokio::time::sleep(SHORT / 10).await;
        }
    })
    .await;
    for socket in sockets {
        rest_of(socket).await;
    }
}

#[tokio::test]
async fn an_idle_connection_is_closed_and_one_that_waits_for_the_server_is_not() {
    let server =
        Limited::start(Limits { idle_wait: SHORT, write_wait: SHORT * 2, ..PATIENT }).await;
    let stream = format!("{}/v1/inboxes/a/stream", server.url);
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let mut events = Events::open(http.get(&stream).bearer_auth(KEY)).await;
    events.expect("snapshot").await;
    let (_stream, _sender, streaming) = over_http2(&server.url, keyed(stream)).await;

    let idle = connect(&server.url, &get("/healthz")).await;
    let half_of_a_second_request = connect(&server.url, &(get("/healthz") + "GET /hea")).await;
    let (_, _sender, idle_http2) =
        over_http2(&server.url, keyed(format!("{}/healthz", server.url))).await;
    let long_poll = Pull { wait: Some(Span::seconds(3)), ..Pull::default() };
    assert!(server.client.pull("empty", &long_poll).await.unwrap().is_empty());
    for socket in [idle, half_of_a_second_request] {
        assert!(rest_of(socket).await.starts_with(b"HTTP/1.1 200"));
    }
    let _ = soon(idle_http2).await;

    server.store.send(Message::to("inbox:a")).await.unwrap();
    events.expect("item").await;
    assert!(!streaming.is_finished());
}

#[tokio::test]
async fn a_client_that_stops_reading_is_cut_off_and_its_backup_is_not_ended_cleanly() {
    let server = Limited::start(Limits { write_wait: SHORT, ..PATIENT }).await;
    server.fill().await;
    let mut socket = connect(&server.url, &get("/v1/backup")).await;
    assert_is_ok(&mut socket).await;
    server.await_the_end_of_the_backup().await;
    assert!(!rest_of(socket).await.ends_with(b"\r\n0\r\n\r\n"));
}

#[tokio::test]
async fn a_client_that_reads_the_socket_but_not_its_http2_stream_is_cut_off() {
    let server = Limited::start(Limits { write_wait: SHORT, ..PATIENT }).await;
    server.fill().await;
    let (_unread, _sender, connection) =
        over_http2(&server.url, keyed(format!("{}/v1/backup", server.url))).await;
    let _ = soon(connection).await;
    server.await_the_end_of_the_backup().await;
}

#[tokio::test]
async fn an_http2_client_that_answers_no_ping_loses_its_stream() {
    let server = Limited::start(Limits { idle_wait: SHORT, write_wait: SHORT, ..PATIENT }).await;
    let socket = TokioIo::new(connect(&server.url, "").await);
    // Tasks of this runtime run only while it is driven.
    let frozen = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let request = keyed(format!("{}/v1/inboxes/a/stream", server.url));
    let opening = tokio::task::spawn_blocking(move || {
        let held = frozen.block_on(async {
            let (mut sender, connection) =
                http2::handshake(TokioExecutor::new(), socket).await.unwrap();
            tokio::spawn(connection);
            (sender.send_request(request).await.unwrap(), sender)
        });
        (held, frozen)
    });
    let ((response, _sender), frozen) = opening.await.unwrap();
    assert_eq!(response.status(), 200);
    until(|| server.store.engine().open_streams("a") == 0).await;
    frozen.shutdown_background();
}

#[tokio::test]
async fn a_backup_whose_key_is_revoked_breaks_off() {
    let server = Limited::start(PATIENT).await;
    server.fill().await;
    server.fill().await;
    let key = server.client.add_key("backups", &[Scope::Admin]).await.unwrap().key;
    let mut backup = Client::new(&server.url, &key).unwrap().backup().await.unwrap();
    server.client.revoke_key("backups").await.unwrap();
    // Slowly, so that it is not through before the server has looked at the key again.
    while let Ok(chunk) = backup.chunk().await {
        let micros = chunk.expect("it ended cleanly").len() as u64 / 4;
        tokio::time::sleep(Duration::from_micros(micros)).await;
    }
}

#[tokio::test]
async fn at_the_cap_strangers_make_way_and_callers_with_a_key_do_not() {
    let server = Limited::start(Limits { connections: 3, ..PATIENT }).await;
    let call = get("/v1/keys");
    let mut known = vec![connect(&server.url, &call).await];
    assert_is_ok(&mut known[0]).await;
    let mut strangers = Vec::new();
    for words in ["", "GET /healthz HTTP/1.1\r\nHost: test\r\n\r\n", "GET /", HTTP2_PREFACE] {
        strangers.push(connect(&server.url, words).await);
    }
    for _ in 0..2 {
        let mut socket = connect(&server.url, &call).await;
        assert_is_ok(&mut socket).await;
        known.push(socket);
    }
    for stranger in strangers {
        rest_of(stranger).await;
    }

    let mut waiting = connect(&server.url, &call).await;
    assert!(tokio::time::timeout(SHORT * 2, waiting.read_u8()).await.is_err());
    for socket in &mut known {
        socket.write_all(call.as_bytes()).await.unwrap();
        assert_is_ok(socket).await;
    }
    known.pop();
    assert_is_ok(&mut waiting).await;
}

#[tokio::test]
async fn more_idle_connections_than_it_may_open_files_do_not_stop_the_server() {
    let folder = tempfile::tempdir().unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"ulimit -n 128 && exec "$0" serve"#, env!("CARGO_BIN_EXE_tidings")]);
    shell.env_clear().env("TIDINGS_LISTEN", FREE_PORT).env("TIDINGS_API_KEY", KEY);
    let log = folder.path().join(LOG_FILE);
    shell.current_dir(&folder).stderr(std::fs::File::create(&log).unwrap());
    let server = Process::start(&mut shell);
    let mut idle = Vec::new();
    for _ in 0..150 {
        idle.push(connect(&server.url, "").await);
    }
    let client = Client::new(&server.url, KEY).unwrap();
    client.send(&Message::to("inbox:a")).await.unwrap();
    assert_eq!(client.counts("a").await.unwrap().total, 1);
    let log = std::fs::read_to_string(log).unwrap();
    assert!(!log.contains("cannot accept"), "{log}");
}

#[tokio::test]
async fn a_health_watch_and_a_silent_connection_do_not_hold_up_a_stop() {
    let folder = tempfile::tempdir().unwrap();
    let mut server = Process::start(&mut serve(folder.path()));
    let _silent = connect(&server.url, "").await;
    let watch = Request::post(format!("{}/grpc.health.v1.Health/Watch", server.url));
    let watch = watch.header("content-type", "application/grpc").body("\0".repeat(5)).unwrap();
    let _watch = over_http2(&server.url, watch).await;
    let stop = tokio::task::spawn_blocking(move || server.end(rustix::process::Signal::TERM));
    assert!(stop.await.unwrap().success());
    let log = std::fs::read_to_string(folder.path().join(LOG_FILE)).unwrap();
    assert!(!log.contains("did not finish"), "{log}");
}
