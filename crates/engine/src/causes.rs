//! Dead deliveries, grouped by why they died.

use std::collections::BTreeMap;
use std::sync::Arc;

use tidings_core::Name;
use tidings_core::delivery::Status;
use tidings_core::limits::PAGE_MAX;
use tidings_core::log::LogQuery;
use tidings_core::time::Time;

use crate::{Engine, LogEntry, Result};

/// How many pages of the log, from the newest on, are looked at for each destination.
const PAGES_MAX: usize = 10;

#[derive(Debug, Clone)]
pub struct Cause {
    pub destination: Name,
    /// As a replay or a cancel takes it.
    pub cause: String,
    pub count: u64,
    /// The destination has more dead deliveries than were looked at.
    pub is_at_least: bool,
    /// The one that was accepted last.
    pub example_id: Arc<str>,
    pub example_error: String,
    pub last_died_at: Time,
}

impl Engine {
    /// The most frequent first.
    pub async fn causes_of_death(&self) -> Result<Vec<Cause>> {
        let mut causes = Vec::new();
        for destination in self.destinations().await? {
            if destination.tally.count(Status::Dead) > 0 {
                causes.extend(self.causes_at(destination.name).await?);
            }
        }
        causes.sort_by_key(|cause| std::cmp::Reverse(cause.count));
        Ok(causes)
    }

    async fn causes_at(&self, destination: Name) -> Result<impl Iterator<Item = Cause> + use<>> {
        let mut causes = BTreeMap::new();
        let mut query = LogQuery {
            status: Some(Status::Dead),
            destination: Some(destination.to_string()),
            limit: Some(PAGE_MAX),
            ..LogQuery::default()
        };
        for _ in 0..PAGES_MAX {
            let page = self.deliveries(query.clone()).await?;
            for LogEntry { message_id, delivery } in page.entries {
                let cause = causes.entry(delivery.cause()).or_insert_with_key(|cause| Cause {
                    destination: destination.clone(),
                    cause: cause.clone(),
                    count: 0,
                    is_at_least: false,
                    example_id: message_id,
                    example_error: delivery.last_error().unwrap_or_default().to_owned(),
                    last_died_at: delivery.updated_at,
                });
                cause.count += 1;
                cause.last_died_at = cause.last_died_at.max(delivery.updated_at);
            }
            query.cursor = page.next.map(|next| next.to_string());
            if query.cursor.is_none() {
                break;
            }
        }
        let is_at_least = query.cursor.is_some();
        Ok(causes.into_values().map(move |cause| Cause { is_at_least, ..cause }))
    }
}
