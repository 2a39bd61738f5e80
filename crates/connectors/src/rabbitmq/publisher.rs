//! An exchange as a destination.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use lapin::BasicProperties;
use lapin::types::{AMQPValue, FieldTable, ShortString};
use serde::Deserialize;
use serde_json::Value;
use tidings_core::invalid::Invalid;
use tidings_core::message::Message;
use tidings_core::target;
use tidings_engine::connector::{Connector, Parcel, Report};
use tokio::sync::{mpsc, oneshot};

use super::batcher::{self, Publish, Target};
use super::broker::{Broker, queue_name, short_string};
use super::topology::Topology;
use crate::Context;
use crate::format::Format;

const PERSISTENT: u8 = 2;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PublisherSettings {
    url: String,
    ca_file: Option<PathBuf>,
    #[serde(default)]
    exchange: String,
    routing_key: Option<String>,
    declare_queue: Option<String>,
    #[serde(default)]
    format: Format,
    #[serde(default)]
    headers: BTreeMap<String, Value>,
}

pub struct Publisher {
    target: Arc<Target>,
    format: Format,
    batcher: OnceLock<mpsc::Sender<Publish>>,
}

impl Publisher {
    pub fn new(settings: PublisherSettings, context: &Context) -> Result<Self, Invalid> {
        let PublisherSettings { url, ca_file, exchange, routing_key, declare_queue, .. } = settings;
        let declared_queue =
            declare_queue.as_ref().map(|name| queue_name("declare_queue", name)).transpose()?;
        let routing_key = routing_key.or(declare_queue).unwrap_or_default();
        let topology = Topology {
            exchange: short_string("exchange", &exchange)?,
            routing_key: short_string("routing_key", &routing_key)?,
            declared_queue,
        };
        let properties = BasicProperties::default()
            .with_delivery_mode(PERSISTENT)
            .with_content_type(settings.format.content_type().into())
            .with_headers(header_table(settings.headers)?);
        let broker = Broker::new(&url, ca_file.as_deref(), context)?;
        let target = Target { broker, topology, properties, timeout: context.timeout.into() };
        Ok(Self { target: Arc::new(target), format: settings.format, batcher: OnceLock::new() })
    }

    fn routing_key(&self, place: Option<&str>) -> Result<ShortString, Invalid> {
        let Topology { exchange, routing_key, .. } = &self.target.topology;
        match place {
            Some(place) => short_string("to", place),
            None if exchange.is_empty() && routing_key.is_empty() => Err(Invalid::new(
                "to",
                "needs a queue's name after a colon, since this destination has no `exchange` and no `routing_key`",
            )),
            None => Ok(routing_key.clone()),
        }
    }

    fn prepare(&self, parcel: &Parcel, reply: oneshot::Sender<Report>) -> Result<Publish, String> {
        let in_words = |invalid: Invalid| invalid.to_string();
        Ok(Publish {
            id: short_string("id", &parcel.stored.head.id).map_err(in_words)?,
            routing_key: self.routing_key(parcel.to.place()).map_err(in_words)?,
            body: self.format.encode(parcel)?,
            reply,
        })
    }
}

fn header_table(headers: BTreeMap<String, Value>) -> Result<FieldTable, Invalid> {
    let mut table = FieldTable::default();
    for (name, value) in headers {
        let value = match value {
            Value::String(text) => Some(AMQPValue::LongString(text.into())),
            Value::Bool(flag) => Some(AMQPValue::Boolean(flag)),
            other => other.as_i64().map(AMQPValue::LongLongInt),
        };
        let problem = || format!("{name:?} must be a string, an integer or a boolean");
        let value = value.ok_or_else(|| Invalid::new("headers", problem()))?;
        table.insert(short_string("headers", &name)?, value);
    }
    Ok(table)
}

#[async_trait]
impl Connector for Publisher {
    fn admit(&self, to: &target::Target, message: &Message) -> Result<Vec<String>, Invalid> {
        let place = to.place();
        self.routing_key(place)?;
        self.format.admit(message)?;
        Ok(Vec::new())
    }

    async fn set_up(&self) {
        let Target { broker, topology, .. } = &*self.target;
        if topology.declared_queue.is_some() {
            let _ = broker.inspect(async |connection| topology.declare(connection).await).await;
        }
    }

    async fn send(&self, parcel: &Parcel) -> Report {
        let (reply, report) = oneshot::channel();
        let publish = match self.prepare(parcel, reply) {
            Ok(publish) => publish,
            Err(problem) => return Report::Refused(problem),
        };
        let batcher = self.batcher.get_or_init(|| batcher::start(self.target.clone()));
        // If the task is gone, `reply` is dropped here, and the next line says so.
        drop(batcher.send(publish).await);
        report.await.unwrap_or_else(|_| Report::Failed("the publisher has stopped".to_owned()))
    }

    async fn check(&self) -> Result<String, String> {
        let Target { broker, topology, .. } = &*self.target;
        let exchange = topology.exchange_in_words();
        if broker.inspect(async |connection| topology.has_exchange(connection).await).await? {
            Ok(format!("{broker} has {exchange}"))
        } else if topology.declared_queue.is_some() {
            Err(format!("{broker} does not let this user declare {exchange}"))
        } else {
            Err(format!("{broker} lacks {exchange}; create it, or set `declare_queue`"))
        }
    }
}
