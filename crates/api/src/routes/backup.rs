use std::io;

use axum::Extension;
use axum::body::Body;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::IntoResponse;
use futures_util::stream;
use utoipa_axum::routes;

use super::Routes;
use crate::App;
use crate::auth::Caller;
use crate::extract::NoQuery;
use crate::problem::Result;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(backup))
}

/// Copy the whole store
///
/// The file that `tidings restore` takes, with all that was answered before this call. One runs at
/// a time. If it fails on the way, the body breaks off.
#[utoipa::path(get, path = "/v1/backup", tag = "Operating",
    responses((status = 200, content_type = "application/octet-stream", body = String)))]
async fn backup(
    app: App,
    Extension(caller): Extension<Caller>,
    _: NoQuery,
) -> Result<impl IntoResponse> {
    let start = (app.engine.backup()?, Box::pin(caller.revoked(app.engine.clone())));
    let chunks = stream::try_unfold(start, |(mut chunks, mut revoked)| async move {
        let chunk = tokio::select! {
            biased;
            () = &mut revoked => return Err(io::Error::other("the key was revoked")),
            chunk = chunks.recv() => chunk.transpose()?,
        };
        Ok(chunk.map(|chunk| (chunk, (chunks, revoked))))
    });
    let headers = [(CONTENT_TYPE, "application/octet-stream"), (CACHE_CONTROL, "no-store")];
    Ok((headers, Body::from_stream(chunks)))
}
