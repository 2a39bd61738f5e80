//! Kafka, through librdkafka: a topic as a destination, and as a source.

mod cluster;
mod consumer;
mod producer;

pub use consumer::Consumer;
pub use producer::Producer;
