//! A run's senders and workers, on one thread so that they leave the other cores to the server.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join3;
use futures_util::{StreamExt, TryStreamExt, stream};
use hdrhistogram::Histogram;
use tidings_client::{Address, Client, Failure, Pull, Settle, Span};
use tidings_core::limits::PULL_MAX;
use tokio_util::sync::CancellationToken;

use super::incoming::Incoming;
use super::ledger::{Fate, Ledger};
use super::order::Order;
use super::outgoing::Maker;
use super::{Bench, Failures, Figures, Latency};

/// A run in which no worker gets anything for this long is given up.
const PULL_WAIT: Span = Span::seconds(30);
const DEAD_CHECK_INTERVAL: Duration = Duration::from_millis(50);

struct Race<'a> {
    bench: &'a Bench,
    client: &'a Client,
    messages: u32,
    queues: Vec<String>,
    maker: Maker,
    ledger: RefCell<Ledger>,
    order: Option<RefCell<Order>>,
    latency_micros: RefCell<Histogram<u64>>,
    started: Instant,
    last_arrival: Cell<Instant>,
    finished: CancellationToken,
}

/// What the server counts for some queues.
#[derive(Default)]
struct Totals {
    pending: u64,
    delivered: u64,
    dead: u64,
}

pub async fn run(bench: &Bench, client: &Client) -> Result<Figures> {
    let (messages, queues) = (bench.message_count()?, bench.queue_names());
    let maker = Maker::new(bench, &queues);
    let before = match bench.fail {
        Some(_) if bench.workers > 0 => Some(totals(client, maker.addresses()).await?),
        _ => None,
    };
    let order = bench.order_keys.map(|_| Order::new(bench.batch_size(), bench.shuffle));
    let race = Race {
        bench,
        client,
        messages,
        queues,
        maker,
        ledger: Ledger::new(messages).into(),
        order: order.map(RefCell::new),
        latency_micros: Histogram::new(3)?.into(),
        started: Instant::now(),
        last_arrival: Instant::now().into(),
        finished: CancellationToken::new(),
    };
    let working = stream::iter(0..bench.worker_count() as usize)
        .map(Ok)
        .try_for_each_concurrent(None, |worker| race.work(worker % race.queues.len()));
    let ((), (), failures) = try_join3(race.send_all(), working, race.count_dead(before)).await?;

    let seconds = race.started.elapsed().as_secs_f64();
    let per_second = (f64::from(messages) / seconds).round();
    Ok(Figures { messages, seconds, per_second, failures, latency: race.latency() })
}

async fn totals(client: &Client, queues: &[Address]) -> Result<Totals> {
    let names: HashSet<&str> = queues.iter().map(Address::as_str).collect();
    let mut totals = Totals::default();
    for queue in client.destinations().await? {
        if names.contains(queue.name.as_str()) {
            totals.pending += queue.pending;
            totals.delivered += queue.delivered;
            totals.dead += queue.dead;
        }
    }
    Ok(totals)
}

impl Race<'_> {
    /// In an open loop, when the request that holds this message is to be sent.
    fn due(&self, number: u32) -> Option<Instant> {
        let rate = self.bench.rate?;
        let first = number - number % self.bench.batch_size();
        Some(self.started + Duration::from_secs(first.into()) / rate)
    }

    async fn send_all(&self) -> Result<()> {
        let batch_size = self.bench.batch_size();
        let requests_at_once = (self.bench.in_flight / batch_size) as usize;
        let when_due = async |first| {
            if let Some(due) = self.due(first).filter(|due| *due > Instant::now()) {
                tokio::time::sleep_until(due.into()).await;
            }
            Ok(first)
        };
        stream::iter((0..self.messages).step_by(batch_size as usize))
            .then(when_due)
            .try_for_each_concurrent(requests_at_once, |first| self.send(first, batch_size))
            .await
    }

    async fn send(&self, first: u32, batch_size: u32) -> Result<()> {
        if let Some(order) = &self.order {
            order.borrow_mut().sending(first);
        }
        let has_duplicate = if batch_size == 1 {
            self.client.send_as(&self.maker.message(first)).await?.duplicate
        } else {
            let numbers = first..self.messages.min(first.saturating_add(batch_size));
            let batch: Vec<_> = numbers.map(|number| self.maker.message(number)).collect();
            self.client.send_batch_as(&batch).await?.iter().any(|result| result.duplicate)
        };
        ensure!(!has_duplicate, "a new message was taken for a duplicate");
        if let Some(order) = &self.order {
            order.borrow_mut().answered(first);
        }
        Ok(())
    }

    async fn work(&self, queue: usize) -> Result<()> {
        let name = &self.queues[queue];
        let pull = Pull { max: Some(PULL_MAX), wait: Some(PULL_WAIT), ..Pull::default() };
        while let Some(pulled) =
            self.finished.run_until_cancelled(self.client.pull_as(name, &pull)).await
        {
            let deliveries = pulled?;
            if deliveries.is_empty() {
                self.check_progress()?;
                continue;
            }
            let stale = self.client.settle(name, &self.handle(queue, deliveries)?).await?;
            ensure!(stale.is_empty(), "{} answers came too late", stale.len());
            if self.ledger.borrow().count(Fate::Acked) == self.messages {
                self.finished.cancel();
            }
        }
        Ok(())
    }

    fn check_progress(&self) -> Result<()> {
        ensure!(
            self.last_arrival.get().elapsed() < Duration::from(PULL_WAIT),
            "no message came for {PULL_WAIT}, and some are missing"
        );
        Ok(())
    }

    fn handle(&self, queue: usize, deliveries: Vec<Incoming>) -> Result<Settle> {
        let now = Instant::now();
        self.last_arrival.set(now);
        let mut ledger = self.ledger.borrow_mut();
        let (mut ack, mut retry) = (Vec::with_capacity(deliveries.len()), Vec::new());
        let mut failed_lanes = HashSet::new();
        for Incoming { token, late, lane, message } in deliveries {
            let fate = if lane.as_ref().is_some_and(|lane| failed_lanes.contains(lane)) {
                Fate::PassedOver
            } else if self.bench.fail.is_some_and(|share| fastrand::f64() < share) {
                Fate::Failed
            } else {
                Fate::Acked
            };
            let (number, before) = ledger.note(message.number, fate)?;
            if let Some(due) = self.due(number).filter(|_| before == Fate::Unseen) {
                self.latency_micros.borrow_mut().record((now - due).as_micros() as u64)?;
            }
            if fate == Fate::Failed {
                retry.push(Failure { token, error: Some("failed on purpose".into()) });
                failed_lanes.extend(lane);
            } else if fate == Fate::Acked {
                ack.push(token);
                if let Some(order) = &self.order {
                    let lane = lane.context("a message with an order key came in no lane")?;
                    order.borrow_mut().acking(
                        (queue, lane),
                        number,
                        message.timestamp,
                        late,
                        now,
                    )?;
                }
            }
        }
        let retry = (!retry.is_empty()).then_some(retry);
        Ok(Settle { ack: Some(ack), retry, ..Settle::default() })
    }

    /// Ends a run with failures. A worker is not told which attempt is the last, so the server is
    /// asked, once every message has either been acked or failed.
    async fn count_dead(&self, before: Option<Totals>) -> Result<Option<Failures>> {
        let Some(before) = before else { return Ok(None) };
        let count = |fate| u64::from(self.ledger.borrow().count(fate));
        loop {
            tokio::time::sleep(DEAD_CHECK_INTERVAL).await;
            if count(Fate::Acked) + count(Fate::Failed) < self.messages.into() {
                continue;
            }
            let after = totals(self.client, self.maker.addresses()).await?;
            if after.pending > 0 {
                self.check_progress()?;
                continue;
            }
            let (acked, dead) = (count(Fate::Acked), count(Fate::Failed));
            ensure!(
                (after.delivered, after.dead) == (before.delivered + acked, before.dead + dead),
                "{acked} messages were acked and {dead} failed, but the server counts otherwise"
            );
            self.finished.cancel();
            let failed_attempts = self.ledger.borrow().failed_attempts;
            return Ok(Some(Failures { failed_attempts, dead }));
        }
    }

    fn latency(&self) -> Option<Latency> {
        let micros = self.latency_micros.borrow();
        let millis = |quantile| micros.value_at_quantile(quantile) as f64 / 1e3;
        (!micros.is_empty()).then(|| Latency {
            p50_ms: millis(0.5),
            p99_ms: millis(0.99),
            max_ms: millis(1.0),
        })
    }
}
