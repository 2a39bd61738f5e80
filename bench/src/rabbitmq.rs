//! A queue message's whole life in a RabbitMQ quorum queue: publish, confirm, consume, ack.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use peers::amqp::{Kind, Queue};

use crate::load::{Arrivals, Load};

/// A quorum queue logs each ack, so it needs a wide window that is acked in few steps.
const PREFETCH: u16 = 2_000;

/// Returns the time from the first publish until the server has taken every ack.
pub async fn run(url: &str, load: Load) -> Result<Duration> {
    let open = async || {
        Queue::open(url, "bench", Kind::Quorum).await.context("cannot open the queue `bench`")
    };
    // Two connections, so that flow control on the publisher never holds up acks.
    let (publisher, consumer) = (open().await?, open().await?);
    ensure!(consumer.held == 0, "the server needs an empty store");

    let (bodies, mut arrivals) = (load.bodies(), Arrivals::new(load));
    let start = Instant::now();
    tokio::try_join!(
        publisher.publish(bodies, load.in_flight),
        consumer.consume(load.messages, PREFETCH, |body| arrivals.record(body)),
    )?;
    let elapsed = start.elapsed();

    let left = open().await?.delete().await?;
    ensure!(arrivals.complete() && left == 0, "{left} messages are left after the last ack");
    Ok(elapsed)
}
