//! `tidings bench`: a queue message's whole life, over the network, as any client would see it.

mod incoming;
mod ledger;
mod order;
mod outgoing;
mod race;

use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};
use serde::Serialize;

use self::outgoing::NUMBER_DIGITS;
use super::{Run, Session};

/// An open loop sends once for each tick of the runtime's timer, unless its batches are full.
const TICKS_PER_SECOND: u32 = 1_000;

#[derive(Args)]
pub struct Bench {
    /// How many messages. They stay in the server's log, so use a store that you can throw away
    #[arg(long, default_value_t = 1_000_000, value_parser = value_parser!(u32).range(1..))]
    messages: u32,
    /// The length of each message's text
    #[arg(long, default_value_t = 256, value_parser = value_parser!(u32).range(NUMBER_DIGITS as i64..=1_000_000))]
    body_bytes: u32,
    /// How many messages are sent and not yet answered, at most
    #[arg(long, default_value_t = 2_000, value_parser = value_parser!(u32).range(1..=1_000_000))]
    in_flight: u32,
    /// How many messages go in one request. With 1, each is sent as a message and not as a batch
    #[arg(long, default_value_t = 500, value_parser = value_parser!(u32).range(1..=10_000))]
    batch: u32,
    /// How many workers pull and ack. With 0, the messages are only sent
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(..=1_000))]
    workers: u32,
    /// Spread the messages over this many order keys [default: none]
    #[arg(long, value_parser = value_parser!(u32).range(1..))]
    order_keys: Option<u32>,
    /// The queue, which must be empty [default: a new one]
    #[arg(long)]
    queue: Option<String>,
    /// Spread the messages and the workers over this many queues, QUEUE-0 and so on. Each gets at least one worker
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..=10_000))]
    queues: u32,
    /// Answer this share of attempts, from 0 to 1, with a retry
    #[arg(long, value_name = "SHARE", value_parser = share)]
    fail: Option<f64>,
    /// Give the messages random timestamps
    #[arg(long)]
    shuffle: bool,
    /// Send this many messages a second, on schedule, and measure how long each takes to reach a worker
    #[arg(long, requires = "seconds", conflicts_with = "messages", value_parser = value_parser!(u32).range(1..))]
    rate: Option<u32>,
    /// How long to keep up the rate
    #[arg(long, requires = "rate", conflicts_with = "messages", value_parser = value_parser!(u32).range(1..))]
    seconds: Option<u32>,
}

fn share(text: &str) -> Result<f64> {
    let share = text.parse()?;
    ensure!((0.0..=1.0).contains(&share), "a share is from 0 to 1, such as 0.1");
    Ok(share)
}

#[derive(Serialize)]
struct Figures {
    messages: u32,
    seconds: f64,
    per_second: f64,
    #[serde(flatten)]
    failures: Option<Failures>,
    #[serde(flatten)]
    latency: Option<Latency>,
}

#[derive(Serialize)]
struct Failures {
    failed_attempts: u64,
    dead: u64,
}

/// From when a message's send was due until a worker first had it.
#[derive(Serialize)]
struct Latency {
    p50_ms: f64,
    p99_ms: f64,
    max_ms: f64,
}

impl Run for Bench {
    async fn run(self, session: &Session) -> Result<()> {
        let figures = race::run(&self, &session.client).await?;
        session.show(&figures, |figures| self.describe(figures))
    }
}

impl Bench {
    fn message_count(&self) -> Result<u32> {
        let Some((rate, seconds)) = self.rate.zip(self.seconds) else { return Ok(self.messages) };
        rate.checked_mul(seconds).context("too many messages; lower --rate or --seconds")
    }

    /// Fewer than asked for where they would not fit into a request, or are not due together.
    fn batch_size(&self) -> u32 {
        let due_together = self.rate.map_or(u32::MAX, |rate| rate.div_ceil(TICKS_PER_SECOND));
        self.batch.min(self.in_flight).min((8 << 20) / self.body_bytes).min(due_together)
    }

    fn worker_count(&self) -> u32 {
        if self.workers == 0 { 0 } else { self.workers.max(self.queues) }
    }

    fn queue_names(&self) -> Vec<String> {
        let name = self.queue.clone().unwrap_or_else(|| format!("bench-{:08x}", fastrand::u32(..)));
        match self.queues {
            1 => vec![name],
            queues => (0..queues).map(|index| format!("{name}-{index}")).collect(),
        }
    }

    fn describe(&self, figures: &Figures) -> String {
        let Figures { messages, seconds, per_second, failures, latency } = figures;
        let fate = match (self.workers, failures) {
            (0, _) => "sent",
            (_, None) => "sent, pulled and acked, each exactly once,",
            (_, Some(_)) => "sent, pulled, and each acked exactly once or dead,",
        };
        let mut text =
            format!("{messages} messages {fate} in {seconds:.2} s: {per_second} a second");
        if let Some(Failures { failed_attempts, dead }) = failures {
            text += &format!("\nFailed attempts: {failed_attempts}. Dead: {dead}");
        }
        if let Some(Latency { p50_ms, p99_ms, max_ms }) = latency {
            text += &format!(
                "\nFrom due to a worker: p50 {p50_ms:.1} ms, p99 {p99_ms:.1} ms, max {max_ms:.1} ms"
            );
        }
        text
    }
}
