//! Lets in only calls that carry the key.

use axum::extract::Request;
use axum::http::header::AUTHORIZATION;
use axum::middleware::Next;
use axum::response::Response;
use subtle::ConstantTimeEq;

use crate::App;
use crate::problem::{Kind, Refusal, Result};

pub async fn require_key(app: App, request: Request, next: Next) -> Result<Response> {
    let header = request.headers().get(AUTHORIZATION).and_then(|header| header.to_str().ok());
    let key = header
        .and_then(|header| header.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, key)| key.trim())
        .ok_or_else(|| {
            Refusal::new(Kind::Unauthorized, "no key; send the header `Authorization: Bearer KEY`")
        })?;
    if !bool::from(key.as_bytes().ct_eq(app.settings.admin_key.as_bytes())) {
        return Err(Refusal::new(
            Kind::Unauthorized,
            "the key in `Authorization` is not one of this server's",
        ));
    }
    Ok(next.run(request).await)
}
