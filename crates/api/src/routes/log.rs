use axum::Json;
use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use tidings_core::job::{self, Action};
use tidings_wire::{
    Cancelled, Cause, Delivery, Job, List, LogQuery, Page, Replayed, Selection, Started, Wait,
};
use utoipa_axum::routes;

use super::Routes;
use crate::App;
use crate::extract::{Body, NoQuery, Path, Query};
use crate::problem::Result;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_deliveries))
        .routes(routes!(list_causes))
        .routes(routes!(replay))
        .routes(routes!(cancel))
        .routes(routes!(get_job))
}

/// List deliveries, newest first
#[utoipa::path(get, path = "/v1/deliveries", tag = "Send log", params(LogQuery),
    responses((status = 200, body = Page<Delivery>)))]
async fn list_deliveries(app: App, Query(query): Query<LogQuery>) -> Result<Json<Page<Delivery>>> {
    let page = app.engine.deliveries(query).await?;
    let items =
        page.entries.into_iter().map(|entry| Delivery::new(&entry.message_id, entry.delivery));
    Ok(Json(Page { items: items.collect(), next: page.next.map(|next| next.to_string()) }))
}

/// Group dead deliveries by cause, the most frequent first
///
/// Looks at the newest 10,000 of each destination.
#[utoipa::path(get, path = "/v1/causes", tag = "Send log", responses((status = 200, body = List<Cause>)))]
async fn list_causes(app: App, _: NoQuery) -> Result<Json<List<Cause>>> {
    let causes = app.engine.causes_of_death().await?.into_iter().map(|one| Cause {
        destination: one.destination.into(),
        cause: one.cause,
        count: one.count,
        at_least: one.is_at_least,
        example_id: one.example_id.to_string(),
        example_error: one.example_error,
        last_died_at: one.last_died_at,
    });
    Ok(Json(List { items: causes.collect() }))
}

/// Start dead deliveries afresh, or retry pending ones now
#[utoipa::path(post, path = "/v1/deliveries/replay", tag = "Send log", request_body = Selection,
    responses(
        (status = 200, body = Replayed),
        (status = 202, body = Started, description = "They are many, and a job goes on with them."),
    ))]
async fn replay(app: App, Body(selection, _room): Body<Selection>) -> Result<Response> {
    Ok(count_or_job(app.engine.sweep(Action::Replay, selection).await?, |replayed| Replayed {
        replayed,
    }))
}

/// Cancel pending or dead deliveries
#[utoipa::path(post, path = "/v1/deliveries/cancel", tag = "Send log", request_body = Selection,
    responses(
        (status = 200, body = Cancelled),
        (status = 202, body = Started, description = "They are many, and a job goes on with them."),
    ))]
async fn cancel(app: App, Body(selection, _room): Body<Selection>) -> Result<Response> {
    Ok(count_or_job(app.engine.sweep(Action::Cancel, selection).await?, |cancelled| Cancelled {
        cancelled,
    }))
}

fn count_or_job<T: Serialize>(job: job::Job, count: impl FnOnce(u64) -> T) -> Response {
    if job.is_done {
        return Json(count(job.count)).into_response();
    }
    let location = [(LOCATION, format!("/v1/jobs/{}", job.id))];
    (StatusCode::ACCEPTED, location, Json(Started { job: job.id.to_string() })).into_response()
}

/// Follow a job
///
/// A finished job is kept for a day.
#[utoipa::path(get, path = "/v1/jobs/{id}", tag = "Send log", params(("id" = String, Path), Wait),
    responses((status = 200, body = Job)))]
async fn get_job(app: App, Path(id): Path<String>, Query(query): Query<Wait>) -> Result<Json<Job>> {
    Ok(Json(app.engine.job(&id, query.wait).await?.into()))
}
