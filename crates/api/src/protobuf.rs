//! What HTTP and gRPC share of Protobuf, and how an HTTP call chooses it.

use std::convert::Infallible;

use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName};
use axum::response::{IntoResponse, Response};
use prost::Message;
use serde::de::DeserializeOwned;
use tidings_core::invalid::Invalid;
use tidings_engine::Leased;
use tidings_wire::protobuf::{self, ProtobufError, v1};
use utoipa::openapi::schema::{KnownFormat, ObjectBuilder, SchemaFormat, Type};
use utoipa::openapi::{Content, OpenApi, RefOr};

use crate::extract::{self, Room};
use crate::problem::{Kind, Refusal, Result};

const CONTENT_TYPES: [&str; 2] = [protobuf::CONTENT_TYPE, "application/protobuf"];

/// A body that is Protobuf if its content type says so, and otherwise JSON.
pub struct EitherBody {
    bytes: Vec<u8>,
    is_protobuf: bool,
    room: Room,
}

/// The form of the answer.
pub struct Wanted {
    /// `Accept` names Protobuf.
    pub asks_for_protobuf: bool,
    /// It does, or the body is Protobuf and `Accept` does not name JSON.
    pub is_protobuf: bool,
}

pub struct Protobuf(pub Vec<u8>);

impl<S: Sync> FromRequest<S> for EitherBody {
    type Rejection = Refusal;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        let is_protobuf = names(request.headers(), CONTENT_TYPE, &CONTENT_TYPES);
        let (bytes, room) = extract::bytes(request).await?;
        Ok(Self { bytes, is_protobuf, room })
    }
}

impl EitherBody {
    pub fn read<T: DeserializeOwned>(
        self,
        from_protobuf: impl FnOnce(&[u8]) -> std::result::Result<T, ProtobufError>,
    ) -> Result<(T, Room)> {
        let Self { bytes, is_protobuf, room } = self;
        Ok((if is_protobuf { from_protobuf(&bytes)? } else { extract::json(&bytes)? }, room))
    }
}

impl<S: Sync> FromRequestParts<S> for Wanted {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> std::result::Result<Self, Infallible> {
        let asks_for_protobuf = names(&parts.headers, ACCEPT, &CONTENT_TYPES);
        let follows_body = names(&parts.headers, CONTENT_TYPE, &CONTENT_TYPES)
            && !names(&parts.headers, ACCEPT, &["application/json"]);
        Ok(Self { asks_for_protobuf, is_protobuf: asks_for_protobuf || follows_body })
    }
}

impl IntoResponse for Protobuf {
    fn into_response(self) -> Response {
        ([(CONTENT_TYPE, protobuf::CONTENT_TYPE)], self.0).into_response()
    }
}

fn names(headers: &HeaderMap, header: HeaderName, types: &[&str]) -> bool {
    let values = headers.get_all(header).into_iter().filter_map(|value| value.to_str().ok());
    let mut words = values.flat_map(|value| value.split([',', ';']));
    words.any(|word| types.iter().any(|name| word.trim().eq_ignore_ascii_case(name)))
}

/// Over HTTP the path names the queue, and the request may only repeat it.
pub fn for_queue<T>(
    in_path: &str,
    (queue, request): (String, T),
) -> std::result::Result<T, ProtobufError> {
    if queue.is_empty() || queue == in_path {
        return Ok(request);
    }
    Err(Invalid::new("queue", "differs from the one in the path; leave it empty").into())
}

/// Writes a `PullResponse`.
pub fn write_pulled(leased: &[Leased]) -> Result<Vec<u8>> {
    let deliveries = leased.iter().map(|one| {
        let envelope = protobuf::write_delivery(&one.message, &one.to, one.attempt)
            .map_err(|damaged| Refusal::new(Kind::Fault, damaged))?;
        Ok(v1::Delivery {
            token: one.token.to_string(),
            attempt: one.attempt,
            late: one.late,
            lane: one.lane.as_deref().unwrap_or_default().to_owned(),
            envelope: Some(envelope),
        })
    });
    Ok(v1::PullResponse { deliveries: deliveries.collect::<Result<_>>()? }.encode_to_vec())
}

/// Adds the Protobuf bodies to the calls that have them.
pub fn describe(api: &mut OpenApi) {
    let calls = [
        ("/v1/messages", "common.Message", "tidings.v1.Accepted"),
        ("/v1/batches", "tidings.v1.SendRequest", "tidings.v1.SendResponse"),
        ("/v1/queues/{name}/pull", "tidings.v1.PullRequest", "tidings.v1.PullResponse"),
        ("/v1/queues/{name}/settle", "tidings.v1.SettleRequest", "tidings.v1.SettleResponse"),
    ];
    let content = |name: &str| {
        let schema = ObjectBuilder::new()
            .schema_type(Type::String)
            .format(Some(SchemaFormat::KnownFormat(KnownFormat::Binary)))
            .description(Some(format!("The Protobuf message `{name}`.")));
        [(protobuf::CONTENT_TYPE.to_owned(), Content::new(Some(schema)).into())]
    };
    for (path, request, answer) in calls {
        let Some(call) = api.paths.paths.get_mut(path).and_then(|path| path.post.as_mut()) else {
            continue;
        };
        if let Some(RefOr::T(body)) = &mut call.request_body {
            body.content.extend(content(request));
        }
        for response in call.responses.responses.values_mut() {
            if let RefOr::T(response) = response {
                response.content.extend(content(answer));
            }
        }
    }
}
