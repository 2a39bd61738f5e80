//! Keeps slow and idle clients from using the server up.

mod activity;
mod seats;

use std::time::Duration;

use axum::http::Extensions;

pub use self::activity::{Activity, Verdict};
pub use self::seats::{Seat, Seats};

/// Room for all the streams and waiting pulls that the engine takes, and for other calls.
const CONNECTIONS_MAX: u64 = 150_000;

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub connections: usize,
    /// How long a new connection has for the headers of its first request.
    pub first_request_wait: Duration,
    /// How long it then has for those of each next one.
    pub idle_wait: Duration,
    /// How long a client may take nothing of an answer.
    pub write_wait: Duration,
}

/// As many connections as the process's limit on open files allows now.
impl Default for Limits {
    fn default() -> Self {
        let files = open_files_max().unwrap_or(u64::MAX);
        let for_store_and_destinations = (files / 4).clamp(64, 4_096);
        let connections =
            files.saturating_sub(for_store_and_destinations).clamp(8, CONNECTIONS_MAX);
        Self {
            connections: connections as usize,
            first_request_wait: Duration::from_secs(10),
            idle_wait: Duration::from_secs(75),
            write_wait: Duration::from_secs(30),
        }
    }
}

#[cfg(unix)]
fn open_files_max() -> Option<u64> {
    rustix::process::getrlimit(rustix::process::Resource::Nofile).current
}

#[cfg(not(unix))]
fn open_files_max() -> Option<u64> {
    None
}

/// Notes that the request with these extensions came from a known caller. From now on its
/// connection does not have to make way for a new one.
pub fn vouch_for(request: &Extensions) {
    if let Some(activity) = request.get::<Activity>() {
        activity.vouch();
    }
}
