use axum::Json;
use axum::extract::Request;
use serde::Deserialize;
use serde::de::IgnoredAny;
use tidings_wire::{Choices, Preferences};
use utoipa_axum::routes;

use super::Routes;
use crate::App;
use crate::extract::{self, NoQuery, Path};
use crate::problem::Result;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(get_preferences, put_preferences)).routes(routes!(get_choices))
}

/// What a recipient has muted, and their quiet hours
#[utoipa::path(get, path = "/v1/inboxes/{recipient}/preferences", tag = "Preferences",
    params(("recipient" = String, Path)), responses((status = 200, body = Preferences)))]
async fn get_preferences(
    app: App,
    _: NoQuery,
    Path(recipient): Path<String>,
) -> Result<Json<Preferences>> {
    Ok(Json(app.engine.profile(&recipient).await?.preferences))
}

/// Replace a recipient's preferences
///
/// Without `muted`, the mutes that an unsubscribe link made stay.
#[utoipa::path(put, path = "/v1/inboxes/{recipient}/preferences", tag = "Preferences",
    params(("recipient" = String, Path)), request_body = Preferences,
    responses((status = 200, body = Preferences)))]
async fn put_preferences(
    app: App,
    Path(recipient): Path<String>,
    request: Request,
) -> Result<Json<Preferences>> {
    #[derive(Deserialize)]
    struct Given {
        muted: Option<IgnoredAny>,
    }

    let (bytes, _room) = extract::bytes(request).await?;
    let (preferences, Given { muted }): (Preferences, _) =
        (extract::json(&bytes)?, extract::json(&bytes)?);
    Ok(Json(match muted {
        Some(_) => app.engine.set_preferences(&recipient, preferences).await?,
        None => app.engine.set_only_quiet_hours(&recipient, preferences.quiet_hours).await?,
    }))
}

/// What a panel of preferences should offer
#[utoipa::path(get, path = "/v1/inboxes/{recipient}/preferences/choices", tag = "Preferences",
    params(("recipient" = String, Path)), responses((status = 200, body = Choices)))]
async fn get_choices(app: App, _: NoQuery) -> Json<Choices> {
    let destinations = app.engine.destinations_for_people();
    Json(Choices { destinations: destinations.into_iter().map(String::from).collect() })
}
