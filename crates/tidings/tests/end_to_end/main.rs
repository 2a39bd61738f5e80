//! Each module tells one story about the built binary. They share one program, which links once.

mod calls;
mod database;
mod events;
mod load;
mod server;

mod accept;
mod alerts;
mod backup;
mod bad_input;
mod bench;
mod chat_pipeline;
mod check;
mod cli;
#[cfg(feature = "mongodb")]
mod cluster;
#[cfg(feature = "mongodb")]
mod cluster_faults;
mod connections;
mod console;
mod crash;
mod demo;
mod first_start;
mod flipped_byte;
mod full_disk;
mod grpc;
mod hr_welcome;
mod inbox;
#[cfg(feature = "kafka")]
mod kafka;
mod keys;
mod lists;
mod lists_reading;
mod metrics;
mod mock_outcomes;
mod mock_tls;
mod operating_cli;
#[cfg(any(feature = "mysql", feature = "postgres"))]
mod outbox;
#[cfg(any(feature = "kafka", feature = "mysql", feature = "postgres"))]
mod outbox_and_kafka;
mod people;
mod people_leaving;
mod people_setup;
mod preferences_api;
mod protobuf;
mod queues;
mod rabbitmq_in;
mod rabbitmq_out;
mod rabbitmq_outage;
mod rabbitmq_peer;
mod recipients;
mod retention;
mod ride_hailing;
mod send_log;
mod services;
#[cfg(feature = "mongodb")]
mod shards;
mod smtp;
mod smtp_mailpit;
mod smtp_mock;
mod stream;
mod tokens;
mod transfer;
mod webhook;
mod webhook_mock;
mod worker;
mod worker_command;
mod worker_sender;
