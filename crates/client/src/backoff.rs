//! The waits between tries of a call that failed.

use std::time::Duration;

use crate::Error;

const FIRST: Duration = Duration::from_millis(50);
const LONGEST: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Backoff {
    last: Option<Duration>,
}

impl Backoff {
    /// Logs an outage once, at its start.
    pub async fn wait_after(&mut self, error: &Error) {
        if self.last.is_none() {
            tracing::warn!("{error}; trying again");
        }
        let wait = self.last.map_or(FIRST, |last| LONGEST.min(last * 2));
        self.last = Some(wait);
        // So that clients which lost a server together come back apart.
        tokio::time::sleep(wait.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
    }
}
