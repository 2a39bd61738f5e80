//! A topic as a source.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::FutureExt;
use rdkafka::Message as _;
use rdkafka::consumer::{Consumer as _, StreamConsumer};
use rdkafka::error::RDKafkaErrorCode;
use serde::Deserialize;
use tidings_core::invalid::Invalid;
use tidings_core::message::one_or_many;
use tidings_engine::connector::{Fetched, Intake, Source};
use tokio::time::timeout;

use super::cluster::{Cluster, Watch, explain, off_thread};
use crate::Context;

const RECORDS_MAX: usize = 1_000;
/// A batch ends with the record that takes it to this size.
const BYTES_ENOUGH: usize = 8 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    #[serde(deserialize_with = "one_or_many")]
    brokers: Vec<String>,
    topic: String,
    group: Option<String>,
    #[serde(default)]
    options: BTreeMap<String, String>,
}

pub struct Consumer {
    cluster: Cluster,
    store_timeout: Duration,
}

/// Leaving the group blocks, so the client is dropped on a thread of its own.
struct Member(Option<Arc<StreamConsumer<Watch>>>);

impl Drop for Member {
    fn drop(&mut self) {
        let client = self.0.take();
        tokio::task::spawn_blocking(|| drop(client));
    }
}

#[derive(Default)]
struct Batch {
    fetched: Vec<Fetched>,
    bytes: usize,
    /// For each partition.
    last_offsets: BTreeMap<i32, i64>,
}

impl Consumer {
    pub fn new(settings: Settings, context: &Context) -> Result<Self, Invalid> {
        let Settings { brokers, topic, group, options } = settings;
        let group = group.unwrap_or_else(|| format!("tidings-{}", context.name));
        // After a kill, the partitions are free again when the session ends.
        let usual = [
            ("auto.offset.reset", "earliest"),
            ("session.timeout.ms", "10000"),
            ("queued.max.messages.kbytes", "16384"),
            ("fetch.queue.backoff.ms", "10"),
        ];
        // Only offsets that were stored by hand, after the records are on disk, get committed.
        let fixed = [
            ("group.id", group.as_str()),
            ("enable.auto.offset.store", "false"),
            ("enable.auto.commit", "true"),
        ];
        let cluster = Cluster::new(&brokers, topic, options, &usual, &fixed, context)?;
        Ok(Self { cluster, store_timeout: context.timeout.into() })
    }

    async fn connect(&self) -> Result<(Member, String), String> {
        let (cluster, watch) = (self.cluster.clone(), Watch::default());
        let client =
            cluster.config.create_with_context(watch.clone()).map_err(|error| explain(&error))?;
        let client: Arc<StreamConsumer<Watch>> = Arc::new(client);
        let member = Member(Some(client.clone()));
        let found = off_thread(move || cluster.look(client.client(), &watch)).await?;
        Ok((member, found))
    }

    async fn follow(&self, client: &StreamConsumer<Watch>, intake: &Intake) -> Result<(), String> {
        loop {
            let mut batch = Batch::default();
            tokio::select! {
                biased;
                () = intake.stopping() => return Ok(()),
                received = batch.receive(client) => received?,
            }
            while batch.has_room() && batch.receive(client).now_or_never().transpose()?.is_some() {}
            // A member that does not poll is thrown out. It leaves first, and reads these again later.
            let stored = timeout(self.store_timeout, intake.store(&batch.fetched)).await;
            if stored.map_err(|_| "the store cannot take what was read")?.is_err() {
                return Ok(());
            }
            for (partition, offset) in batch.last_offsets {
                // It fails for a partition that has gone to another member, who reads them again.
                let _ = client.store_offset(&self.cluster.topic, partition, offset);
            }
        }
    }
}

impl Batch {
    fn has_room(&self) -> bool {
        self.fetched.len() < RECORDS_MAX && self.bytes < BYTES_ENOUGH
    }

    async fn receive(&mut self, client: &StreamConsumer<Watch>) -> Result<(), String> {
        let record = loop {
            match client.recv().await {
                // librdkafka mends the loss of one broker by itself.
                Err(error)
                    if error.rdkafka_error_code()
                        == Some(RDKafkaErrorCode::BrokerTransportFailure) => {}
                received => break received.map_err(|error| explain(&error))?,
            }
        };
        let (partition, offset) = (record.partition(), record.offset());
        // The time tells a record from the one that had its offset before the topic was made anew.
        let time = record.timestamp().to_millis().unwrap_or_default();
        let bytes = record.payload().unwrap_or_default().to_vec();
        self.bytes += bytes.len();
        self.fetched.push(Fetched { origin: Some(format!("{partition}:{offset}:{time}")), bytes });
        self.last_offsets.insert(partition, offset);
        Ok(())
    }
}

#[async_trait]
impl Source for Consumer {
    async fn run(&self, intake: &Intake) -> Result<(), String> {
        let (member, _) = self.connect().await?;
        let Some(client) = &member.0 else { return Ok(()) };
        client.subscribe(&[&self.cluster.topic]).map_err(|error| explain(&error))?;
        intake.connected();
        self.follow(client, intake).await
    }

    async fn check(&self) -> Result<String, String> {
        self.connect().await.map(|(_, found)| found)
    }
}
