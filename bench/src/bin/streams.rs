//! Times a broadcast to many open inbox streams. `scripts/bench inbox` runs it.
//!
//! It reads plain sockets, since an HTTP client would take CPU from the server that it measures.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

const TIME_LIMIT: Duration = Duration::from_secs(120);
/// Few enough for the server's listen queue.
const CONNECTING_MAX: usize = 100;

/// Open the streams of user:0, user:1…, and print how long each broadcast takes to reach them all.
#[derive(Parser)]
struct Load {
    /// A running server, with its key in TIDINGS_API_KEY.
    #[arg(long, default_value = "127.0.0.1:7470")]
    address: SocketAddr,
    /// How many streams to open.
    #[arg(long, default_value_t = 10_000)]
    streams: usize,
    /// How many broadcasts to send, each after the last has arrived.
    #[arg(long, default_value_t = 3)]
    rounds: usize,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let key = std::env::var("TIDINGS_API_KEY").context("set TIDINGS_API_KEY")?;
    tokio::time::timeout(TIME_LIMIT, measure(Load::parse(), &key))
        .await
        .with_context(|| format!("not finished after {TIME_LIMIT:?}"))?
}

async fn measure(load: Load, key: &str) -> Result<()> {
    let open = async |user| {
        let call = format!("GET /v1/inboxes/user:{user}/stream");
        let mut stream = Answer::to(load.address, key, &call, "").await?;
        stream.expect_event("snapshot", "").await?;
        anyhow::Ok(stream)
    };
    let opening = stream::iter(0..load.streams).map(open).buffer_unordered(CONNECTING_MAX);
    let mut streams: Vec<_> = opening.try_collect().await?;

    for _ in 0..load.rounds {
        let id = uuid::Uuid::new_v4().to_string();
        let message = format!(r#"{{"id": "{id}", "to": "broadcast", "title": "Service notice"}}"#);
        let started = Instant::now();
        tokio::try_join!(
            Answer::to(load.address, key, "POST /v1/messages", &message),
            try_join_all(streams.iter_mut().map(|stream| stream.expect_event("item", &id))),
        )?;
        println!("A broadcast to {} streams: {} ms", load.streams, started.elapsed().as_millis());
    }
    Ok(())
}

/// A successful answer, read line by line.
struct Answer {
    socket: BufReader<TcpStream>,
    line: String,
}

impl Answer {
    async fn to(address: SocketAddr, key: &str, call: &str, body: &str) -> Result<Self> {
        let mut socket = TcpStream::connect(address).await.context("cannot connect")?;
        let headers = format!("Host: {address}\r\nAuthorization: Bearer {key}");
        let length = body.len();
        let request =
            format!("{call} HTTP/1.1\r\n{headers}\r\nContent-Length: {length}\r\n\r\n{body}");
        socket.write_all(request.as_bytes()).await?;
        let mut answer = Self { socket: BufReader::new(socket), line: String::new() };
        let status = answer.next_line().await?;
        ensure!(status.starts_with("HTTP/1.1 2"), "{call}: {status}");
        Ok(answer)
    }

    async fn next_line(&mut self) -> Result<&str> {
        self.line.clear();
        ensure!(self.socket.read_line(&mut self.line).await? > 0, "the server closed a connection");
        Ok(self.line.trim_end())
    }

    /// The next event must have this name, and hold this text. The server writes an event as one
    /// chunk, so chunk sizes are lines of their own, passed over as headers and comments are.
    async fn expect_event(&mut self, name: &str, text: &str) -> Result<()> {
        loop {
            if let Some(found) = self.next_line().await?.strip_prefix("event: ") {
                ensure!(found == name, "a stream got the event {found} in place of {name}");
                let data = self.next_line().await?;
                ensure!(data.contains(text), "an event lacks {text}: {data}");
                return Ok(());
            }
        }
    }
}
