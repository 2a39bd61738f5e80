//! A topic as a destination.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{FutureProducer, FutureRecord, Producer as _};
use serde::Deserialize;
use tidings_core::invalid::Invalid;
use tidings_core::message::{Message, one_or_many};
use tidings_core::target::Target;
use tidings_engine::connector::{Connector, Parcel, Report};
use tokio::sync::Mutex;

use super::cluster::{Cluster, Watch, explain, off_thread};
use crate::Context;
use crate::format::Format;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    #[serde(deserialize_with = "one_or_many")]
    brokers: Vec<String>,
    topic: String,
    #[serde(default)]
    format: Format,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    #[serde(default)]
    options: BTreeMap<String, String>,
}

pub struct Producer {
    cluster: Cluster,
    format: Format,
    headers: BTreeMap<String, String>,
    watch: Watch,
    link: Mutex<Link>,
}

#[derive(Default)]
struct Link {
    client: Option<FutureProducer<Watch>>,
    /// The last look that failed, and when it ended.
    failure: Option<(Instant, String)>,
}

impl Producer {
    pub fn new(settings: Settings, context: &Context) -> Result<Self, Invalid> {
        let Settings { brokers, topic, format, headers, options } = settings;
        // librdkafka must have given up on a record before Tidings tries it again.
        let gives_up_ms = (context.timeout.0 / 2).clamp(10, 300_000).to_string();
        // The partitioner is Java's, so that a key lands where other producers put it.
        let usual = [
            ("partitioner", "murmur2_random"),
            ("linger.ms", "1"),
            // A broker refuses a whole batch as too large, so batches stay small.
            ("batch.size", "16384"),
            ("allow.auto.create.topics", "false"),
            ("message.max.bytes", "25000000"),
        ];
        let fixed = [("enable.idempotence", "true"), ("message.timeout.ms", &gives_up_ms)];
        let cluster = Cluster::new(&brokers, topic, options, &usual, &fixed, context)?;
        Ok(Self { cluster, format, headers, watch: Watch::default(), link: Mutex::default() })
    }

    /// A record that times out may have arrived, so none is handed over until the brokers answer.
    async fn client(&self) -> Result<FutureProducer<Watch>, String> {
        let asked_at = Instant::now();
        let mut link = self.link.lock().await;
        let client =
            match link.client.take().filter(|client| client.client().fatal_error().is_none()) {
                Some(client) => client,
                None => self
                    .cluster
                    .config
                    .create_with_context(self.watch.clone())
                    .map_err(|error| explain(&error))?,
            };
        link.client = Some(client.clone());
        if self.watch.is_reachable() {
            return Ok(client);
        }
        // Those who waited for one look share its result.
        if let Some((_, error)) =
            link.failure.as_ref().filter(|(ended_at, _)| *ended_at >= asked_at)
        {
            return Err(error.clone());
        }
        let looked = self.look(client.clone()).await;
        link.failure = looked.as_ref().err().map(|error| (Instant::now(), error.clone()));
        looked.map(|_| client)
    }

    async fn look(&self, client: FutureProducer<Watch>) -> Result<String, String> {
        let (cluster, watch) = (self.cluster.clone(), self.watch.clone());
        off_thread(move || cluster.look(client.client(), &watch)).await
    }

    fn headers(&self, id: &str) -> OwnedHeaders {
        let configured = self.headers.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let all = configured.chain([("message_id", id)]);
        all.fold(OwnedHeaders::new(), |headers, (key, value)| {
            headers.insert(Header { key, value: Some(value) })
        })
    }
}

#[async_trait]
impl Connector for Producer {
    fn admit(&self, _: &Target, message: &Message) -> Result<Vec<String>, Invalid> {
        self.format.admit(message).map(|()| Vec::new())
    }

    async fn send(&self, parcel: &Parcel) -> Report {
        let (body, client) = match (self.format.encode(parcel), self.client().await) {
            (Ok(body), Ok(client)) => (body, client),
            (Err(problem), _) => return Report::Refused(problem),
            (_, Err(error)) => return Report::Down(error),
        };
        let mut record = FutureRecord::to(&self.cluster.topic)
            .payload(&body)
            .headers(self.headers(&parcel.stored.head.id));
        record.key = parcel.to.place().or(parcel.lane.as_deref());
        match client.send(record, Duration::ZERO).await {
            Ok(at) => {
                Report::Delivered(format!("partition {}, offset {}", at.partition, at.offset))
            }
            Err((error, _))
                if error.rdkafka_error_code() == Some(RDKafkaErrorCode::MessageSizeTooLarge) =>
            {
                Report::Refused(explain(&error))
            }
            Err((error, _)) => {
                self.watch.set_reachable(false);
                Report::Failed(explain(&error))
            }
        }
    }

    async fn check(&self) -> Result<String, String> {
        self.look(self.client().await?).await
    }
}
