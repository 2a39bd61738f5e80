use axum::Json;
use tidings_wire::{Page, Suppression, SuppressionQuery};
use utoipa_axum::routes;

use super::Routes;
use crate::App;
use crate::extract::{NoQuery, Path, Query};
use crate::problem::Result;

const DEFAULT_LIMIT: usize = 100;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_suppressions)).routes(routes!(clear_suppression))
}

/// List the mailboxes that a mail server said do not exist, by mailbox
#[utoipa::path(get, path = "/v1/suppressions", tag = "Preferences", params(SuppressionQuery),
    responses((status = 200, body = Page<Suppression>)))]
async fn list_suppressions(
    app: App,
    Query(SuppressionQuery { limit, cursor }): Query<SuppressionQuery>,
) -> Result<Json<Page<Suppression>>> {
    let (first, limit) = (cursor.unwrap_or_default(), limit.unwrap_or(DEFAULT_LIMIT));
    let (items, next) = app.engine.suppressions(&first, limit).await?;
    Ok(Json(Page { items, next }))
}

/// Let mail go to a suppressed mailbox again
///
/// What was skipped meanwhile stays skipped.
#[utoipa::path(delete, path = "/v1/suppressions/{mailbox}", tag = "Preferences",
    params(("mailbox" = String, Path)), responses((status = 200, body = Suppression)))]
async fn clear_suppression(
    app: App,
    _: NoQuery,
    Path(mailbox): Path<String>,
) -> Result<Json<Suppression>> {
    Ok(Json(app.engine.clear_suppression(&mailbox).await?))
}
