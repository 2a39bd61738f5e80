//! The engine on SQLite, with a clock that the tests move.

mod clock;
mod commits;
mod delay_and_ttl;
mod fixture;
mod inbox;
mod invariants;
mod jobs;
mod lanes;
mod leases;
mod probe;
mod reorder_window;
mod retries;
mod round_trips;
mod runs;
