//! What is stuck and why, on one screen.

use std::collections::BTreeMap;

use askama::Template;
use axum::Extension;
use axum::response::Response;
use serde::Deserialize;
use tidings_core::alert::Alert;
use tidings_core::delivery::Status;
use tidings_core::key::Scope;
use tidings_core::log::LogQuery;
use tidings_core::time::Span;
use tidings_engine::{Engine, Vitals};
use tidings_wire::{Destination, Health};

use super::HOME;
use super::alerts::remedy;
use super::chart::{Chart, charts};
use super::form::Form;
use super::operator::{Me, Operator};
use super::respond::{go_to, page};
use super::show::{ShowNumber, ShowSpan, ShowTime, ShowWord};
use crate::App;
use crate::extract::Query;
use crate::problem::Result;

const PERIODS_IN_MINUTES: [i64; 3] = [1, 5, 30];
/// Bounds the reads of one refresh.
const DESTINATIONS_ASKED_WHY: usize = 10;

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview {
    me: Operator,
    alerts: Vec<Alert>,
    destinations: Vec<Destination>,
    /// A recent error of each destination whose deliveries wait for a retry.
    errors: BTreeMap<String, String>,
    minutes: i64,
    charts: Vec<Chart>,
    vitals: Vitals,
}

#[derive(Deserialize)]
pub struct Period {
    minutes: Option<i64>,
}

impl Overview {
    fn paused(&self) -> usize {
        self.destinations.iter().filter(|one| one.paused).count()
    }

    fn is_unused(&self) -> bool {
        self.destinations.iter().all(|one| one.pending + one.delivered + one.dead == 0)
    }

    fn is_retrying(&self, destination: &Destination) -> bool {
        !destination.paused && self.errors.contains_key(&destination.name)
    }

    fn alert_at(&self, destination: &Destination) -> Option<&Alert> {
        self.alerts.iter().find(|alert| alert.destination.as_deref() == Some(&destination.name))
    }

    /// For one that nothing holds up, and that is not well all the same.
    fn ailment(&self, destination: &Destination) -> Option<&'static str> {
        let retrying = self.errors.get(&destination.name).map(|_| "retrying");
        let ailment = retrying.or(self.alert_at(destination).map(|_| "alert"));
        ailment.filter(|_| destination.health == Health::Ok)
    }

    fn reason<'a>(&'a self, destination: &'a Destination) -> &'a str {
        match (&destination.error, destination.health) {
            (Some(error), _) => error,
            (None, Health::Paused) => "its deliveries wait, and spend no attempts",
            (None, Health::Blocked) => "a dead delivery holds up its lane; replay or cancel it",
            (None, _) => {
                let alert = self.alert_at(destination).map(|alert| &alert.detail);
                self.errors.get(&destination.name).or(alert).map_or("", String::as_str)
            }
        }
    }
}

pub async fn show(app: App, Extension(me): Me, Query(period): Query<Period>) -> Result<Response> {
    if let Some(first) = me.tabs().next().filter(|first| first.path != HOME) {
        return go_to(first.path, &[]);
    }
    me.caller.need(Scope::Read, "the overview")?;
    let samples = app.engine.samples();
    // A server that has just started would fill only a sliver of a longer period.
    let is_young = samples.first().is_none_or(|first| me.now - first.at < Span::seconds(90));
    let chosen = period.minutes.filter(|minutes| PERIODS_IN_MINUTES.contains(minutes));
    let minutes = chosen.unwrap_or(if is_young { 1 } else { 5 });
    let mut all = destinations(&app.engine).await?;
    let mut overview = Overview {
        alerts: app.engine.alerts().await?,
        destinations: Vec::new(),
        errors: recent_errors(&app.engine, &all).await?,
        minutes,
        charts: charts(&samples, Span::minutes(minutes), me.now),
        vitals: app.engine.vitals(),
        me,
    };
    // A passing error moves no row, so that buttons stay where they are.
    all.sort_by_key(|one| {
        (one.health == Health::Ok && overview.alert_at(one).is_none(), one.dead == 0)
    });
    overview.destinations = all;
    page(&overview)
}

pub async fn destinations(engine: &Engine) -> Result<Vec<Destination>> {
    let all = engine.destinations().await?.into_iter().map(|one| {
        Destination::new(&one.name, &one.tally, one.is_paused, one.outage, one.oldest_age)
    });
    Ok(all.collect())
}

async fn recent_errors(engine: &Engine, all: &[Destination]) -> Result<BTreeMap<String, String>> {
    let mut waiting: Vec<_> = all.iter().filter(|one| one.pending > one.in_flight).collect();
    waiting.sort_by_key(|one| std::cmp::Reverse(one.oldest_age_ms));
    let mut errors = BTreeMap::new();
    for Destination { name, .. } in waiting.into_iter().take(DESTINATIONS_ASKED_WHY) {
        let (status, destination) = (Some(Status::Pending), Some(name.clone()));
        let newest =
            engine.deliveries(LogQuery { status, destination, ..LogQuery::default() }).await?;
        let mut tried =
            newest.entries.iter().map(|entry| &entry.delivery).filter(|one| one.attempts > 0);
        errors.extend(tried.find_map(|one| Some((name.clone(), one.last_error()?.to_owned()))));
    }
    Ok(errors)
}

pub async fn set_paused(app: App, Extension(form): Extension<Form>) -> Result<Response> {
    #[derive(Deserialize)]
    struct Order {
        destination: String,
        paused: bool,
    }

    let Order { destination, paused } = form.parse()?;
    app.engine.set_paused(&destination, paused).await?;
    go_to(HOME, &[])
}

pub async fn resume_all(app: App) -> Result<Response> {
    app.engine.resume_all().await?;
    go_to(HOME, &[])
}
