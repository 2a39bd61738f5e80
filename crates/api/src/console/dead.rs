//! Dead deliveries, by destination and cause.

use askama::Template;
use axum::Extension;
use axum::response::Response;
use serde::Deserialize;
use tidings_core::Name;
use tidings_core::delivery::Status;
use tidings_engine::Cause;

use super::operator::{Me, Operator};
use super::respond::page;
use super::show::{ShowNumber, ShowTime};
use crate::App;
use crate::extract::Query;
use crate::problem::Result;

pub const PATH: &str = "/console/dead";
/// For each destination. Errors that all differ would otherwise make a page without end.
const CAUSES_SHOWN: usize = 25;

#[derive(Template)]
#[template(path = "dead.html")]
struct DeadPage {
    me: Operator,
    groups: Vec<Group>,
    is_narrowed: bool,
}

struct Group {
    destination: Name,
    count: u64,
    causes: Vec<Cause>,
    rarer_causes: usize,
}

#[derive(Deserialize)]
pub struct Narrowing {
    destination: Option<Name>,
}

pub async fn show(app: App, Extension(me): Me, Query(only): Query<Narrowing>) -> Result<Response> {
    let mut all_causes = app.engine.causes_of_death().await?;
    let mut groups = Vec::new();
    for one in app.engine.destinations().await? {
        let mut causes: Vec<_> =
            all_causes.extract_if(.., |cause| cause.destination == one.name).collect();
        if !causes.is_empty() && only.destination.as_ref().is_none_or(|name| *name == one.name) {
            let rarer_causes = causes.len().saturating_sub(CAUSES_SHOWN);
            causes.truncate(CAUSES_SHOWN);
            let count = one.tally.count(Status::Dead);
            groups.push(Group { destination: one.name, count, causes, rarer_causes });
        }
    }
    groups.sort_by_key(|group| std::cmp::Reverse(group.count));
    page(&DeadPage { me, groups, is_narrowed: only.destination.is_some() })
}
