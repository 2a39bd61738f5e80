//! What is stuck and why, on one screen.

use askama::Template;
use axum::Extension;
use axum::response::Response;
use serde::Deserialize;
use tidings_core::alert::Alert;
use tidings_core::key::Scope;
use tidings_core::time::Span;
use tidings_engine::Vitals;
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

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview {
    me: Operator,
    alerts: Vec<Alert>,
    destinations: Vec<Destination>,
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

    fn alert_at(&self, destination: &Destination) -> Option<&Alert> {
        self.alerts.iter().find(|alert| alert.destination.as_deref() == Some(&destination.name))
    }

    /// Nothing holds it up, and yet an alert is about it.
    fn is_ailing(&self, destination: &Destination) -> bool {
        destination.health == Health::Ok && self.alert_at(destination).is_some()
    }

    fn reason<'a>(&'a self, destination: &'a Destination) -> &'a str {
        match (&destination.error, destination.health) {
            (Some(error), _) => error,
            (None, Health::Paused) => "its deliveries wait, and spend no attempts",
            (None, Health::Blocked) => "a dead delivery holds up its lane; replay or cancel it",
            (None, _) => self.alert_at(destination).map_or("", |alert| &alert.detail),
        }
    }
}

pub async fn show(app: App, Extension(me): Me, Query(period): Query<Period>) -> Result<Response> {
    if let Some(first) = me.tabs().next().filter(|first| first.path != HOME) {
        return go_to(first.path, &[]);
    }
    me.caller.need(Scope::Read, "the overview")?;
    let minutes = if period.minutes == Some(30) { 30 } else { 5 };
    let mut overview = Overview {
        alerts: app.engine.alerts().await?,
        destinations: Vec::new(),
        minutes,
        charts: charts(&app.engine.samples(), Span::minutes(minutes), me.now),
        vitals: app.engine.vitals(),
        me,
    };
    let all = app.engine.destinations().await?.into_iter().map(|one| {
        Destination::new(&one.name, &one.tally, one.is_paused, one.outage, one.oldest_age)
    });
    let mut all: Vec<_> = all.collect();
    all.sort_by_key(|one| (overview.reason(one).is_empty(), one.dead == 0));
    overview.destinations = all;
    page(&overview)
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
