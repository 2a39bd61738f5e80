//! Load generators for the servers that Tidings is compared with. `scripts/bench` and
//! `scripts/bench cluster` run them.

mod grpc;
mod jetstream;
mod load;
mod rabbitmq;

use std::time::Duration;

use anyhow::{Context, Result};
use clap::Parser;
use futures_util::FutureExt;

use crate::load::Load;

// The client shares its cores with the server, so a slow allocator would count against the peer.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const TIME_LIMIT: Duration = Duration::from_secs(300);

/// Measure a peer and print the result as one line of JSON.
#[derive(Parser)]
enum Peer {
    /// Send, pull and ack through Tidings itself, over gRPC.
    Grpc {
        /// A running server, such as http://127.0.0.1:7470.
        #[arg(long)]
        url: String,
        /// An API key that may send and work.
        #[arg(long)]
        key: String,
        #[command(flatten)]
        load: Load,
    },
    /// Publish, pull and ack through NATS JetStream, with a file store and deduplication.
    Jetstream {
        /// A running server with an empty store.
        #[arg(long, default_value = "nats://127.0.0.1:4222")]
        url: String,
        #[command(flatten)]
        load: Load,
    },
    /// Publish, consume and ack through a RabbitMQ quorum queue, with persistent messages and confirms.
    Rabbitmq {
        /// A running server with an empty store.
        #[arg(long, default_value = "amqp://127.0.0.1:5672/%2f")]
        url: String,
        #[command(flatten)]
        load: Load,
    },
}

// On two cores, one client thread is faster than a pool: it leaves more to the server.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let peer = Peer::parse();
    let (run, load) = match &peer {
        Peer::Grpc { url, key, load } => (grpc::run(url, key, *load).boxed_local(), load),
        Peer::Jetstream { url, load } => (jetstream::run(url, *load).boxed_local(), load),
        Peer::Rabbitmq { url, load } => (rabbitmq::run(url, *load).boxed_local(), load),
    };
    let elapsed = tokio::time::timeout(TIME_LIMIT, run)
        .await
        .with_context(|| format!("not finished after {TIME_LIMIT:?}"))??;

    let (messages, seconds) = (load.messages, elapsed.as_secs_f64());
    let rate = messages as f64 / seconds;
    println!(r#"{{"messages":{messages},"seconds":{seconds:.3},"per_second":{rate:.0}}}"#);
    Ok(())
}
