//! Bare clients that store nothing, to compare the connectors with. `scripts/bench connectors` runs them.

mod outbox;
mod rabbitmq;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::{Parser, Subcommand};

// The same as Tidings has.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const TIME_LIMIT: Duration = Duration::from_secs(300);

/// Move messages at the server that BASELINE_URL names, and print how many moved in a second.
#[derive(Parser)]
struct Run {
    /// How many to send, or to expect.
    #[arg(long)]
    messages: u32,
    /// The most that are unconfirmed, unacked, or in one transaction.
    #[arg(long, default_value_t = 1_000, value_parser = clap::value_parser!(u16).range(1..))]
    in_flight: u16,
    #[command(subcommand)]
    work: Work,
}

#[derive(Subcommand)]
enum Work {
    /// Publish persistent messages to a durable RabbitMQ queue, with confirms.
    Publish { queue: String, body: String },
    /// Consume and ack from a RabbitMQ queue.
    Consume { queue: String },
    /// Delete a RabbitMQ queue, which must hold just so many messages.
    Discard { queue: String },
    /// Select and delete the rows of `tidings_outbox`, in PostgreSQL, MySQL or MariaDB.
    Outbox,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let run = Run::parse();
    // Not an argument, since it holds a password.
    let url = std::env::var("BASELINE_URL").context("set BASELINE_URL")?;
    let started = Instant::now();
    let moved = tokio::time::timeout(TIME_LIMIT, work(&run, &url))
        .await
        .with_context(|| format!("not finished after {TIME_LIMIT:?}"))??;
    ensure!(moved == run.messages, "found {moved} messages in place of {}", run.messages);
    println!("{:.0}", f64::from(moved) / started.elapsed().as_secs_f64());
    Ok(())
}

async fn work(run: &Run, url: &str) -> Result<u32> {
    match &run.work {
        Work::Publish { queue, body } => rabbitmq::publish(url, queue, body, run).await,
        Work::Consume { queue } => rabbitmq::consume(url, queue, run).await,
        Work::Discard { queue } => rabbitmq::discard(url, queue).await,
        Work::Outbox if url.starts_with("mysql:") => outbox::drain_mysql(url, run.in_flight).await,
        Work::Outbox => outbox::drain_postgres(url, run.in_flight).await,
    }
}
