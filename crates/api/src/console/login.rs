//! Logging in and out, and the cookies.

use askama::Template;
use axum::Extension;
use axum::body::HttpBody;
use axum::extract::Request;
use axum::http::header::{COOKIE, FORWARDED, ORIGIN, SET_COOKIE};
use axum::http::{HeaderMap, HeaderName, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use serde::Deserialize;
use tidings_core::time::Span;
use tidings_engine::Engine;

use super::HOME;
use super::form::Form;
use super::operator::tabs_for;
use super::pass::{Pass, Purpose, Signer, random_text};
use super::respond::{link, page};
use crate::App;
use crate::auth::{Caller, caller_with_key};
use crate::extract::Query;
use crate::problem::{Kind, Refusal, Result};

pub const PATH: &str = "/console/login";
pub const LINK_PATH: &str = "/console/enter";
pub const SESSION_COOKIE: &str = "tidings_session";
/// What the login form's CSRF token is tied to, since there is no session yet.
const VISITOR_COOKIE: &str = "tidings_visitor";
/// Anyone may post the login form, so it gets none of the room for large bodies.
const FORM_BYTES_MAX: u64 = 16 << 10;

#[derive(Template)]
#[template(path = "login.html")]
struct LoginPage<'a> {
    csrf: &'a str,
    next: &'a str,
    problem: Option<&'a str>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Entry {
    key: String,
    pass: String,
    next: String,
}

/// A path, to follow the server's URL, that opens the console as the admin for the next ten minutes.
pub async fn login_link(engine: &Engine, admin_key: &str) -> tidings_engine::Result<String> {
    let pass = Pass::new(Purpose::Link, None, engine.now())?;
    let sealed = Signer::default().secret(engine).await?.seal(&pass, admin_key)?;
    Ok(link(LINK_PATH, &[("pass", &sealed)]))
}

pub async fn show(
    app: App,
    Extension(signer): Extension<Signer>,
    headers: HeaderMap,
    Query(entry): Query<Entry>,
) -> Result<Response> {
    let visitor =
        cookie(&headers, VISITOR_COOKIE).map_or_else(random_text, |old| Ok(old.into()))?;
    let csrf = signer.secret(&app.engine).await?.csrf_token(&visitor);
    let form = page(&LoginPage { csrf: &csrf, next: &entry.next, problem: None })?;
    Ok((set_cookie(&headers, VISITOR_COOKIE, &visitor, Span::days(30)), form).into_response())
}

pub async fn log_in(
    app: App,
    Extension(signer): Extension<Signer>,
    request: Request,
) -> Result<Response> {
    let (parts, body) = request.into_parts();
    if body.size_hint().upper().is_none_or(|bytes| bytes > FORM_BYTES_MAX) {
        return Err(Refusal::new(Kind::TooLarge, "the form is too long to hold a key"));
    }
    let visitor = cookie(&parts.headers, VISITOR_COOKIE).ok_or_else(|| {
        Refusal::new(Kind::Forbidden, "the console needs cookies; allow them, and log in again")
    })?;
    let csrf = signer.secret(&app.engine).await?.csrf_token(visitor);
    let Entry { key, next, .. } = Form::read(&parts, body, &csrf).await?.parse()?;
    let problem = match caller_with_key(&app, key.trim()).await? {
        Some(Caller::Admin) => return admit(&app, &signer, &parts.headers, None, &next).await,
        Some(caller) if tabs_for(&caller).next().is_none() => {
            "This key opens no page. It needs one of the scopes read, inbox, send and admin."
        }
        Some(Caller::Key(key)) => {
            return admit(&app, &signer, &parts.headers, Some(key.digest), &next).await;
        }
        None => "This server has no such key.",
    };
    let form = page(&LoginPage { csrf: &csrf, next: &next, problem: Some(problem) })?;
    Ok((StatusCode::FORBIDDEN, form).into_response())
}

pub async fn follow_link(
    app: App,
    Extension(signer): Extension<Signer>,
    headers: HeaderMap,
    Query(entry): Query<Entry>,
) -> Result<Response> {
    let secret = signer.secret(&app.engine).await?;
    match secret.open(&entry.pass, Purpose::Link, &app.settings.admin_key, app.engine.now()) {
        Some(pass) => admit(&app, &signer, &headers, pass.digest, &entry.next).await,
        // The session that it began earlier may still hold.
        None => Ok(Redirect::to(HOME).into_response()),
    }
}

pub async fn log_out(headers: HeaderMap) -> impl IntoResponse {
    (set_cookie(&headers, SESSION_COOKIE, "", Span::ZERO), Redirect::to(PATH))
}

async fn admit(
    app: &App,
    signer: &Signer,
    headers: &HeaderMap,
    digest: Option<[u8; 32]>,
    next: &str,
) -> Result<Response> {
    let pass = Pass::new(Purpose::Session, digest, app.engine.now())?;
    let sealed = signer.secret(&app.engine).await?.seal(&pass, &app.settings.admin_key)?;
    let is_own_page = next.starts_with(HOME) && next.bytes().all(|byte| byte.is_ascii_graphic());
    let cookie = set_cookie(headers, SESSION_COOKIE, &sealed, Purpose::Session.lifetime());
    Ok((cookie, Redirect::to(if is_own_page { next } else { HOME })).into_response())
}

pub fn cookie<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    // Split as bytes: another application's cookie on this host need not be ASCII.
    let lines = headers.get_all(COOKIE).into_iter();
    lines
        .flat_map(|line| line.as_bytes().split(|byte| *byte == b';'))
        .find_map(|pair| str::from_utf8(pair).ok()?.trim().strip_prefix(name)?.strip_prefix('='))
}

fn set_cookie(
    headers: &HeaderMap,
    name: &str,
    value: &str,
    lifetime: Span,
) -> [(HeaderName, String); 1] {
    let secure = if is_behind_https(headers) { "; Secure" } else { "" };
    let seconds = lifetime.0 / 1_000;
    let rules = format!("Path={HOME}; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}");
    [(SET_COOKIE, format!("{name}={value}; {rules}"))]
}

fn is_behind_https(headers: &HeaderMap) -> bool {
    let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or("");
    header(ORIGIN.as_str()).starts_with("https:")
        || header("x-forwarded-proto").starts_with("https")
        || header(FORWARDED.as_str()).contains("proto=https")
}
