use axum::Json;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use tidings_wire::{Alert, List};
use utoipa_axum::routes;

use super::Routes;
use crate::extract::NoQuery;
use crate::problem::Result;
use crate::{App, metrics};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_alerts)).routes(routes!(get_metrics))
}

/// List the alerts that are firing, oldest first
#[utoipa::path(get, path = "/v1/alerts", tag = "Operating", responses((status = 200, body = List<Alert>)))]
async fn list_alerts(app: App, _: NoQuery) -> Result<Json<List<Alert>>> {
    Ok(Json(List { items: app.engine.alerts().await? }))
}

/// Metrics, for Prometheus
#[utoipa::path(get, path = "/metrics", tag = "Operating",
    responses((status = 200, content_type = "text/plain", body = String)))]
async fn get_metrics(app: App) -> Result<impl IntoResponse> {
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], metrics::text(&app).await?))
}
