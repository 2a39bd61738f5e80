//! Lets in only a browser that has logged in, to what its key opens.

use axum::Extension;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::Method;
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use tidings_core::key::Scope;

use super::form::Form;
use super::login::{self, SESSION_COOKIE};
use super::operator::{Me, Operator};
use super::pass::{Purpose, Signer};
use super::respond::link;
use crate::App;
use crate::auth::{Caller, caller_with_digest};
use crate::connections::vouch_for;
use crate::problem::Result;

/// The [`Operator`] goes with the request, as an extension, and so does a checked [`Form`].
pub async fn require_login(
    app: App,
    Extension(signer): Extension<Signer>,
    request: Request,
    next: Next,
) -> Result<Response> {
    let (mut parts, body) = request.into_parts();
    let is_look = matches!(parts.method, Method::GET | Method::HEAD);
    let session = match login::cookie(&parts.headers, SESSION_COOKIE) {
        Some(cookie) => resume(&app, &signer, cookie).await?,
        None => None,
    };
    let Some((caller, csrf)) = session else {
        let wanted = parts.uri.path_and_query().filter(|_| is_look).map(|path| path.as_str());
        let path = link(login::PATH, &[("next", wanted.unwrap_or_default())]);
        return Ok(Redirect::to(&path).into_response());
    };
    vouch_for(&parts.extensions);
    let me = Operator::new(caller, csrf, &parts.uri, app.engine.now());
    let answer = async {
        if !is_look {
            let form = Form::read(&parts, body, &me.csrf).await?;
            parts.extensions.insert(form);
        }
        parts.extensions.insert(me.clone());
        Result::Ok(next.run(Request::from_parts(parts, Body::empty())).await)
    };
    let answer = answer.await;
    // So that the page of an error has the menu too.
    Ok((Extension(me), answer).into_response())
}

pub async fn require_scope(
    State(scope): State<Scope>,
    Extension(me): Me,
    request: Request,
    next: Next,
) -> Result<Response> {
    me.caller.need(scope, "this page or action")?;
    Ok(next.run(request).await)
}

/// Looks the key up each time, so that revoking it ends its sessions.
async fn resume(app: &App, signer: &Signer, cookie: &str) -> Result<Option<(Caller, String)>> {
    let secret = signer.secret(&app.engine).await?;
    let pass = secret.open(cookie, Purpose::Session, &app.settings.admin_key, app.engine.now());
    let caller = match pass.map(|pass| pass.digest) {
        None => None,
        Some(None) => Some(Caller::Admin),
        Some(Some(digest)) => caller_with_digest(app, &digest).await?,
    };
    Ok(caller.map(|caller| (caller, secret.csrf_token(cookie))))
}
