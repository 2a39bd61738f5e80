//! The exchange that a destination publishes to, and what it declares.

use lapin::options::{ExchangeDeclareOptions, QueueBindOptions, QueueDeclareOptions};
use lapin::types::{FieldTable, ShortString};
use lapin::{Connection, ExchangeKind, Queue};

use super::broker::exists;

pub struct Topology {
    /// Empty for the default exchange, which is always there and takes no bindings.
    pub exchange: ShortString,
    pub routing_key: ShortString,
    pub declared_queue: Option<ShortString>,
}

impl Topology {
    /// Looks first, since declaring what is there with another type or other arguments is an error.
    pub async fn declare(&self, connection: &Connection) -> lapin::Result<()> {
        let Some(queue) = &self.declared_queue else { return Ok(()) };
        let channel = connection.create_channel().await?;
        if !self.has_exchange(connection).await? {
            let durable = ExchangeDeclareOptions { durable: true, ..Default::default() };
            let exchange = self.exchange.clone();
            channel.exchange_declare(exchange, ExchangeKind::Direct, durable, none()).await?;
        }
        if !exists(find_queue(connection, queue).await)? {
            let durable = QueueDeclareOptions { durable: true, ..Default::default() };
            channel.queue_declare(queue.clone(), durable, none()).await?;
        }
        if !self.exchange.is_empty() {
            let (exchange, key) = (self.exchange.clone(), self.routing_key.clone());
            channel
                .queue_bind(queue.clone(), exchange, key, QueueBindOptions::default(), none())
                .await?;
        }
        Ok(())
    }

    pub async fn has_exchange(&self, connection: &Connection) -> lapin::Result<bool> {
        if self.exchange.is_empty() {
            return Ok(true);
        }
        let passive = ExchangeDeclareOptions { passive: true, ..Default::default() };
        let channel = connection.create_channel().await?;
        let exchange = self.exchange.clone();
        exists(channel.exchange_declare(exchange, ExchangeKind::Direct, passive, none()).await)
    }

    pub fn exchange_in_words(&self) -> String {
        match self.exchange.as_str() {
            "" => "the default exchange".to_owned(),
            name => format!("the exchange {name:?}"),
        }
    }
}

pub async fn find_queue(connection: &Connection, queue: &ShortString) -> lapin::Result<Queue> {
    let passive = QueueDeclareOptions { passive: true, ..Default::default() };
    connection.create_channel().await?.queue_declare(queue.clone(), passive, none()).await
}

fn none() -> FieldTable {
    FieldTable::default()
}
