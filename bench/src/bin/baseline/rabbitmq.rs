//! A publisher and a consumer on one channel each. Each call returns how many messages it moved.

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use lapin::options::{BasicAckOptions, BasicPublishOptions, QueueDeclareOptions};
use lapin::types::{FieldTable, ShortString};
use lapin::{BasicProperties, Channel, Confirmation, Connection, ConnectionProperties};
use uuid::Uuid;

use crate::Run;

const PERSISTENT: u8 = 2;

struct Queue {
    connection: Connection,
    channel: Channel,
    name: ShortString,
}

impl Queue {
    async fn open(url: &str, name: &str) -> Result<Self> {
        let name = ShortString::try_new(name).ok().context("not a queue's name")?;
        let connection = Connection::connect(url, ConnectionProperties::default()).await?;
        let channel = connection.create_channel().await?;
        let durable = QueueDeclareOptions::durable();
        channel.queue_declare(name.clone(), durable, FieldTable::default()).await?;
        Ok(Self { connection, channel, name })
    }

    async fn close(self) -> Result<()> {
        // The channel first: its answer comes after the last ack has been taken.
        self.channel.close(200, "done".into()).await?;
        Ok(self.connection.close(200, "done".into()).await?)
    }
}

pub async fn publish(url: &str, queue: &str, body: &str, run: &Run) -> Result<u32> {
    let queue = Queue::open(url, queue).await?;
    queue.channel.confirm_select(Default::default()).await?;
    let options = BasicPublishOptions { mandatory: true, ..Default::default() };
    let publish = async |_| {
        let properties = BasicProperties::default()
            .with_delivery_mode(PERSISTENT)
            .with_message_id(Uuid::new_v4().to_string().into());
        let key = queue.name.clone();
        let sent =
            queue.channel.basic_publish("".into(), key, options, body.as_bytes(), properties);
        let answer = sent.await?.await?;
        ensure!(matches!(answer, Confirmation::Ack(None)), "the broker did not take a message");
        Ok(())
    };
    let publishes = stream::iter(0..run.messages).map(Ok);
    publishes.try_for_each_concurrent(usize::from(run.in_flight), publish).await?;
    queue.close().await?;
    Ok(run.messages)
}

pub async fn consume(url: &str, queue: &str, run: &Run) -> Result<u32> {
    let queue = Queue::open(url, queue).await?;
    queue.channel.basic_qos(run.in_flight, Default::default()).await?;
    let mut deliveries = queue
        .channel
        .basic_consume(queue.name.clone(), "".into(), Default::default(), FieldTable::default())
        .await?;
    // Acking many at once is the fastest way, so long as the window never runs dry.
    let ack_every = u32::from(run.in_flight).div_ceil(4);
    for count in 1..=run.messages {
        let delivery = deliveries.try_next().await?.context("the broker ended the consumer")?;
        if count % ack_every == 0 || count == run.messages {
            delivery.ack(BasicAckOptions { multiple: true }).await?;
        }
    }
    queue.close().await?;
    Ok(run.messages)
}

pub async fn discard(url: &str, queue: &str) -> Result<u32> {
    let queue = Queue::open(url, queue).await?;
    let held = queue.channel.queue_delete(queue.name.clone(), Default::default()).await?;
    queue.close().await?;
    Ok(held)
}
