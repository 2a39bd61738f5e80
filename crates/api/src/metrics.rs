//! What `/metrics` says. All of it is read when asked for, so no call pays for counting.

mod page;

use std::collections::BTreeMap;
use std::time::Duration;

use tidings_core::address::{Address, Route};
use tidings_core::alert::Alert;
use tidings_core::delivery::Status;
use tidings_core::flow::{Flow, Histogram};
use tidings_engine::{Destination, Vitals};

use self::page::Value::{self, Counter, Gauge};
use self::page::{Page, seconds};
use crate::Context;
use crate::problem::{Kind, Refusal, Result};

/// Any sender can make a queue, and each is some 45 series.
const DESTINATIONS_MAX: usize = 1_000;
/// No destination can have this name.
const THE_REST: &str = "(other)";
/// Half of Prometheus's own patience.
const STORE_WAIT: Duration = Duration::from_secs(5);

/// Of one destination, or of all that are past the limit.
#[derive(Default)]
struct Figures {
    flow: Flow,
    pending: u64,
    in_flight: u64,
    dead: u64,
    oldest_ms: i64,
    is_down: bool,
    is_paused: bool,
}

type ByLabel<'a> = BTreeMap<&'a str, Figures>;

pub async fn text(context: &Context) -> Result<String> {
    let Context { engine, seats, settings, .. } = context;
    let stored = async { tokio::try_join!(engine.destinations(), engine.alerts()) };
    // The node's own figures matter most when the store does not answer.
    let stored = tokio::time::timeout(STORE_WAIT, stored).await.ok().and_then(|read| read.ok());
    let mut page = Page::default();
    page.add_one("store_up", "1 if the store answered this scrape.", flag(stored.is_some()));
    if let Some((destinations, alerts)) = &stored {
        let destinations = by_label(destinations);
        add_destinations(&mut page, &destinations);
        add_alerts(&mut page, alerts, &destinations);
    }
    add_vitals(&mut page, &engine.vitals());
    page.add_one("connections", "Open connections.", Gauge(seats.taken() as f64));
    page.add_one(
        "connections_limit",
        "The cap on open connections.",
        Gauge(settings.limits.connections as f64),
    );
    page.text().map_err(|error| Refusal::new(Kind::Fault, error))
}

/// Queues come last, so that they crowd out nothing that is configured.
fn by_label(destinations: &[Destination]) -> ByLabel<'_> {
    let (queues, others): (Vec<_>, Vec<_>) = destinations
        .iter()
        .partition(|one| matches!(Address::from(one.name.as_str()).route(), Route::Queue { .. }));
    let mut all = ByLabel::new();
    for (index, one) in others.into_iter().chain(queues).enumerate() {
        let label = if index < DESTINATIONS_MAX { one.name.as_str() } else { THE_REST };
        let figures = all.entry(label).or_default();
        figures.flow.add(&one.tally.flow);
        figures.pending += one.tally.count(Status::Pending);
        figures.in_flight += one.tally.in_flight();
        figures.dead += one.tally.count(Status::Dead);
        figures.oldest_ms = figures.oldest_ms.max(one.oldest_age.unwrap_or_default().0);
        figures.is_down |= one.outage.is_some();
        figures.is_paused |= one.is_paused;
    }
    all
}

fn add_destinations(page: &mut Page, all: &ByLabel) {
    let mut add = |name, help, value: fn(&Figures) -> Value| {
        page.add(name, help, all.iter().map(|(at, one)| (vec![("destination", *at)], value(one))));
    };
    add("accepted_total", "Deliveries accepted.", |one| Counter(one.flow.accepted as f64));
    add("delivered_total", "Deliveries made.", |one| Counter(one.flow.delivered as f64));
    add("attempts_total", "Attempts that have ended.", |one| Counter(one.flow.attempts() as f64));
    add("retries_total", "Failed attempts that another follows.", |one| {
        Counter(one.flow.retries as f64)
    });
    add("deaths_total", "Deliveries that died.", |one| Counter(one.flow.deaths as f64));
    add("delivery_latency_seconds", "From accepted and due to delivered.", |one| {
        latency(&one.flow.since_accept)
    });
    add("end_to_end_latency_seconds", "From the sender's timestamp to delivered.", |one| {
        latency(&one.flow.since_timestamp)
    });
    add("pending", "Deliveries that have not ended.", |one| Gauge(one.pending as f64));
    add("in_flight", "Deliveries with an attempt under way.", |one| Gauge(one.in_flight as f64));
    add("oldest_pending_seconds", "How long the first pending delivery has been due.", |one| {
        Gauge(seconds(one.oldest_ms))
    });
    add("dead", "Dead deliveries that wait for a replay or a cancel.", |one| {
        Gauge(one.dead as f64)
    });
    add("destination_up", "0 while this node finds it down.", |one| flag(!one.is_down));
    add("destination_paused", "1 while it is paused.", |one| flag(one.is_paused));
}

fn add_alerts(page: &mut Page, alerts: &[Alert], destinations: &ByLabel) {
    let mut firing = BTreeMap::new();
    for Alert { name, destination, .. } in alerts {
        let label = destination
            .as_deref()
            .map(|name| if destinations.contains_key(name) { name } else { THE_REST });
        *firing.entry((name.as_str(), label)).or_insert(0.0) += 1.0;
    }
    let series = firing.into_iter().map(|((name, destination), count)| {
        let mut labels = vec![("name", name)];
        labels.extend(destination.map(|label| ("destination", label)));
        (labels, Gauge(count))
    });
    page.add("alerts_firing", "Built-in alerts that are firing.", series);
}

fn add_vitals(page: &mut Page, vitals: &Vitals) {
    let mut add = |name, help, value| page.add_one(name, help, value);
    let commits = Value::Histogram(&vitals.commit_times, vitals.commit_time.as_secs_f64());
    add("commit_duration_seconds", "How long commits take.", commits);
    add(
        "commit_conflicts_total",
        "Commits that met another node's, and ran again.",
        Counter(vitals.conflicts as f64),
    );
    add("commit_failures_total", "Commits that failed.", Counter(vitals.commit_failures as f64));
    add("streams", "Open inbox streams.", Gauge(vitals.streams as f64));
    add("waiting_pulls", "Pulls that wait for a message.", Gauge(vitals.waiting_pulls as f64));
    if let Some(memory) = vitals.memory {
        add("memory_used_bytes", "Memory in use.", Gauge(memory.used_bytes as f64));
        add(
            "memory_limit_bytes",
            "The control group's limit, or else the machine's memory.",
            Gauge(memory.limit_bytes as f64),
        );
    }
    if let Some(disk) = vitals.disk {
        add("disk_stored_bytes", "What the store takes.", Gauge(disk.stored_bytes as f64));
        add("disk_free_bytes", "What the store can still fill.", Gauge(disk.free_bytes as f64));
        add("disk_size_bytes", "The size of the store's disk.", Gauge(disk.total_bytes as f64));
    }
}

fn latency(histogram: &Histogram) -> Value<'_> {
    Value::Histogram(histogram, seconds(histogram.sum_ms))
}

fn flag(is_set: bool) -> Value<'static> {
    Gauge(is_set.into())
}
