//! What the producer and the consumer share: the client's settings, and a look at the topic.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::client::Client;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{ClientConfig, ClientContext};
use tidings_core::invalid::Invalid;

use crate::Context;

/// Other names that librdkafka has for settings which Tidings fixes.
const ALIASES: [&str; 5] = [
    "acks",
    "request.required.acks",
    "delivery.timeout.ms",
    "metadata.broker.list",
    "delivery.report.only.error",
];

#[derive(Clone)]
pub struct Cluster {
    pub config: ClientConfig,
    pub topic: String,
    pub patience: Duration,
}

/// What librdkafka has reported in the background.
#[derive(Clone, Default)]
pub struct Watch(Arc<Watched>);

#[derive(Default)]
struct Watched {
    is_reachable: AtomicBool,
    last_error: Mutex<Option<String>>,
}

impl Cluster {
    /// `options` may replace `usual` settings, but not `fixed` ones.
    pub fn new(
        brokers: &[String],
        topic: String,
        options: BTreeMap<String, String>,
        usual: &[(&str, &str)],
        fixed: &[(&str, &str)],
        context: &Context,
    ) -> Result<Self, Invalid> {
        if brokers.is_empty() || brokers.iter().any(|broker| broker.contains(['/', '@'])) {
            return Err(Invalid::new(
                "brokers",
                "give one or more like \"kafka.example.com:9092\"",
            ));
        }
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        if !(1..=249).contains(&topic.len()) || !topic.bytes().all(is_plain) {
            return Err(Invalid::new("topic", "must be up to 249 letters, digits and `._-`"));
        }
        let brokers = brokers.join(",");
        let fixed = [fixed, &[("bootstrap.servers", &brokers)]].concat();
        let mut config = ClientConfig::new();
        config.set("client.id", format!("tidings-{}", context.name));
        for (key, value) in usual.iter().chain(&fixed) {
            config.set(*key, *value);
        }
        for (key, value) in options {
            let bare = key.trim_start_matches("topic.");
            if ALIASES.contains(&bare) || fixed.iter().any(|(own, _)| *own == bare) {
                return Err(Invalid::new(
                    "options",
                    format!("{key:?} is set by Tidings, so that nothing is lost; remove it"),
                ));
            }
            config.set(key, value);
        }
        config.create_native_config().map_err(|error| Invalid::new("options", explain(&error)))?;
        Ok(Self { config, topic, patience: context.connect_timeout() })
    }

    /// Asks the brokers about the topic. It blocks.
    pub fn look<C: ClientContext>(
        &self,
        client: &Client<C>,
        watch: &Watch,
    ) -> Result<String, String> {
        let metadata =
            client.fetch_metadata(Some(&self.topic), self.patience).map_err(|error| {
                format!(
                    "cannot reach Kafka: {}",
                    watch.0.last_error.lock().clone().unwrap_or_else(|| explain(&error))
                )
            })?;
        let topic = metadata.topics().first().ok_or("Kafka says nothing of the topic")?;
        if let Some(error) = topic.error() {
            return Err(format!("the topic {:?}: {}", self.topic, RDKafkaErrorCode::from(error)));
        }
        watch.set_reachable(true);
        Ok(format!(
            "Kafka has the topic {:?}, with {} partitions",
            self.topic,
            topic.partitions().len()
        ))
    }
}

impl Watch {
    pub fn is_reachable(&self) -> bool {
        self.0.is_reachable.load(Ordering::Relaxed)
    }

    pub fn set_reachable(&self, is_reachable: bool) {
        self.0.is_reachable.store(is_reachable, Ordering::Relaxed);
    }
}

impl ClientContext for Watch {
    fn error(&self, error: KafkaError, reason: &str) {
        match error.rdkafka_error_code() {
            Some(RDKafkaErrorCode::AllBrokersDown) => self.set_reachable(false),
            _ => *self.0.last_error.lock() = Some(reason.to_owned()),
        }
    }
}

impl ConsumerContext for Watch {}

/// The library's own text for a bad setting has its value, which may be a password.
pub fn explain(error: &KafkaError) -> String {
    match error {
        KafkaError::ClientConfig(_, _, key, _) => {
            format!("librdkafka does not take {key:?}, or that value for it")
        }
        _ => error.to_string(),
    }
}

/// Runs a call of librdkafka's that blocks. Closing a client is one.
pub async fn off_thread<T: Send + 'static>(
    call: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    tokio::task::spawn_blocking(call).await.map_err(|error| error.to_string())?
}
