//! When an alert starts, when it clears, and what it says.

use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;
use xxhash_rust::xxh3::xxh3_64;

use crate::Name;
use crate::address::Address;
use crate::flow::Flow;
use crate::invalid::Invalid;
use crate::message::{Message, one_or_many};
use crate::room::{Disk, Memory};
use crate::time::{Span, Time};

/// Rates are taken over this long.
pub const WINDOW: Span = Span::minutes(1);
/// Of fewer attempts, a share says nothing.
const ATTEMPTS_MIN: i64 = 20;
/// One that fires clears only below this share of its threshold, so that it does not flap.
const CLEARS_BELOW: f64 = 0.9;
/// A node says this often that it still finds an alert's cause.
const CONFIRM_EVERY: Span = Span::seconds(30);

/// `[alerts]` in the configuration.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Thresholds {
    #[serde(deserialize_with = "one_or_many")]
    pub to: Vec<Address>,
    pub retry_rate: f64,
    pub dead_per_minute: u64,
    pub memory: f64,
    pub disk: f64,
    pub backlog: u64,
    pub unpulled: Span,
}

impl Default for Thresholds {
    fn default() -> Self {
        Self {
            to: Vec::new(),
            retry_rate: 0.1,
            dead_per_minute: 100,
            memory: 0.8,
            disk: 0.9,
            backlog: 1_000_000,
            unpulled: Span::minutes(5),
        }
    }
}

/// Each is called as its setting is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum AlertName {
    RetryRate,
    DeadPerMinute,
    Memory,
    Disk,
    Backlog,
    Unpulled,
    Down,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Alert {
    pub name: AlertName,
    /// Null for one about the whole server.
    #[schema(value_type = Option<String>)]
    pub destination: Option<Name>,
    /// What is wrong, for people.
    pub detail: String,
    pub since: Time,
}

/// An alert as the store keeps it, so that restarts and other nodes do not send it again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Firing {
    pub alert: Alert,
    pub confirmed_by: u16,
    pub confirmed_at: Time,
}

/// What one node sees.
#[derive(Debug, Clone, Default)]
pub struct Readings {
    pub destinations: Vec<DestinationReadings>,
    pub memory: Option<Memory>,
    pub disk: Option<Disk>,
}

#[derive(Debug, Clone, Default)]
pub struct DestinationReadings {
    pub name: Name,
    pub pending: u64,
    /// In the last [`WINDOW`].
    pub lately: Flow,
    pub outage: Option<String>,
    /// The type of what a pull would get first, and how long that delivery has been first.
    pub first_in_line: Option<(Name, Span)>,
}

impl Thresholds {
    pub fn check(&self) -> Result<(), Invalid> {
        for (field, share) in
            [("retry_rate", self.retry_rate), ("memory", self.memory), ("disk", self.disk)]
        {
            if !(0.0..=1.0).contains(&share) {
                return Err(Invalid::new(field, "a share is between 0 and 1; write 80 % as 0.8"));
            }
        }
        Ok(())
    }

    /// The alerts whose cause is there now.
    pub fn judge(&self, readings: &Readings, firing: &[Firing], now: Time) -> Vec<Alert> {
        let is_over = |name, destination: Option<&Name>, value: f64, threshold: f64| {
            let fires = firing
                .iter()
                .any(|one| one.alert.name == name && one.alert.destination.as_ref() == destination);
            value > threshold * if fires { CLEARS_BELOW } else { 1.0 }
        };
        let mut alerts = Vec::new();
        let mut raise = |name, destination: Option<&Name>, detail| {
            alerts.push(Alert { name, destination: destination.cloned(), detail, since: now });
        };
        for DestinationReadings { name, lately, outage, first_in_line, .. } in
            &readings.destinations
        {
            let (retries, attempts) = (lately.retries, lately.attempts());
            let rate = retries as f64 / attempts as f64;
            if attempts >= ATTEMPTS_MIN
                && is_over(AlertName::RetryRate, Some(name), rate, self.retry_rate)
            {
                let detail = format!(
                    "{retries} of the last minute's {attempts} attempts at {name} must be retried"
                );
                raise(AlertName::RetryRate, Some(name), detail);
            }
            if let Some(reason) = outage {
                raise(AlertName::Down, Some(name), format!("{name} is down: {reason}"));
            }
            if let Some((kind, _)) =
                first_in_line.as_ref().filter(|(_, waited)| *waited >= self.unpulled)
            {
                let detail = format!(
                    "nobody has pulled the type {kind:?} from {name} for {}",
                    self.unpulled
                );
                raise(AlertName::Unpulled, Some(name), detail);
            }
        }
        let (deaths, most_at) = readings.sum(|one| one.lately.deaths.max(0) as u64);
        if is_over(AlertName::DeadPerMinute, None, deaths as f64, self.dead_per_minute as f64) {
            let detail =
                format!("{deaths} deliveries died in the last minute, most of them at {most_at}");
            raise(AlertName::DeadPerMinute, None, detail);
        }
        let (pending, most_at) = readings.sum(|one| one.pending);
        if is_over(AlertName::Backlog, None, pending as f64, self.backlog as f64) {
            raise(
                AlertName::Backlog,
                None,
                format!("{pending} deliveries are pending, most of them at {most_at}"),
            );
        }
        if let Some(memory) = readings.memory
            && is_over(AlertName::Memory, None, memory.used_share(), self.memory)
        {
            let (used, limit) = (memory.used_bytes >> 20, memory.limit_bytes >> 20);
            raise(
                AlertName::Memory,
                None,
                format!("Tidings uses {used} MiB of memory, and the limit is {limit} MiB"),
            );
        }
        // Judged by what is free: a tenth less in use would be twice as much room.
        if let Some(disk) = readings.disk
            && (disk.is_full()
                || is_over(AlertName::Disk, None, 1.0 - self.disk, 1.0 - disk.used_share()))
        {
            let (free, total) = (disk.free_bytes >> 20, disk.total_bytes >> 20);
            let refusal = if disk.is_full() { ", so sends are refused" } else { "" };
            raise(
                AlertName::Disk,
                None,
                format!("{free} of the disk's {total} MiB are free{refusal}"),
            );
        }
        alerts
    }
}

impl Readings {
    /// The total over all destinations, and the one with the largest part.
    fn sum(&self, part: impl Fn(&DestinationReadings) -> u64) -> (u64, &str) {
        let largest = self.destinations.iter().max_by_key(|one| part(one));
        (self.destinations.iter().map(&part).sum(), largest.map_or("", |one| &one.name))
    }
}

impl AlertName {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::RetryRate => "retry_rate",
            Self::DeadPerMinute => "dead_per_minute",
            Self::Memory => "memory",
            Self::Disk => "disk",
            Self::Backlog => "backlog",
            Self::Unpulled => "unpulled",
            Self::Down => "down",
        }
    }
}

impl Alert {
    pub fn is_about_the_same(&self, other: &Self) -> bool {
        (self.name, &self.destination) == (other.name, &other.destination)
    }

    /// Each alert has a lane of its own, so that its end never overtakes its start.
    pub fn message(&self, to: &[Address], is_firing: bool) -> Message {
        let Self { name, destination, detail, since } = self;
        let at = destination.as_ref().map(|name| format!(" at {name}")).unwrap_or_default();
        let (state, title, text) = match is_firing {
            true => ("firing", "Alert", format!("Since {since}: {detail}.")),
            false => {
                ("cleared", "Cleared", format!("This is over. It began at {since}: {detail}."))
            }
        };
        let data = json!({"name": name, "destination": destination, "state": state, "detail": detail, "since": since});
        Message {
            to: to.iter().cloned().map(Into::into).collect(),
            required: Some(true),
            kind: Some("alert".into()),
            title: Some(format!("{title}: {}{at}", name.as_str())),
            text: Some(text),
            data: serde_json::value::to_raw_value(&data).ok(),
            order_key: Some(format!("alert-{}-{:x}", name.as_str(), xxh3_64(at.as_bytes()))),
            ..Message::default()
        }
    }
}

impl Firing {
    pub fn needs_confirming(&self, now: Time) -> bool {
        now - self.confirmed_at >= CONFIRM_EVERY
    }

    /// For a node that does not find the cause. Another node may, and one that has just started
    /// has not looked for long enough.
    pub fn may_be_cleared(&self, by: u16, started_at: Time, unpulled: Span, now: Time) -> bool {
        let is_own = self.confirmed_by == by && self.confirmed_at >= started_at;
        let watching = if self.alert.name == AlertName::Unpulled { unpulled } else { Span::ZERO };
        is_own || now - self.confirmed_at.max(started_at + watching) >= WINDOW
    }
}
