//! Lets in only calls that carry the key or, for one inbox, its owner's token.

use axum::RequestExt;
use axum::extract::{MatchedPath, RawPathParams, Request};
use axum::http::HeaderValue;
use axum::http::header::{AUTHORIZATION, CACHE_CONTROL};
use axum::middleware::Next;
use axum::response::Response;
use subtle::ConstantTimeEq;

use crate::App;
use crate::problem::{Kind, Refusal, Result};
use crate::tokens::Grant;

enum Caller {
    Admin,
    Recipient(Grant),
}

pub async fn require_key(app: App, request: Request, next: Next) -> Result<Response> {
    check_key(&app, &request)?;
    Ok(next.run(request).await)
}

pub fn check_key(app: &App, request: &Request) -> Result<()> {
    match identify(app, request)? {
        Caller::Admin => Ok(()),
        Caller::Recipient(_) => Err(Refusal::new(
            Kind::Forbidden,
            "a recipient's token does not open this call; it needs a key",
        )),
    }
}

/// A token's [`Grant`] goes with the request, as an extension.
pub async fn require_key_or_token(app: App, mut request: Request, next: Next) -> Result<Response> {
    if let Caller::Recipient(grant) = identify(&app, &request)? {
        let path = request.extract_parts::<RawPathParams>().await;
        if !path.is_ok_and(|path| path.iter().any(|param| param == ("recipient", &grant.recipient)))
        {
            return Err(Refusal::new(
                Kind::Forbidden,
                "the token is for another recipient's inbox",
            ));
        }
        request.extensions_mut().insert(grant);
    }
    let mut response = next.run(request).await;
    // An inbox must not outlast its owner's visit in a shared browser's cache.
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    Ok(response)
}

fn identify(app: &App, request: &Request) -> Result<Caller> {
    let check =
        |token: &str| app.settings.tokens.check(token, app.engine.now()).map(Caller::Recipient);
    match (bearer(request), token_in_url(request)) {
        (Some(key), _) if key.as_bytes().ct_eq(app.settings.admin_key.as_bytes()).into() => {
            Ok(Caller::Admin)
        }
        (Some(token), _) => check(token),
        (None, Some(token)) => check(&token),
        (None, None) => Err(Refusal::new(
            Kind::Unauthorized,
            "send the header `Authorization: Bearer` with a key or a token; only /stream takes `?token=`",
        )),
    }
}

fn bearer(request: &Request) -> Option<&str> {
    let (scheme, key) = request.headers().get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(key.trim())
}

/// URLs end up in logs, so only the stream, which a browser cannot give a header, takes one there.
fn token_in_url(request: &Request) -> Option<String> {
    request.extensions().get::<MatchedPath>().filter(|path| path.as_str().ends_with("/stream"))?;
    let mut pairs = form_urlencoded::parse(request.uri().query()?.as_bytes());
    pairs.find(|(name, _)| name == "token").map(|(_, token)| token.into_owned())
}
