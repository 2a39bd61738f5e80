//! The page behind a mail's unsubscribe link. It names no path, so it works behind any `public_url`.

use std::time::Duration;

use askama::Template;
use axum::body::{Body, to_bytes};
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use tidings_core::mailbox::Subscription;
use tidings_engine::{Error, UNSUBSCRIBE_PATH};
use utoipa_axum::routes;

use super::Routes;
use crate::App;
use crate::extract::Path;
use crate::problem::{Kind, Refusal, Result};

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
const HEADERS: [(&str, &str); 5] = [
    ("content-security-policy", POLICY),
    ("x-content-type-options", "nosniff"),
    ("cache-control", "no-store"),
    ("referrer-policy", "no-referrer"),
    ("x-robots-tag", "noindex"),
];
/// What the page's second button posts.
const SUBSCRIBE_AGAIN: &[u8] = b"subscribe=again";
/// These calls need no key, so their bodies get little room and time.
const BODY_BYTES_MAX: usize = 8 << 10;
const BODY_WAIT: Duration = Duration::from_secs(10);

#[derive(Template)]
#[template(path = "unsubscribe.html")]
struct Page {
    heading: &'static str,
    view: View,
}

enum View {
    Subscribed(Subscription),
    Unsubscribed(Subscription),
    Trouble(&'static str),
}

pub fn routes() -> Routes {
    Routes::new().routes(routes!(show_subscription, follow_link))
}

/// The page that an unsubscribe link leads to
///
/// It changes nothing, since mail scanners open links.
#[utoipa::path(get, path = format!("{UNSUBSCRIBE_PATH}{{token}}"), tag = "Preferences", security(()),
    params(("token" = String, Path)),
    responses(
        (status = 200, content_type = "text/html", body = String),
        (status = 404, content_type = "text/html", body = String, description = "The link was altered."),
    ))]
async fn show_subscription(app: App, token: Result<Path<String>>) -> Result<Response> {
    let Ok(Path(token)) = token else { return trouble(Error::BadLink) };
    match app.engine.subscription(&token).await {
        Ok((one, true)) => page(StatusCode::OK, "Unsubscribe?", View::Subscribed(one)),
        Ok((one, false)) => unsubscribed(one),
        Err(error) => trouble(error),
    }
}

/// Unsubscribe
///
/// Any body does, such as the one-click request of RFC 8058. Only `subscribe=again` undoes it.
#[utoipa::path(post, path = format!("{UNSUBSCRIBE_PATH}{{token}}"), tag = "Preferences", security(()),
    params(("token" = String, Path)),
    responses(
        (status = 200, content_type = "text/html", body = String),
        (status = 404, content_type = "text/html", body = String, description = "The link was altered."),
    ))]
async fn follow_link(app: App, token: Result<Path<String>>, body: Body) -> Result<Response> {
    let Ok(Path(token)) = token else { return trouble(Error::BadLink) };
    let body = tokio::time::timeout(BODY_WAIT, to_bytes(body, BODY_BYTES_MAX)).await;
    let is_wanted = matches!(body, Ok(Ok(bytes)) if bytes == SUBSCRIBE_AGAIN);
    match app.engine.follow_link(&token, is_wanted).await {
        Ok(one) if is_wanted => {
            page(StatusCode::OK, "You are subscribed again", View::Subscribed(one))
        }
        Ok(one) => unsubscribed(one),
        Err(error) => trouble(error),
    }
}

fn unsubscribed(subscription: Subscription) -> Result<Response> {
    page(StatusCode::OK, "You are unsubscribed", View::Unsubscribed(subscription))
}

/// Whoever reads this is no operator, so the cause stays out of it.
fn trouble(error: Error) -> Result<Response> {
    let (heading, advice) = match error {
        Error::BadLink => ("This link does not work", "Open it from the e-mail again, in full."),
        _ => ("That did not work", "Please try again in a minute."),
    };
    page(Refusal::from(error).into_response().status(), heading, View::Trouble(advice))
}

fn page(status: StatusCode, heading: &'static str, view: View) -> Result<Response> {
    let html = Page { heading, view }.render().map_err(|error| Refusal::new(Kind::Fault, error))?;
    Ok((status, HEADERS, Html(html)).into_response())
}
