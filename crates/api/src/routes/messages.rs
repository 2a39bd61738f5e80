use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use prost::Message as _;
use tidings_core::invalid::Invalid;
use tidings_engine::MessageLog;
use tidings_wire::protobuf::{self, v1};
use tidings_wire::{
    Accepted, Batch, BatchResults, Correction, Message, MessageStatus, Scope, Wait,
};
use utoipa_axum::routes;

use super::Routes;
use crate::App;
use crate::auth::Caller;
use crate::extract::{Body, NoQuery, Path, Query};
use crate::problem::Result;
use crate::protobuf::{EitherBody, Protobuf, Wanted};

const IDEMPOTENCY_KEY: &str = "Idempotency-Key";

pub fn routes() -> Routes {
    Routes::new().routes(routes!(send)).routes(routes!(send_batch)).routes(routes!(
        get_message,
        correct,
        recall
    ))
}

/// Send a message
///
/// Answers once it is on disk. The same id with other addresses or content is a 409.
#[utoipa::path(post, path = "/v1/messages", tag = "Messages", request_body = Message,
    params(("Idempotency-Key" = Option<String>, Header, description = "The same as `id`.")),
    responses(
        (status = 201, body = Accepted, description = "Stored."),
        (status = 200, body = Accepted, description = "A duplicate: nothing was added."),
    ))]
async fn send(
    app: App,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
    wanted: Wanted,
    body: EitherBody,
) -> Result<(StatusCode, Response)> {
    let (mut message, _room) =
        body.read(|bytes| protobuf::read_message(bytes, app.engine.routes()))?;
    if let Some(key) = idempotency_key(&headers)? {
        if message.id.as_deref().is_some_and(|id| !id.is_empty() && id != key) {
            return Err(
                Invalid::new(IDEMPOTENCY_KEY, "differs from `id`; give only one of them").into()
            );
        }
        message.id = Some(key.to_owned());
    }
    caller.may_reach(&message.to)?;
    let accepted = app.engine.send(message).await?;
    // A producer of bare messages may know nothing of `tidings.v1`.
    let answer = if wanted.asks_for_protobuf {
        Protobuf(v1::Accepted::from(&accepted).encode_to_vec()).into_response()
    } else {
        Json(&accepted).into_response()
    };
    Ok((status_of(accepted.duplicate), answer))
}

/// Send a batch
///
/// It is stored whole or not at all, and an error names the message's index.
#[utoipa::path(post, path = "/v1/batches", tag = "Messages", request_body = Batch,
    responses(
        (status = 201, body = BatchResults, description = "Stored."),
        (status = 200, body = BatchResults, description = "All are duplicates: nothing was added."),
    ))]
async fn send_batch(
    app: App,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
    wanted: Wanted,
    body: EitherBody,
) -> Result<(StatusCode, Response)> {
    let (Batch { mut messages }, _room) = body.read(|bytes| {
        protobuf::read_batch(bytes, app.engine.routes()).map(|messages| Batch { messages })
    })?;
    // So that a retry of the whole request doubles nothing.
    if let Some(key) = idempotency_key(&headers)? {
        for (index, message) in messages.iter_mut().enumerate() {
            message.id.take_if(|id| id.is_empty());
            message.id.get_or_insert_with(|| format!("{key}:{index}"));
        }
    }
    caller.may_reach(messages.iter().flat_map(|message| &message.to))?;
    let results = app.engine.send_batch(messages).await?;
    let status = status_of(results.iter().all(|accepted| accepted.duplicate));
    if wanted.is_protobuf {
        return Ok((status, Protobuf(protobuf::write_results(&results)).into_response()));
    }
    Ok((status, Json(BatchResults { results }).into_response()))
}

fn status_of(duplicate: bool) -> StatusCode {
    if duplicate { StatusCode::OK } else { StatusCode::CREATED }
}

fn idempotency_key(headers: &HeaderMap) -> Result<Option<&str>> {
    let key = headers.get(IDEMPOTENCY_KEY).filter(|key| !key.is_empty());
    let key = key.map(|key| str::from_utf8(key.as_bytes())).transpose();
    Ok(key.map_err(|_| Invalid::new(IDEMPOTENCY_KEY, "not UTF-8"))?)
}

/// A message, with its deliveries
#[utoipa::path(get, path = "/v1/messages/{id}", tag = "Send log", params(("id" = String, Path), Wait),
    responses((status = 200, body = MessageStatus)))]
async fn get_message(
    app: App,
    Path(id): Path<String>,
    Query(query): Query<Wait>,
) -> Result<Json<MessageStatus>> {
    let log = app.engine.message(&id, query.wait).await?;
    Ok(Json(MessageStatus::new(&log.message, log.deliveries, log.reach)))
}

/// Recall a message
///
/// Cancels its pending and dead deliveries, and takes it back from inboxes. Its id stays taken.
/// The answer has its content only for a key with the scope `read`.
#[utoipa::path(delete, path = "/v1/messages/{id}", tag = "Send log", params(("id" = String, Path)),
    responses((status = 200, body = MessageStatus)))]
async fn recall(
    app: App,
    Extension(caller): Extension<Caller>,
    _: NoQuery,
    Path(id): Path<String>,
) -> Result<Json<MessageStatus>> {
    may_change(&app, &caller, &id).await?;
    Ok(shown_to(&caller, app.engine.recall(&id).await?))
}

/// Correct a message in the inboxes that have it
///
/// Items keep their place and their state, and what is still pending goes out as corrected.
/// The answer has its content only for a key with the scope `read`.
#[utoipa::path(patch, path = "/v1/messages/{id}", tag = "Messages", params(("id" = String, Path)),
    request_body = Correction, responses((status = 200, body = MessageStatus)))]
async fn correct(
    app: App,
    Extension(caller): Extension<Caller>,
    Path(id): Path<String>,
    Body(correction, _room): Body<Correction>,
) -> Result<Json<MessageStatus>> {
    may_change(&app, &caller, &id).await?;
    Ok(shown_to(&caller, app.engine.correct(&id, correction).await?))
}

async fn may_change(app: &App, caller: &Caller, id: &str) -> Result<()> {
    if caller.opens(Scope::Broadcast) {
        return Ok(());
    }
    let log = app.engine.message(id, None).await?;
    caller.may_reach(log.deliveries.iter().map(|delivery| &delivery.to))
}

fn shown_to(caller: &Caller, log: MessageLog) -> Json<MessageStatus> {
    Json(if caller.opens(Scope::Read) {
        MessageStatus::new(&log.message, log.deliveries, log.reach)
    } else {
        MessageStatus::without_content(&log.message, log.deliveries)
    })
}
