//! A queue as a source.

use std::num::NonZeroU16;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::{FutureExt, StreamExt};
use lapin::message::Delivery;
use lapin::options::{BasicAckOptions, BasicConsumeOptions, BasicQosOptions};
use lapin::types::{FieldTable, ShortString};
use lapin::{Connection, ErrorKind};
use serde::Deserialize;
use tidings_core::invalid::Invalid;
use tidings_engine::connector::{Fetched, Intake, Source};
use tokio::time::timeout;

use super::broker::{Broker, close, queue_name};
use super::topology::find_queue;
use crate::Context;

const USUAL_PREFETCH: u16 = 1_000;

type Batch = Vec<lapin::Result<Delivery>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConsumerSettings {
    url: String,
    ca_file: Option<PathBuf>,
    queue: String,
    /// To the broker, zero would mean no limit.
    prefetch: Option<NonZeroU16>,
}

pub struct Consumer {
    broker: Broker,
    queue: ShortString,
    prefetch: u16,
    /// Properties that lapin cannot parse end the connection, and requeue all that was prefetched.
    /// So many are then taken one by one, or a quorum queue would drop them along with the culprit.
    suspects: AtomicU16,
}

impl Consumer {
    pub fn new(settings: ConsumerSettings, context: &Context) -> Result<Self, Invalid> {
        Ok(Self {
            broker: Broker::new(&settings.url, settings.ca_file.as_deref(), context)?,
            queue: queue_name("queue", &settings.queue)?,
            prefetch: settings.prefetch.map_or(USUAL_PREFETCH, NonZeroU16::get),
            suspects: AtomicU16::new(0),
        })
    }

    async fn subscribe(&self, prefetch: u16) -> lapin::Result<(Connection, lapin::Consumer)> {
        let connection = self.broker.connect().await?;
        let channel = connection.create_channel().await?;
        channel.basic_qos(prefetch, BasicQosOptions::default()).await?;
        let (queue, options) = (self.queue.clone(), BasicConsumeOptions::default());
        let deliveries =
            channel.basic_consume(queue, "".into(), options, FieldTable::default()).await?;
        Ok((connection, deliveries))
    }

    /// Returns `Ok` when the intake is stopping, or when the last suspect has been stored.
    async fn consume(&self, intake: &Intake) -> Result<(), String> {
        let suspects = self.suspects.swap(0, Ordering::Relaxed);
        let (prefetch, batches_max) = match suspects {
            0 => (self.prefetch, usize::MAX),
            _ => (1, suspects.into()),
        };
        let (connection, mut deliveries) = tokio::select! {
            () = intake.stopping() => return Ok(()),
            subscribed = self.broker.ask(self.subscribe(prefetch)) => subscribed?,
        };
        let taking = async {
            // Half, so that the broker sends the next batch while this one is being stored.
            let batches = (&mut deliveries).ready_chunks(prefetch.div_ceil(2).into());
            let mut batches = pin!(batches.take_until(intake.stopping()).peekable());
            if suspects == 0 || !fails_at_once(batches.as_mut().peek()).await {
                intake.connected();
            }
            for _ in 0..batches_max {
                match batches.next().await {
                    Some(batch) => self.store(batch, intake).await?,
                    None if is_stopping(intake) => break,
                    None => return Err(self.cancelled()),
                }
            }
            Ok(())
        };
        let ended = taking.await;
        close(&connection).await;
        ended
    }

    async fn store(&self, batch: Batch, intake: &Intake) -> Result<(), String> {
        // After an error none of them can be acked, so they will all come again.
        let batch: lapin::Result<Vec<_>> = batch.into_iter().collect();
        let mut batch = batch.map_err(|error| self.note_failure(&error))?;
        let fetched: Vec<_> = batch.iter_mut().map(take_content).collect();
        if let (Ok(()), Some(last)) = (intake.store(&fetched).await, batch.last()) {
            let acking = last.acker.ack(BasicAckOptions { multiple: true });
            self.broker.ask(acking).await?;
        }
        Ok(())
    }

    fn note_failure(&self, error: &lapin::Error) -> String {
        if !matches!(error.kind(), ErrorKind::ParsingError(_)) {
            return self.broker.explain(error);
        }
        self.suspects.store(self.prefetch, Ordering::Relaxed);
        let (broker, queue) = (&self.broker, self.queue.as_str());
        format!(
            "{broker}: a message in the queue {queue:?} has unreadable properties, such as an id that is not UTF-8; remove it"
        )
    }

    fn cancelled(&self) -> String {
        let (broker, queue) = (&self.broker, self.queue.as_str());
        format!("{broker} cancelled the consumer of the queue {queue:?}, which may be deleted")
    }
}

fn is_stopping(intake: &Intake) -> bool {
    intake.stopping().now_or_never().is_some()
}

/// If it does, the source stays down, and the engine waits longer before each new run.
async fn fails_at_once(first: impl Future<Output = Option<&Batch>>) -> bool {
    let first = timeout(Duration::from_secs(1), first).await;
    first.ok().flatten().is_some_and(|batch| batch.iter().any(Result::is_err))
}

fn take_content(delivery: &mut Delivery) -> Fetched {
    let id = delivery.properties.message_id().as_ref().filter(|id| !id.is_empty());
    Fetched { origin: id.map(ToString::to_string), bytes: std::mem::take(&mut delivery.data) }
}

#[async_trait]
impl Source for Consumer {
    async fn run(&self, intake: &Intake) -> Result<(), String> {
        while !is_stopping(intake) {
            self.consume(intake).await?;
        }
        Ok(())
    }

    async fn check(&self) -> Result<String, String> {
        let Self { broker, queue, .. } = self;
        let found = broker.inspect(async |connection| find_queue(connection, queue).await).await?;
        let (queue, ready) = (queue.as_str(), found.message_count());
        Ok(format!("{broker} has the queue {queue:?}, with {ready} ready"))
    }
}
