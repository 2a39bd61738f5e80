//! How pages, links and errors leave the console.

use askama::Template;
use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Redirect, Response};
use tidings_wire::Problem;

use super::operator::Operator;
use crate::problem::{Kind, PROBLEM_JSON, Refusal, Result};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", POLICY),
    ("x-frame-options", "DENY"),
    ("x-content-type-options", "nosniff"),
    ("cache-control", "no-store"),
    // With `no-referrer`, a form's `Origin` would be `null`.
    ("referrer-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
];
const PROBLEM_BYTES_MAX: usize = 64 << 10;

#[derive(Template)]
#[template(path = "problem.html")]
struct ProblemPage {
    me: Option<Operator>,
    problem: Problem,
}

pub fn page(template: &impl Template) -> Result<Response> {
    let html = template.render().map_err(|error| Refusal::new(Kind::Fault, error))?;
    Ok(Html(html).into_response())
}

/// A form again, with what is wrong with it.
pub fn refused(template: &impl Template) -> Result<Response> {
    Ok((StatusCode::UNPROCESSABLE_ENTITY, page(template)?).into_response())
}

/// Leaves out the parameters that are empty.
pub fn link(path: &str, query: &[(&str, &str)]) -> String {
    let given = query.iter().filter(|(_, value)| !value.is_empty());
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
    if query.is_empty() { path.to_owned() } else { format!("{path}?{query}") }
}

pub fn go_to(path: &str, query: &[(&str, &str)]) -> Result<Response> {
    Ok(Redirect::to(&link(path, query)).into_response())
}

/// Turns the API's problems into pages, and tells the browser what a page may do.
pub async fn finish(request: Request, next: Next) -> Response {
    let mut response = next.run(request).await;
    if response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind == PROBLEM_JSON) {
        response = explain(response).await;
    }
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// What the API would say.
pub async fn detail(refusal: Refusal) -> Option<String> {
    Some(problem_in(refusal.into_response().into_body()).await?.detail)
}

async fn explain(response: Response) -> Response {
    let (mut parts, body) = response.into_parts();
    let me = parts.extensions.remove();
    let html = problem_in(body).await.and_then(|problem| ProblemPage { me, problem }.render().ok());
    parts.headers.remove(CONTENT_TYPE);
    parts.headers.remove(CONTENT_LENGTH);
    (parts, Html(html.unwrap_or_default())).into_response()
}

async fn problem_in(body: Body) -> Option<Problem> {
    serde_json::from_slice(&to_bytes(body, PROBLEM_BYTES_MAX).await.ok()?).ok()
}
