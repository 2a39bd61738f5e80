//! The alerts that are firing, what to do about each, and the thresholds.

use askama::Template;
use axum::Extension;
use axum::response::Response;
use tidings_core::alert::{Alert, AlertName, Thresholds};
use tidings_wire::Destination;

use super::operator::{Me, Operator};
use super::overview::destinations;
use super::respond::{link, page};
use super::show::{ShowNumber, ShowTime, compact};
use crate::App;
use crate::problem::Result;

#[derive(Template)]
#[template(path = "alerts.html")]
struct AlertsPage {
    me: Operator,
    alerts: Vec<Alert>,
    destinations: Vec<Destination>,
    rules: [(AlertName, String); 7],
}

pub struct Remedy {
    pub advice: &'static str,
    pub link: Option<(&'static str, String)>,
}

impl AlertsPage {
    fn fires(&self, name: &AlertName) -> bool {
        self.alerts.iter().any(|alert| alert.name == *name)
    }
}

pub async fn show(app: App, Extension(me): Me) -> Result<Response> {
    let rules = rules(app.engine.thresholds());
    let destinations = destinations(&app.engine).await?;
    page(&AlertsPage { me, alerts: app.engine.alerts().await?, destinations, rules })
}

pub fn remedy(alert: &Alert, destinations: &[Destination]) -> Remedy {
    let at = ("destination", alert.destination.as_deref().unwrap_or_default());
    let pending = Some(("See what waits", link("/console/log", &[("status", "pending"), at])));
    let destination = destinations.iter().find(|one| one.name == at.1);
    let (advice, link) = match alert.name {
        AlertName::Down => ("Its deliveries wait, and go out once it is back.", pending),
        AlertName::RetryRate if destination.is_some_and(|one| one.pending == 0) => (
            "Nothing is pending there now. Mend the cause, then replay any that died.",
            Some(("See the dead", link("/console/dead", &[at]))),
        ),
        AlertName::RetryRate if destination.is_some_and(|one| one.paused) => {
            ("It is paused, and spends no attempts. Mend it, then resume it.", pending)
        }
        AlertName::RetryRate => ("Pause it to save their attempts while you mend it.", pending),
        AlertName::Unpulled => ("Start a worker that takes this type.", pending),
        AlertName::Backlog => ("Add workers, or cancel what is no longer wanted.", pending),
        AlertName::DeadPerMinute => {
            ("Mend the cause, then replay them.", Some(("See why", "/console/dead".to_owned())))
        }
        AlertName::Memory => ("Raise the limit, or add a node.", None),
        AlertName::Disk => ("Make room on the disk, or shorten the retention.", None),
    };
    Remedy { advice, link }
}

fn rules(thresholds: &Thresholds) -> [(AlertName, String); 7] {
    let percent = |share: f64| format!("{} %", compact(share * 100.0));
    let [retries, memory, disk] =
        [thresholds.retry_rate, thresholds.memory, thresholds.disk].map(percent);
    let [deaths, backlog] = [thresholds.dead_per_minute, thresholds.backlog].map(|n| n.grouped());
    [
        (AlertName::Down, "A destination or source cannot be reached".to_owned()),
        (
            AlertName::RetryRate,
            format!("More than {retries} of a minute's attempts at a destination must be retried"),
        ),
        (AlertName::DeadPerMinute, format!("More than {deaths} deliveries die in a minute")),
        (AlertName::Backlog, format!("More than {backlog} deliveries are pending")),
        (
            AlertName::Unpulled,
            format!("Nobody pulls a queue's first delivery for {}", thresholds.unpulled),
        ),
        (AlertName::Memory, format!("Memory is above {memory} of its limit")),
        (AlertName::Disk, format!("The disk is more than {disk} full")),
    ]
}
