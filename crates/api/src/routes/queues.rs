use axum::Json;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use tidings_wire::{Pull, Pulled, PulledJson, Settle, Settled, protobuf};
use utoipa_axum::routes;

use super::Routes;
use crate::App;
use crate::extract::Path;
use crate::problem::{Kind, Refusal, Result};
use crate::protobuf::{EitherBody, Protobuf, Wanted, for_queue, write_pulled};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(pull)).routes(routes!(settle))
}

/// Take deliveries from a queue
///
/// Each is leased: settle it before the lease runs out, or it is tried again.
#[utoipa::path(post, path = "/v1/queues/{name}/pull", tag = "Workers", params(("name" = String, Path)),
    request_body = Pull, responses((status = 200, body = Pulled)))]
async fn pull(
    app: App,
    Path(name): Path<String>,
    wanted: Wanted,
    body: EitherBody,
) -> Result<Response> {
    let (pull, _room) = body.read(|bytes| for_queue(&name, protobuf::read_pull(bytes)?))?;
    let leased = app.engine.pull(&name, pull).await?;
    if wanted.is_protobuf {
        return Ok(Protobuf(write_pulled(&leased)?).into_response());
    }
    let mut json =
        PulledJson::with_capacity(leased.iter().map(|one| one.message.size_bytes() + 128).sum());
    for one in &leased {
        json.push(one.token, one.attempt, one.late, one.lane.as_deref(), &one.message)
            .map_err(|damaged| Refusal::new(Kind::Fault, damaged))?;
    }
    Ok(([(CONTENT_TYPE, "application/json")], json.finish()).into_response())
}

/// Answer for pulled deliveries
#[utoipa::path(post, path = "/v1/queues/{name}/settle", tag = "Workers", params(("name" = String, Path)),
    request_body = Settle, responses((status = 200, body = Settled)))]
async fn settle(
    app: App,
    Path(name): Path<String>,
    wanted: Wanted,
    body: EitherBody,
) -> Result<Response> {
    let (settle, _room) = body.read(|bytes| for_queue(&name, protobuf::read_settle(bytes)?))?;
    let stale = app.engine.settle(&name, settle).await?;
    if wanted.is_protobuf {
        return Ok(Protobuf(protobuf::write_settled(&stale)).into_response());
    }
    Ok(Json(Settled { stale }).into_response())
}
