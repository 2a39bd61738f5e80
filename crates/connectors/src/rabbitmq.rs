//! RabbitMQ, over AMQP 0-9-1. Each destination and each source has a connection of its own, since
//! an alarm blocks every connection that publishes.

mod batcher;
mod broker;
mod confirms;
mod consumer;
mod publisher;
mod topology;

pub use consumer::{Consumer, ConsumerSettings};
pub use publisher::{Publisher, PublisherSettings};
