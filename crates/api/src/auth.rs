//! Lets in only calls that carry a key with their scope or, for one inbox, its owner's token.

mod caller;
mod scopes;

use axum::RequestExt;
use axum::extract::{MatchedPath, RawPathParams, Request};
use axum::http::HeaderValue;
use axum::http::header::{AUTHORIZATION, CACHE_CONTROL};
use axum::middleware::Next;
use axum::response::Response;

pub use self::caller::{Caller, caller_with_digest, caller_with_key, make_key};
pub use self::scopes::{name_of, scope_for};
use crate::problem::{Kind, Refusal, Result};
use crate::tokens::Grant;
use crate::{App, connections};

enum Bearer {
    Key(Caller),
    Token(Grant),
}

/// The [`Caller`] goes with the request, as an extension.
pub async fn require_key(app: App, mut request: Request, next: Next) -> Result<Response> {
    match identify(&app, &mut request).await? {
        Bearer::Key(caller) => run_as(&app, caller, request, next).await,
        Bearer::Token(_) => Err(Refusal::new(
            Kind::Forbidden,
            "a recipient's token does not open this call; it needs a key",
        )),
    }
}

/// The [`Caller`], or a token's [`Grant`], goes with the request, as an extension.
pub async fn require_key_or_token(app: App, mut request: Request, next: Next) -> Result<Response> {
    let mut response = match identify(&app, &mut request).await? {
        Bearer::Key(caller) => run_as(&app, caller, request, next).await?,
        Bearer::Token(grant) => {
            let path = request.extract_parts::<RawPathParams>().await;
            let own = ("recipient", grant.recipient.as_str());
            if !path.is_ok_and(|path| path.iter().any(|param| param == own)) {
                return Err(Refusal::new(
                    Kind::Forbidden,
                    "the token is for another recipient's inbox",
                ));
            }
            request.extensions_mut().insert(grant);
            next.run(request).await
        }
    };
    // An inbox must not outlast its owner's visit in a shared browser's cache.
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    Ok(response)
}

async fn run_as(app: &App, caller: Caller, mut request: Request, next: Next) -> Result<Response> {
    connections::vouch_for(request.extensions());
    request.extensions_mut().insert(caller.clone());
    if let Caller::Key(_) = caller {
        let route = request.extensions().get::<MatchedPath>().map_or("", MatchedPath::as_str);
        caller.need(scope_for(request.method(), route), "this call")?;
        if scopes::may_wait(request.method(), route) {
            return tokio::select! {
                biased;
                response = next.run(request) => Ok(response),
                () = caller.revoked(app.engine.clone()) => {
                    Err(Refusal::new(Kind::Unauthorized, "the key was revoked"))
                }
            };
        }
    }
    Ok(next.run(request).await)
}

/// Takes `&mut` because a request is not `Sync`, and this waits.
async fn identify(app: &App, request: &mut Request) -> Result<Bearer> {
    let check = |token: &str| app.settings.tokens.check(token, app.engine.now()).map(Bearer::Token);
    if let Some(secret) = bearer(request) {
        return match caller_with_key(app, secret).await? {
            Some(caller) => Ok(Bearer::Key(caller)),
            None => check(secret),
        };
    }
    check(&token_in_url(request).ok_or_else(|| {
        Refusal::new(
            Kind::Unauthorized,
            "send the header `Authorization: Bearer` with a key or a token; only /stream takes `?token=`",
        )
    })?)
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
