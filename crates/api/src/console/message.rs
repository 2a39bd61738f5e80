//! One message: its content, and what became of each delivery.

use askama::Template;
use axum::Extension;
use axum::response::Response;
use serde::Deserialize;
use tidings_core::delivery::{Attempt, Delivery, Hold, Outcome, State, Status};
use tidings_core::feed::Reach;
use tidings_core::job::Action;
use tidings_core::time::{Span, Time};
use tidings_wire::Received;

use super::confirm::Confirm;
use super::content::{Content, Form};
use super::form;
use super::operator::{Me, Operator};
use super::respond::{go_to, link, page};
use super::show::{ShowTime, ShowWord};
use crate::App;
use crate::extract::Query;
use crate::problem::Result;

pub const PATH: &str = "/console/message";

#[derive(Template)]
#[template(path = "message.html")]
struct MessagePage {
    me: Operator,
    id: String,
    /// `None` if it is damaged.
    content: Option<Content>,
    deliveries: Vec<Delivery>,
    reach: Option<Reach>,
    is_pending: bool,
    may_recall: bool,
}

#[derive(Deserialize)]
pub struct Named {
    id: String,
}

impl MessagePage {
    fn standing(&self, delivery: &Delivery) -> String {
        let now = self.me.now;
        let when = |time: Time| match time < now + Span::seconds(1) {
            true => "now".to_owned(),
            false => time.relative_to(now),
        };
        let ended = delivery.updated_at.relative_to(now);
        match delivery.state {
            State::Scheduled => format!("It is due {}.", when(delivery.due_at)),
            State::Waiting { hold: Some(Hold::Retry(at)), .. } => {
                format!("The next attempt is due {}.", when(at))
            }
            State::Waiting { hold: Some(Hold::ReorderWindow(_)), .. } => {
                "It waits for earlier messages that may still arrive.".into()
            }
            State::Waiting { is_head: false, .. } if delivery.is_in_digest() => {
                "It goes out with the rest of its digest.".into()
            }
            State::Waiting { is_head: false, .. } => format!(
                "It waits behind an earlier delivery in the lane {}.",
                delivery.lane.as_deref().unwrap_or_default()
            ),
            State::Waiting { .. } => "It is ready, and waits for its destination.".into(),
            State::Leased(lease) => {
                format!("An attempt is under way. Its lease ends {}.", when(lease.until))
            }
            State::Delivered | State::Placed(_) => format!("It was delivered {ended}."),
            State::Recalled(_) => format!("It was delivered, and recalled {ended}."),
            State::Erased(_) => "Its recipient was erased.".into(),
            State::Dead { blocks_lane: true } => {
                format!("It died {ended}, and holds up its lane until it is replayed or cancelled.")
            }
            State::Dead { .. } => format!("It died {ended}, and waits for a replay or a cancel."),
            State::Expired => format!("Its time to live ran out {ended}."),
            State::Skipped => format!("It was skipped {ended}."),
            State::Cancelled => format!("It was cancelled {ended}."),
        }
    }
}

fn waits_for_retry(delivery: &Delivery) -> bool {
    Action::Hasten.would_change(delivery)
}

fn heading(attempt: &Attempt) -> String {
    match attempt.outcome {
        Outcome::Skipped => "Skipped".into(),
        Outcome::Held => "Held".into(),
        outcome => format!("Attempt {}: {}", attempt.attempt, outcome.in_words()),
    }
}

pub async fn show(
    app: App,
    Extension(me): Me,
    Query(Named { id }): Query<Named>,
) -> Result<Response> {
    let log = app.engine.message(&id, None).await?;
    let can_be_recalled = |one: &Delivery| {
        matches!(one.state, State::Placed(_))
            || matches!(one.status(), Status::Pending | Status::Dead)
    };
    page(&MessagePage {
        id,
        content: Received::try_from(&log.message).ok().map(|message| Content::of(&message)),
        is_pending: !log.has_ended(),
        may_recall: me.may_send() && log.deliveries.iter().any(can_be_recalled),
        deliveries: log.deliveries,
        reach: log.reach,
        me,
    })
}

pub async fn recall(
    app: App,
    Extension(me): Me,
    Extension(form): Extension<form::Form>,
) -> Result<Response> {
    let Named { id } = form.parse()?;
    let log = app.engine.message(&id, None).await?;
    me.caller.may_reach(log.deliveries.iter().map(|delivery| &delivery.to))?;
    if form.is_confirmed() {
        app.engine.recall(&id).await?;
        return go_to(PATH, &[("id", &id), ("done", "recall")]);
    }
    page(&Confirm {
        me,
        question: "Recall this message?".into(),
        consequence: "Its pending and dead deliveries are cancelled, and it leaves every inbox. What has gone elsewhere stays there.",
        is_final: true,
        button: "Recall".into(),
        action: "/console/recall",
        fields: form.to_repeat(),
        back: link(PATH, &[("id", &id)]),
        about: vec![("Message", id)],
    })
}
