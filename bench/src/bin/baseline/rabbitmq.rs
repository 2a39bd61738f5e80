//! A publisher and a consumer of a classic queue. Each call returns how many messages it moved.

use anyhow::Result;
use peers::amqp::{Kind, Queue};

use crate::Run;

pub async fn publish(url: &str, queue: &str, body: &str, run: &Run) -> Result<u32> {
    let bodies = std::iter::repeat_n(body, run.messages as usize);
    Queue::open(url, queue, Kind::Classic).await?.publish(bodies, run.in_flight.into()).await?;
    Ok(run.messages)
}

pub async fn consume(url: &str, queue: &str, run: &Run) -> Result<u32> {
    let queue = Queue::open(url, queue, Kind::Classic).await?;
    queue.consume(run.messages as usize, run.in_flight, |_| Ok(())).await?;
    Ok(run.messages)
}

pub async fn discard(url: &str, queue: &str) -> Result<u32> {
    Queue::open(url, queue, Kind::Classic).await?.delete().await
}
