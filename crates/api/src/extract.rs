//! Reads the parts of a request. Each failure is a problem that names its cause.

use std::time::Duration;

use axum::body::HttpBody;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::Uri;
use axum::http::request::Parts;
use http_body_util::BodyExt;
use serde::de::DeserializeOwned;
use tidings_core::limits::REQUEST_BYTES_MAX;
use tidings_wire::JsonError;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::problem::{Kind, Refusal, Result};

const BODY_WAIT: Duration = Duration::from_secs(60);
/// A body past the limit is still read, and dropped, up to this size. Many clients do not look at
/// the answer until they have sent everything.
const DISCARD_BYTES_MAX: usize = 8 * REQUEST_BYTES_MAX;
const SMALL_BODY_BYTES: usize = 64 << 10;

/// Bounds the memory of larger requests, however many come at once. One permit is one byte.
static LARGE_BODIES: Semaphore = Semaphore::const_new(3 * REQUEST_BYTES_MAX);

/// A JSON body, whatever its content type says. An empty one counts as `{}`. No query goes with it.
pub struct Body<T>(pub T, pub Room);

/// A large request's share of memory, to hold until it is answered.
pub struct Room(#[expect(dead_code, reason = "only held")] Option<SemaphorePermit<'static>>);

/// The body of a call that takes no fields.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Nothing {}

pub struct Query<T>(pub T);

/// For a call that takes no parameters, so that one is refused and not passed over.
pub struct NoQuery;

pub struct Path<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Body<T> {
    type Rejection = Refusal;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        let (bytes, room) = bytes(request).await?;
        Ok(Self(json(&bytes)?, room))
    }
}

pub async fn bytes(request: Request) -> Result<(Vec<u8>, Room)> {
    refuse_query(request.uri())?;
    let too_slow = |_| Refusal::new(Kind::TooSlow, "the body did not arrive within a minute");
    tokio::time::timeout(BODY_WAIT, read(request.into_body())).await.map_err(too_slow)?
}

pub fn json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    tidings_wire::from_json(if bytes.is_empty() { b"{}" } else { bytes }).map_err(|error| {
        match error {
            JsonError::Syntax(_) if !bytes.trim_ascii_start().starts_with(b"{") => Refusal::new(
                Kind::Malformed,
                format!("{error}; Protobuf needs `Content-Type: application/x-protobuf`"),
            ),
            error => error.into(),
        }
    })
}

impl<S: Sync> FromRequestParts<S> for NoQuery {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        refuse_query(&parts.uri).map(|()| Self)
    }
}

fn refuse_query(uri: &Uri) -> Result<()> {
    let Some((name, _)) = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).next()
    else {
        return Ok(());
    };
    let problem = format!(
        "{name}: this call takes no query parameters; a call with a body takes its fields there"
    );
    Err(Refusal::new(Kind::Malformed, problem))
}

async fn read(mut body: axum::body::Body) -> Result<(Vec<u8>, Room)> {
    let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    let mut bytes = Vec::new();
    let mut room = None;
    let mut length = 0;
    while length.max(announced) <= DISCARD_BYTES_MAX
        && let Some(frame) = body.frame().await
    {
        let frame = frame.map_err(|error| {
            Refusal::new(Kind::Malformed, format!("the body broke off: {error}"))
        })?;
        let data = frame.into_data().unwrap_or_default();
        length += data.len();
        if length.max(announced) <= REQUEST_BYTES_MAX {
            if length > SMALL_BODY_BYTES && room.is_none() {
                let size = if announced > 0 { announced } else { REQUEST_BYTES_MAX };
                room = LARGE_BODIES.acquire_many(size as u32).await.ok();
                bytes.reserve(announced.saturating_sub(bytes.len()));
            }
            bytes.extend_from_slice(&data);
        }
    }
    if length.max(announced) > REQUEST_BYTES_MAX {
        return Err(Refusal::new(
            Kind::TooLarge,
            "the request is too large: the limit is 16 MiB; send less at a time",
        ));
    }
    Ok((bytes, Room(room)))
}

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        // A form sends `status=` for a field that was left empty.
        let pairs = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        let given = pairs.filter(|(_, value)| !value.is_empty());
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
        let fields = serde_urlencoded::Deserializer::new(form_urlencoded::parse(query.as_bytes()));
        serde_path_to_error::deserialize(fields)
            .map(Self)
            .map_err(|error| Refusal::new(Kind::Malformed, error))
    }
}

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0))
            .map_err(|error| Refusal::new(Kind::Malformed, error.body_text()))
    }
}
