//! Takes readings every few seconds, for the alerts and the console's charts.

use std::collections::VecDeque;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tidings_core::Name;
use tidings_core::address::{Address, Route};
use tidings_core::alert::{DestinationReadings, Readings, WINDOW};
use tidings_core::delivery::{Delivery, Status};
use tidings_core::flow::{Flow, Histogram};
use tidings_core::index::{List, Scan};
use tidings_core::room::{Disk, Memory};
use tidings_core::time::{Span, Time};
use tidings_store::Snapshot;

use crate::reading::{all_referred, numbers};
use crate::{Destination, Engine, Error, Result};

const READ_EVERY: Duration = Duration::from_secs(2);
/// Half an hour.
const SAMPLES_MAX: usize = 900;

/// All destinations together, at one moment.
#[derive(Debug, Clone, Default)]
pub struct Sample {
    pub at: Time,
    pub flow: Flow,
    pub pending: u64,
    pub dead: u64,
}

/// How this node is doing.
#[derive(Debug, Clone, Default)]
pub struct Vitals {
    pub commit_times: Histogram,
    /// Exact, where the histogram counts whole milliseconds.
    pub commit_time: Duration,
    pub commit_failures: u64,
    pub conflicts: u64,
    pub streams: usize,
    pub waiting_pulls: usize,
    pub memory: Option<Memory>,
    /// As of the last reading.
    pub disk: Option<Disk>,
}

impl Vitals {
    pub(crate) fn note_commit(&mut self, took: Duration) {
        self.commit_times.observe(Span(took.as_micros().div_ceil(1_000) as i64));
        self.commit_time += took;
    }
}

#[derive(Default)]
pub struct Monitor {
    pub vitals: Mutex<Vitals>,
    samples: Mutex<VecDeque<Sample>>,
    /// `None` before the first reading. Also keeps two from being taken at once.
    traces: tokio::sync::Mutex<Option<HashMap<Name, Trace>>>,
}

/// What is remembered of one destination.
#[derive(Default)]
struct Trace {
    /// Its flow at the start of the window, then after each change.
    flows: VecDeque<(Time, Flow)>,
    /// The delivery that a pull would get first, and since when it is that one.
    first_in_line: Option<(Delivery, Time)>,
}

impl Engine {
    pub(crate) fn start_monitor(&self) {
        let engine = self.clone();
        self.shared.tasks.spawn(self.shared.draining.clone().run_until_cancelled_owned(
            async move {
                loop {
                    if let Err(error) = engine.take_readings().await {
                        tracing::warn!(%error, "cannot take the readings for alerts");
                    }
                    tokio::time::sleep(READ_EVERY).await;
                }
            },
        ));
    }

    /// Oldest first.
    pub fn samples(&self) -> Vec<Sample> {
        self.shared.monitor.samples.lock().iter().cloned().collect()
    }

    pub fn vitals(&self) -> Vitals {
        let memory = (self.shared.options.memory)();
        Vitals {
            streams: crate::stream::STREAMS_MAX - self.shared.stream_seats.available_permits(),
            waiting_pulls: crate::waiting_room::SEATS - self.shared.seats.available_permits(),
            memory,
            ..self.shared.monitor.vitals.lock().clone()
        }
    }

    /// Starts and clears alerts. The engine does this by itself every two seconds.
    pub async fn take_readings(&self) -> Result<()> {
        let mut traces = self.shared.monitor.traces.lock().await;
        let (all, now) = (self.destinations().await?, self.now());
        self.keep_sample(&all, now);
        let pulled =
            all.iter().filter(|one| waits_for_workers(one)).map(|one| one.name.clone()).collect();
        // One reading that fails must not silence the alerts that rest on the others.
        let complain = |error: &Error| tracing::warn!(%error, "a reading for the alerts failed");
        let firsts = self.read(move |snapshot| first_in_line(snapshot, pulled)).await;
        let firsts = firsts.inspect_err(complain).unwrap_or_default();
        let store = self.shared.store.clone();
        let disk = self
            .shared
            .tasks
            .spawn_blocking(move || store.disk())
            .await
            .map_err(|_| Error::Fault)?;
        let last_disk = self.shared.monitor.vitals.lock().disk;
        let disk = disk.map_err(Error::from).inspect_err(complain).unwrap_or(last_disk);
        self.shared.monitor.vitals.lock().disk = disk;

        let is_first_reading = traces.is_none();
        let traces = traces.get_or_insert_default();
        let destinations = all.into_iter().map(|Destination { name, tally, outage, .. }| {
            let trace = traces.entry(name.clone()).or_default();
            // All that a destination which has just appeared has done, it has done lately.
            if trace.flows.is_empty() && !is_first_reading {
                trace.flows.push_back((now, Flow::default()));
            }
            let first = firsts.get(&name);
            let since = trace.first_since(first, now);
            DestinationReadings {
                pending: tally.count(Status::Pending),
                lately: trace.lately(*tally.flow, now),
                first_in_line: first
                    .zip(since)
                    .map(|(first, since)| (first.kind.clone(), now - since)),
                outage,
                name,
            }
        });
        let readings = Readings {
            destinations: destinations.collect(),
            memory: (self.shared.options.memory)(),
            disk,
        };
        self.raise_and_clear(&readings, now).await
    }

    fn keep_sample(&self, all: &[Destination], at: Time) {
        let mut sample = Sample { at, ..Sample::default() };
        for Destination { tally, .. } in all {
            sample.flow.add(&tally.flow);
            sample.pending += tally.count(Status::Pending);
            sample.dead += tally.count(Status::Dead);
        }
        let mut samples = self.shared.monitor.samples.lock();
        if samples.len() == SAMPLES_MAX {
            samples.pop_front();
        }
        samples.push_back(sample);
    }
}

impl Trace {
    fn lately(&mut self, flow: Flow, now: Time) -> Flow {
        if self.flows.back().is_none_or(|(_, last)| *last != flow) {
            self.flows.push_back((now, flow.clone()));
        }
        // What lies ahead was read before the clock stepped back.
        while self.flows.get(1).is_some_and(|&(at, _)| now - at >= WINDOW || at > now) {
            self.flows.pop_front();
        }
        self.flows.front().map(|(_, earlier)| flow.since(earlier)).unwrap_or_default()
    }

    fn first_since(&mut self, first: Option<&Delivery>, now: Time) -> Option<Time> {
        // One that expires makes way for the next of its type with no help from a worker.
        let goes_on = |(before, _): &(Delivery, Time)| {
            first.is_some_and(|first| {
                first.number == before.number
                    || (first.kind == before.kind && before.is_past_ttl(now))
            })
        };
        let since = self.first_in_line.take().filter(goes_on).map_or(now, |(_, since)| since);
        self.first_in_line = first.map(|first| (first.clone(), since));
        first.map(|_| since)
    }
}

fn waits_for_workers(destination: &Destination) -> bool {
    matches!(Address::from(destination.name.as_str()).route(), Route::Queue { .. })
        && !destination.is_paused
        && destination.tally.count(Status::Pending) > 0
}

fn first_in_line(
    snapshot: &mut dyn Snapshot,
    queues: Vec<Name>,
) -> Result<HashMap<Name, Delivery>> {
    let scans: Vec<_> =
        queues.iter().map(|destination| Scan::first(List::Ready { destination }, 1)).collect();
    let firsts = numbers(&snapshot.scan(&scans)?.concat());
    let firsts = all_referred(snapshot.deliveries(&firsts)?)?.into_iter();
    Ok(firsts.map(|first| (first.to.destination().into(), first)).collect())
}
