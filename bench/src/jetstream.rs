//! A queue message's whole life in NATS JetStream: publish, pull, ack.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, anyhow, ensure};
use async_nats::jetstream::consumer::{AckPolicy, PullConsumer, pull};
use async_nats::jetstream::context::{Context, ContextBuilder, PublishAckFuture};
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::stream::{self, RetentionPolicy, StorageType};
use futures_util::TryStreamExt;
use uuid::Uuid;

use crate::TIME_LIMIT;
use crate::load::{Arrivals, Load};

/// The name of the stream, its subject and its consumer.
const NAME: &str = "bench";
/// Larger batches are no faster and double the server's memory.
const PULL_BATCH: usize = 2_000;
const MAX_ACK_PENDING: i64 = 100_000;

/// Returns the time from the first publish until the server has applied every ack.
pub async fn run(url: &str, load: Load) -> Result<Duration> {
    // Two connections, so that confirmations never wait behind deliveries.
    let publisher = connect(url, load).await?;
    let subscriber = connect(url, load).await?;
    let stream = subscriber
        .create_stream(stream::Config {
            name: NAME.into(),
            subjects: vec![NAME.into()],
            storage: StorageType::File,
            // Faster than work-queue retention, which also deletes each message on its ack.
            retention: RetentionPolicy::Limits,
            // Every id is remembered for the whole run.
            duplicate_window: TIME_LIMIT,
            ..Default::default()
        })
        .await?;
    ensure!(stream.cached_info().state.last_sequence == 0, "the server needs an empty store");
    let consumer = stream
        .create_consumer(pull::Config {
            durable_name: Some(NAME.into()),
            ack_policy: AckPolicy::Explicit,
            // A slow run must not cause redeliveries.
            ack_wait: TIME_LIMIT,
            max_ack_pending: MAX_ACK_PENDING,
            ..Default::default()
        })
        .await?;

    let bodies = load.bodies();
    let start = Instant::now();
    let producing = tokio::spawn(produce(publisher, bodies, load.in_flight));
    let consuming = tokio::spawn(consume(consumer, load));
    tokio::try_join!(async { producing.await? }, async { consuming.await? })?;
    Ok(start.elapsed())
}

async fn connect(url: &str, load: Load) -> Result<Context> {
    let client = async_nats::connect(url).await.with_context(|| format!("cannot reach {url}"))?;
    Ok(ContextBuilder::new().timeout(TIME_LIMIT).max_ack_inflight(load.in_flight).build(client))
}

async fn produce(
    context: Context,
    bodies: impl Iterator<Item = Vec<u8>>,
    in_flight: usize,
) -> Result<()> {
    let mut unconfirmed = VecDeque::with_capacity(in_flight);
    let mut buffer = Uuid::encode_buffer();
    for body in bodies {
        if unconfirmed.len() == in_flight
            && let Some(oldest) = unconfirmed.pop_front()
        {
            confirm(oldest).await?;
        }
        let id = Uuid::new_v4().hyphenated().encode_lower(&mut buffer);
        let message = PublishMessage::build().message_id(id).payload(body.into());
        unconfirmed.push_back(context.send_publish(NAME, message).await?);
    }
    for publish in unconfirmed {
        confirm(publish).await?;
    }
    Ok(())
}

async fn confirm(publish: PublishAckFuture) -> Result<()> {
    ensure!(!publish.await?.duplicate, "the server took a new id for a duplicate");
    Ok(())
}

async fn consume(mut consumer: PullConsumer, load: Load) -> Result<()> {
    let mut arrivals = Arrivals::new(load);
    let mut messages = consumer.stream().max_messages_per_batch(PULL_BATCH).messages().await?;
    while !arrivals.complete() {
        let message = messages.try_next().await?.context("the deliveries ended early")?;
        arrivals.record(&message.payload)?;
        message.ack().await.map_err(|error| anyhow!(error))?;
    }

    // Asking once at the end costs the server less than a reply to each ack.
    loop {
        let info = consumer.info().await?;
        let total = info.delivered.consumer_sequence + info.num_pending;
        ensure!(total == load.messages as u64, "{total} deliveries of {} messages", load.messages);
        if info.num_ack_pending == 0 {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}
