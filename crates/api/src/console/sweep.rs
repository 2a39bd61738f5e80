//! Replay and cancel: the question with the count, the deed, and the job that does it.

use askama::Template;
use axum::Extension;
use axum::response::Response;
use serde::Deserialize;
use tidings_core::address::Address;
use tidings_core::delivery::Status;
use tidings_core::job::{Action, Job};
use tidings_core::log::Selection;

use super::confirm::Confirm;
use super::form::Form;
use super::operator::{Me, Operator};
use super::respond::{go_to, link, page};
use super::show::{ShowNumber, ShowTime, deliveries};
use super::{HOME, dead, message};
use crate::App;
use crate::extract::Path;
use crate::problem::Result;

#[derive(Template)]
#[template(path = "job.html")]
struct JobPage {
    me: Operator,
    job: Job,
}

/// About one delivery of a message, or about a destination's dead or retries.
#[derive(Deserialize)]
struct Order {
    action: Action,
    id: Option<String>,
    to: Option<Address>,
    recipient: Option<String>,
    destination: Option<String>,
    cause: Option<String>,
}

impl Order {
    fn selection(&self) -> Selection {
        let status = if self.action == Action::Hasten { Status::Pending } else { Status::Dead };
        Selection {
            status: self.id.is_none().then_some(status),
            message_ids: self.id.clone().map(|id| vec![id]),
            to: self.to.clone(),
            recipient: self.recipient.clone(),
            destination: self.destination.clone(),
            cause: self.cause.clone(),
            ..Selection::default()
        }
    }

    /// The page that it came from, and the id that the page needs.
    fn origin(&self) -> (&'static str, (&'static str, &str)) {
        let path = match (&self.id, self.action) {
            (Some(_), _) => message::PATH,
            (None, Action::Hasten) => HOME,
            (None, _) => dead::PATH,
        };
        (path, ("id", self.id.as_deref().unwrap_or_default()))
    }

    fn about(&self) -> Vec<(&'static str, String)> {
        let conditions = [
            ("Message", self.id.as_deref()),
            ("To", self.to.as_ref().map(Address::as_str)),
            ("For", self.recipient.as_deref()),
            (
                if self.action == Action::Hasten { "Waiting at" } else { "Dead at" },
                self.destination.as_deref(),
            ),
            ("Cause", self.cause.as_deref()),
        ];
        conditions.into_iter().filter_map(|(name, value)| Some((name, value?.into()))).collect()
    }
}

pub async fn confirm(
    app: App,
    Extension(me): Me,
    Extension(form): Extension<Form>,
) -> Result<Response> {
    let order: Order = form.parse()?;
    let counting = Selection { dry_run: Some(true), ..order.selection() };
    let Job { count, is_done, .. } = app.engine.sweep(order.action, counting).await?;
    let (path, id) = order.origin();
    if is_done && count == 0 {
        return go_to(path, &[id, ("done", "nothing")]);
    }
    let (verb, consequence) = match order.action {
        Action::Replay => ("Replay", "Each starts afresh, with all its attempts."),
        Action::Hasten => ("Retry", "Each makes its next attempt now."),
        Action::Cancel => ("Cancel", "What is cancelled is never sent, and cannot be replayed."),
    };
    let deed = format!("{verb} {}{}", if is_done { "" } else { "at least " }, deliveries(count));
    page(&Confirm {
        me,
        question: format!("{deed}?"),
        about: order.about(),
        consequence,
        is_final: order.action == Action::Cancel,
        button: deed,
        action: "/console/sweep",
        fields: form.to_repeat(),
        back: link(path, &[id]),
    })
}

pub async fn start(app: App, Extension(form): Extension<Form>) -> Result<Response> {
    let order: Order = form.parse()?;
    let job = app.engine.sweep(order.action, order.selection()).await?;
    if !job.is_done {
        return go_to(&format!("/console/jobs/{}", job.id), &[]);
    }
    let (path, id) = order.origin();
    let done = if order.action == Action::Hasten { "retry" } else { job.task.name() };
    go_to(path, &[id, ("done", done), ("count", &job.count.to_string())])
}

pub async fn show_job(app: App, Extension(me): Me, Path(id): Path<String>) -> Result<Response> {
    page(&JobPage { me, job: app.engine.job(&id, None).await? })
}
