//! A durable RabbitMQ queue, on a connection and a channel of its own.

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use lapin::options::{BasicAckOptions, BasicPublishOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable, ShortString};
use lapin::{BasicProperties, Channel, Confirmation, Connection, ConnectionProperties};
use uuid::Uuid;

const PERSISTENT: u8 = 2;

#[derive(Clone, Copy)]
pub enum Kind {
    Classic,
    Quorum,
}

pub struct Queue {
    connection: Connection,
    channel: Channel,
    name: ShortString,
    /// How many messages were ready when it was opened.
    pub held: u32,
}

impl Queue {
    pub async fn open(url: &str, name: &str, kind: Kind) -> Result<Self> {
        let name = ShortString::try_new(name).ok().context("not a queue's name")?;
        let connection = Connection::connect(url, ConnectionProperties::default()).await?;
        let channel = connection.create_channel().await?;
        let mut arguments = FieldTable::default();
        if let Kind::Quorum = kind {
            arguments.insert("x-queue-type".into(), AMQPValue::LongString("quorum".into()));
        }
        let durable = QueueDeclareOptions::durable();
        let held = channel.queue_declare(name.clone(), durable, arguments).await?.message_count();
        Ok(Self { connection, channel, name, held })
    }

    /// Returns once the broker has confirmed every message.
    pub async fn publish(
        self,
        bodies: impl Iterator<Item: AsRef<[u8]>>,
        in_flight: usize,
    ) -> Result<()> {
        self.channel.confirm_select(Default::default()).await?;
        let options = BasicPublishOptions { mandatory: true, ..Default::default() };
        let (channel, name) = (&self.channel, &self.name);
        let publishes = stream::iter(bodies).map(Ok);
        let publishing = publishes.try_for_each_concurrent(in_flight, |body| async move {
            let properties = BasicProperties::default()
                .with_delivery_mode(PERSISTENT)
                .with_message_id(Uuid::new_v4().to_string().into());
            let sent =
                channel.basic_publish("".into(), name.clone(), options, body.as_ref(), properties);
            let answer = sent.await?.await?;
            ensure!(matches!(answer, Confirmation::Ack(None)), "the broker did not take a message");
            Ok(())
        });
        publishing.await?;
        self.close().await
    }

    /// Hands each body to `take`, and returns once the broker has every ack.
    pub async fn consume(
        self,
        messages: usize,
        prefetch: u16,
        mut take: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        self.channel.basic_qos(prefetch, Default::default()).await?;
        let mut deliveries = self
            .channel
            .basic_consume(self.name.clone(), "".into(), Default::default(), FieldTable::default())
            .await?;
        // Acking many at once is the fastest way, so long as the window never runs dry.
        let ack_every = usize::from(prefetch).div_ceil(4);
        for count in 1..=messages {
            let delivery = deliveries.try_next().await?.context("the broker ended the consumer")?;
            take(&delivery.data)?;
            if count % ack_every == 0 || count == messages {
                delivery.ack(BasicAckOptions { multiple: true }).await?;
            }
        }
        self.close().await
    }

    /// Returns how many messages it held.
    pub async fn delete(self) -> Result<u32> {
        let held = self.channel.queue_delete(self.name.clone(), Default::default()).await?;
        self.close().await?;
        Ok(held)
    }

    async fn close(self) -> Result<()> {
        // The channel first: its answer comes after the last ack has been taken.
        self.channel.close(200, "done".into()).await?;
        Ok(self.connection.close(200, "done".into()).await?)
    }
}
