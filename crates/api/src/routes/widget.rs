use std::sync::LazyLock;

use axum::http::header::{
    ACCESS_CONTROL_ALLOW_ORIGIN, CACHE_CONTROL, CONTENT_TYPE, ETAG, IF_NONE_MATCH,
};
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use utoipa_axum::routes;

use super::Routes;

/// Built from `widget/` and committed, so that `cargo build` needs no Node.
const SCRIPT: &str = include_str!("../../assets/widget.js");

static TAG: LazyLock<String> =
    LazyLock::new(|| format!("\"{:x}\"", xxhash_rust::xxh3::xxh3_64(SCRIPT.as_bytes())));

pub fn routes() -> Routes {
    Routes::new().routes(routes!(widget))
}

/// The script that defines `<tidings-inbox>`
#[utoipa::path(get, path = "/widget.js", tag = "Inbox", security(()),
    responses((status = 200, content_type = "text/javascript", body = String), (status = 304)))]
async fn widget(request: HeaderMap) -> impl IntoResponse {
    let headers = [
        (CONTENT_TYPE, "text/javascript; charset=utf-8"),
        (ACCESS_CONTROL_ALLOW_ORIGIN, "*"),
        (CACHE_CONTROL, "public, max-age=600"),
        (ETAG, TAG.as_str()),
    ];
    match request.get(IF_NONE_MATCH).is_some_and(|tag| tag == TAG.as_str()) {
        true => (StatusCode::NOT_MODIFIED, headers, ""),
        false => (StatusCode::OK, headers, SCRIPT),
    }
}
