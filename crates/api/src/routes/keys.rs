use axum::Json;
use axum::http::StatusCode;
use axum::http::header::CACHE_CONTROL;
use axum::response::IntoResponse;
use tidings_wire::{KeyInfo, KeyRequest, List, NewKey};
use utoipa_axum::routes;

use super::Routes;
use crate::extract::{Body, NoQuery, Path};
use crate::problem::Result;
use crate::{App, auth};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_keys, add_key)).routes(routes!(revoke_key))
}

/// List the scoped keys, by name
#[utoipa::path(get, path = "/v1/keys", tag = "Keys", responses((status = 200, body = List<KeyInfo>)))]
async fn list_keys(app: App, _: NoQuery) -> Result<Json<List<KeyInfo>>> {
    Ok(Json(List { items: app.engine.keys().await?.into_iter().map(KeyInfo::from).collect() }))
}

/// Make a key
///
/// Only this answer shows it. A name that is taken is a 409.
#[utoipa::path(post, path = "/v1/keys", tag = "Keys", request_body = KeyRequest,
    responses((status = 201, body = NewKey)))]
async fn add_key(app: App, Body(request, _room): Body<KeyRequest>) -> Result<impl IntoResponse> {
    let (key, stored) = auth::make_key(&app, &request.name, request.scopes).await?;
    Ok((StatusCode::CREATED, [(CACHE_CONTROL, "no-store")], Json(NewKey::new(key, stored))))
}

/// Revoke a key
///
/// From this answer on, no node takes it. Its streams and long polls end within about a second.
#[utoipa::path(delete, path = "/v1/keys/{name}", tag = "Keys", params(("name" = String, Path)),
    responses((status = 200, body = KeyInfo)))]
async fn revoke_key(app: App, _: NoQuery, Path(name): Path<String>) -> Result<Json<KeyInfo>> {
    let revoked = app.engine.revoke_key(&name).await?;
    tracing::info!(name, "revoked a key");
    Ok(Json(revoked.into()))
}
