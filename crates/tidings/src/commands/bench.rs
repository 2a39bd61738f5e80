//! `tidings bench`: a queue message's whole life, over the network, as any client would see it.

use std::cell::{Cell, RefCell};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};
use futures_util::future::{try_join, try_join_all};
use serde_json::json;
use tidings_client::{Address, Client, Message, Pull, Settle, Span};
use tidings_core::limits::PULL_MAX;
use tokio_util::sync::CancellationToken;

use super::{Run, Session};

/// A worker that gets nothing for this long gives up.
const PULL_WAIT: Span = Span::seconds(30);
/// Each text starts with its message's number, in this many digits.
const NUMBER_DIGITS: usize = 10;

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
    /// How many messages go in one request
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
}

struct Race<'a> {
    bench: &'a Bench,
    client: &'a Client,
    queue: String,
    /// Random text, from which each message takes a random stretch.
    noise: String,
    sent: Cell<u32>,
    acked: Cell<u32>,
    has_arrived: RefCell<Vec<bool>>,
    finished: CancellationToken,
}

impl Run for Bench {
    async fn run(self, session: &Session) -> Result<()> {
        let race = Race {
            bench: &self,
            client: &session.client,
            queue: self.queue.clone().unwrap_or_else(|| format!("bench-{:08x}", fastrand::u32(..))),
            noise: (0..self.body_bytes + (4 << 20)).map(|_| fastrand::alphanumeric()).collect(),
            sent: Cell::new(0),
            acked: Cell::new(0),
            has_arrived: RefCell::new(vec![false; self.messages as usize]),
            finished: CancellationToken::new(),
        };
        let started = Instant::now();
        let senders = try_join_all((0..self.in_flight / self.batch_size()).map(|_| race.send()));
        let workers = try_join_all((0..self.workers).map(|_| race.work()));
        try_join(senders, workers).await?;

        let (messages, seconds) = (self.messages, started.elapsed().as_secs_f64());
        let per_second = (f64::from(messages) / seconds).round();
        let fate = match self.workers {
            0 => "sent",
            _ => "sent, pulled and acked, each exactly once,",
        };
        let figures = json!({"messages": messages, "seconds": seconds, "per_second": per_second});
        session.show(&figures, |_| {
            format!("{messages} messages {fate} in {seconds:.2} s: {per_second} a second")
        })
    }
}

impl Bench {
    /// Fewer than asked for where they would not fit into a request.
    fn batch_size(&self) -> u32 {
        self.batch.min(self.in_flight).min((8 << 20) / self.body_bytes)
    }
}

impl Race<'_> {
    async fn send(&self) -> Result<()> {
        while self.sent.get() < self.bench.messages {
            let first = self.sent.get();
            self.sent.set(self.bench.messages.min(first.saturating_add(self.bench.batch_size())));
            let batch: Vec<Message> =
                (first..self.sent.get()).map(|number| self.message(number)).collect();
            let results = self.client.send_batch(&batch).await?;
            ensure!(
                results.iter().all(|result| !result.duplicate),
                "a new message was taken for a duplicate"
            );
        }
        Ok(())
    }

    fn message(&self, number: u32) -> Message {
        let length = self.bench.body_bytes as usize - NUMBER_DIGITS;
        let noise = &self.noise[fastrand::usize(..self.noise.len() - length)..][..length];
        Message {
            id: Some(uuid::Uuid::new_v4().into()),
            text: Some([&format!("{number:0NUMBER_DIGITS$}"), noise].concat()),
            order_key: self.bench.order_keys.map(|keys| format!("key-{}", fastrand::u32(..keys))),
            ..Message::to(Address::queue(&self.queue))
        }
    }

    async fn work(&self) -> Result<()> {
        let pull = Pull { max: Some(PULL_MAX), wait: Some(PULL_WAIT), ..Pull::default() };
        while let Some(pulled) =
            self.finished.run_until_cancelled(self.client.pull(&self.queue, &pull)).await
        {
            let deliveries = pulled?;
            ensure!(
                !deliveries.is_empty(),
                "no message came for {PULL_WAIT}, and some are missing"
            );
            deliveries
                .iter()
                .try_for_each(|delivery| self.tick_off(delivery.message.text.as_deref()))?;
            let ack: Vec<_> = deliveries.into_iter().map(|delivery| delivery.token).collect();
            let count = ack.len() as u32;
            let stale = self
                .client
                .settle(&self.queue, &Settle { ack: Some(ack), ..Settle::default() })
                .await?;
            ensure!(stale.is_empty(), "{} acks came too late", stale.len());
            self.acked.set(self.acked.get() + count);
            if self.acked.get() == self.bench.messages {
                self.finished.cancel();
            }
        }
        Ok(())
    }

    fn tick_off(&self, text: Option<&str>) -> Result<()> {
        let mut has_arrived = self.has_arrived.borrow_mut();
        let number = text.and_then(|text| text.get(..NUMBER_DIGITS)?.parse::<usize>().ok());
        let has_arrived = number.and_then(|number| has_arrived.get_mut(number));
        let has_arrived =
            has_arrived.context("the queue holds a message that is not of this run")?;
        ensure!(!std::mem::replace(has_arrived, true), "a message arrived twice");
        Ok(())
    }
}
