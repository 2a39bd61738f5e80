use axum::Json;
use axum::http::StatusCode;
use tidings_core::Name;
use tidings_core::address::Address;
use tidings_core::invalid::check_range;
use tidings_core::limits::SPAN_MAX;
use tidings_wire::{InboxToken, Job, List, Profile, ProfilePatch, Span, TokenRequest};
use utoipa_axum::routes;

use super::Routes;
use crate::App;
use crate::extract::{Body, NoQuery, Path};
use crate::problem::Result;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create_token))
        .routes(routes!(get_profile, patch_profile))
        .routes(routes!(list_topics))
        .routes(routes!(subscribe, unsubscribe))
        .routes(routes!(erase))
}

/// Make a token for the inbox's owner
///
/// It opens this inbox's items, counts, poll, mark, stream and preferences, and nothing else.
#[utoipa::path(post, path = "/v1/inboxes/{recipient}/token", tag = "Recipients", params(("recipient" = String, Path)),
    request_body = TokenRequest, responses((status = 200, body = InboxToken)))]
async fn create_token(
    app: App,
    Path(recipient): Path<String>,
    Body(request, _room): Body<TokenRequest>,
) -> Result<Json<InboxToken>> {
    Address::inbox(&recipient).check("recipient")?;
    let lifetime = check_range(
        "expires_in",
        request.expires_in.map_or(Span::hours(1), Span::from),
        Span::seconds(1)..=SPAN_MAX,
    )?;
    Ok(Json(app.settings.tokens.sign(recipient, app.engine.now(), lifetime)?))
}

/// A recipient's profile
#[utoipa::path(get, path = "/v1/inboxes/{recipient}/profile", tag = "Recipients", params(("recipient" = String, Path)),
    responses((status = 200, body = Profile)))]
async fn get_profile(app: App, _: NoQuery, Path(recipient): Path<String>) -> Result<Json<Profile>> {
    Ok(Json(app.engine.profile(&recipient).await?.into()))
}

/// Change a recipient's profile
#[utoipa::path(patch, path = "/v1/inboxes/{recipient}/profile", tag = "Recipients", params(("recipient" = String, Path)),
    request_body = ProfilePatch, responses((status = 200, body = Profile)))]
async fn patch_profile(
    app: App,
    Path(recipient): Path<String>,
    Body(patch, _room): Body<ProfilePatch>,
) -> Result<Json<Profile>> {
    Ok(Json(app.engine.patch_profile(&recipient, patch).await?.into()))
}

fn listed(topics: Vec<Name>) -> Json<List<String>> {
    Json(List { items: topics.into_iter().map(String::from).collect() })
}

/// A recipient's topics
#[utoipa::path(get, path = "/v1/inboxes/{recipient}/topics", tag = "Recipients", params(("recipient" = String, Path)),
    responses((status = 200, body = List<String>)))]
async fn list_topics(
    app: App,
    _: NoQuery,
    Path(recipient): Path<String>,
) -> Result<Json<List<String>>> {
    Ok(listed(app.engine.topics(&recipient).await?))
}

/// Subscribe to a topic
///
/// The recipient gets what comes due from now on. Answers with their topics.
#[utoipa::path(put, path = "/v1/inboxes/{recipient}/topics/{topic}", tag = "Recipients",
    params(("recipient" = String, Path), ("topic" = String, Path)), responses((status = 200, body = List<String>)))]
async fn subscribe(
    app: App,
    _: NoQuery,
    Path((recipient, topic)): Path<(String, String)>,
) -> Result<Json<List<String>>> {
    Ok(listed(app.engine.set_subscribed(&recipient, &topic, true).await?))
}

/// Leave a topic
///
/// The recipient keeps what came due until now. Answers with their topics.
#[utoipa::path(delete, path = "/v1/inboxes/{recipient}/topics/{topic}", tag = "Recipients",
    params(("recipient" = String, Path), ("topic" = String, Path)), responses((status = 200, body = List<String>)))]
async fn unsubscribe(
    app: App,
    _: NoQuery,
    Path((recipient, topic)): Path<(String, String)>,
) -> Result<Json<List<String>>> {
    Ok(listed(app.engine.set_subscribed(&recipient, &topic, false).await?))
}

/// Erase a recipient
///
/// Erases their items, profile, preferences and subscriptions, cancels what is pending for them, and
/// scrubs from the log the content of what went to nobody else.
#[utoipa::path(delete, path = "/v1/inboxes/{recipient}", tag = "Recipients", params(("recipient" = String, Path)),
    responses(
        (status = 200, body = Job, description = "Done."),
        (status = 202, body = Job, description = "Not done after five minutes. The job goes on."),
    ))]
async fn erase(
    app: App,
    _: NoQuery,
    Path(recipient): Path<String>,
) -> Result<(StatusCode, Json<Job>)> {
    let job = app.engine.erase(&recipient).await?;
    Ok((if job.is_done { StatusCode::OK } else { StatusCode::ACCEPTED }, Json(job.into())))
}
