//! The engine on SQLite, with a clock that the tests move.

mod acks;
mod alerts;
mod broadcasts;
mod clock;
mod commits;
mod delay_and_ttl;
mod dispatch;
mod erasure;
mod fixture;
mod inbox;
mod inbox_against_model;
mod inbox_model;
mod invariants;
mod jobs;
mod lanes;
mod leases;
mod probe;
mod reorder_window;
mod retention;
mod retries;
mod round_trips;
mod runs;
mod sources;
mod streams;
mod templates;
