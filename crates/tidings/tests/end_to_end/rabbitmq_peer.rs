//! Another application on the broker, and the configuration that the RabbitMQ stories share.

use std::time::Duration;

use futures_util::StreamExt;
use lapin::message::Delivery;
use lapin::options::{BasicConsumeOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Connection, ExchangeKind};
use reqwest::Url;
use serde_json::json;
use tokio::time::timeout;

use crate::calls::pulled_ids;
use crate::server::Server;
use crate::services::setting;

pub fn shared_url() -> String {
    setting("TIDINGS_TEST_AMQP")
}

/// The broker's `HOST:PORT`.
pub fn address(url: &str) -> String {
    let url = Url::parse(url).unwrap();
    format!("{}:{}", url.host_str().unwrap(), url.port().unwrap_or(5672))
}

/// The destination `out`.
pub fn destination(url: &str, settings: &str) -> String {
    format!("[destinations.out]\nkind = 'rabbitmq'\nurl = '{url}'\n{settings}\n")
}

/// The source `in`, which sends all to `queue:got`.
pub fn source(url: &str, queue: &str, settings: &str) -> String {
    let fixed = "[sources.in]\nkind = 'rabbitmq'\nto = 'queue:got'";
    format!("{fixed}\nurl = '{url}'\nqueue = '{queue}'\n{settings}\n")
}

/// Waits for at least so many messages from the source, and returns their ids.
pub async fn got(server: &Server, count: usize) -> Vec<String> {
    let mut ids = Vec::new();
    while ids.len() < count {
        let pulled = server.pull("got", json!({"wait": "60s", "max": 1_000})).await;
        assert!(!pulled.is_empty(), "only {} of {count} came", ids.len());
        server.ack("got", &pulled).await;
        ids.extend(pulled_ids(&pulled));
    }
    ids
}

pub struct Peer {
    channel: Channel,
}

impl Peer {
    pub async fn connect(url: &str) -> Self {
        let connection = Connection::connect(url, Default::default()).await.unwrap();
        let channel = connection.create_channel().await.unwrap();
        channel.confirm_select(Default::default()).await.unwrap();
        Self { channel }
    }

    pub async fn declare_topic_exchange(&self, name: &str) {
        let (kind, options, arguments) = (ExchangeKind::Topic, Default::default(), none());
        self.channel.exchange_declare(name.into(), kind, options, arguments).await.unwrap();
    }

    /// A durable queue. It fails if there is one that is not.
    pub async fn declare_queue(&self, name: &str, arguments: &[(&str, AMQPValue)]) {
        let mut table = none();
        for (name, value) in arguments {
            table.insert((*name).into(), value.clone());
        }
        let durable = QueueDeclareOptions { durable: true, ..Default::default() };
        self.channel.queue_declare(name.into(), durable, table).await.unwrap();
    }

    pub async fn bind(&self, queue: &str, exchange: &str, key: &str) {
        let (queue, exchange, key) = (queue.into(), exchange.into(), key.into());
        self.channel.queue_bind(queue, exchange, key, Default::default(), none()).await.unwrap();
    }

    /// Returns how many messages it held.
    pub async fn delete_queue(&self, name: &str) -> u32 {
        self.channel.queue_delete(name.into(), Default::default()).await.unwrap()
    }

    pub async fn publish(&self, queue: &str, id: Option<&str>, body: &[u8]) {
        let properties = BasicProperties::default().with_delivery_mode(2);
        let properties = id.into_iter().fold(properties, |all, id| all.with_message_id(id.into()));
        let written = self.channel.basic_publish(
            "".into(),
            queue.into(),
            Default::default(),
            body,
            properties,
        );
        assert!(written.await.unwrap().await.unwrap().is_ack());
    }

    /// Waits for so many messages.
    pub async fn take(&self, queue: &str, count: usize) -> Vec<Delivery> {
        let options = BasicConsumeOptions { no_ack: true, ..Default::default() };
        let consumer = self.channel.basic_consume(queue.into(), "".into(), options, none()).await;
        let taking = consumer.unwrap().take(count).map(Result::unwrap).collect();
        timeout(Duration::from_secs(30), taking).await.expect("too few messages came")
    }
}

fn none() -> FieldTable {
    FieldTable::default()
}
