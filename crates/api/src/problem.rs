//! The one place where errors become HTTP answers and gRPC statuses.

use std::fmt::Display;

use axum::Json;
use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use tidings_core::invalid::Invalid;
use tidings_core::limits::ERROR_BYTES_MAX;
use tidings_engine::Error;
use tidings_wire::protobuf::ProtobufError;
use tidings_wire::{JsonError, Problem};
use tonic::{Code, Status};

pub const PROBLEM_JSON: &str = "application/problem+json";

pub type Result<T> = std::result::Result<T, Refusal>;

pub struct Refusal {
    kind: Kind,
    detail: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Malformed,
    Unauthorized,
    Forbidden,
    NotFound,
    WrongMethod,
    TooSlow,
    Conflict,
    TooLarge,
    Invalid,
    Fault,
    Unavailable,
}

impl Kind {
    fn status_and_name(self) -> (StatusCode, &'static str) {
        match self {
            Self::Malformed => (StatusCode::BAD_REQUEST, "malformed"),
            Self::Unauthorized => (StatusCode::UNAUTHORIZED, "unauthorized"),
            Self::Forbidden => (StatusCode::FORBIDDEN, "forbidden"),
            Self::NotFound => (StatusCode::NOT_FOUND, "not-found"),
            Self::WrongMethod => (StatusCode::METHOD_NOT_ALLOWED, "wrong-method"),
            Self::TooSlow => (StatusCode::REQUEST_TIMEOUT, "too-slow"),
            Self::Conflict => (StatusCode::CONFLICT, "conflict"),
            Self::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, "too-large"),
            Self::Invalid => (StatusCode::UNPROCESSABLE_ENTITY, "invalid"),
            Self::Fault => (StatusCode::INTERNAL_SERVER_ERROR, "fault"),
            Self::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
        }
    }
}

impl Refusal {
    pub fn new(kind: Kind, detail: impl Display) -> Self {
        // A parser's error can quote input of any length.
        Self {
            kind,
            detail: tidings_core::shorten(&detail.to_string(), ERROR_BYTES_MAX).into_owned(),
        }
    }
}

impl From<Invalid> for Refusal {
    fn from(invalid: Invalid) -> Self {
        Self::new(if invalid.too_large { Kind::TooLarge } else { Kind::Invalid }, invalid)
    }
}

impl From<JsonError> for Refusal {
    fn from(error: JsonError) -> Self {
        match error {
            JsonError::Syntax(_) => Self::new(Kind::Malformed, error),
            JsonError::Invalid(invalid) => invalid.into(),
        }
    }
}

impl From<ProtobufError> for Refusal {
    fn from(error: ProtobufError) -> Self {
        match error {
            ProtobufError::Syntax { .. } => Self::new(Kind::Malformed, error),
            ProtobufError::Invalid(invalid) => invalid.into(),
        }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let kind = match error {
            Error::Invalid(invalid) => return invalid.into(),
            Error::Conflict { .. } | Error::NameTaken(_) => Kind::Conflict,
            Error::NotFound { .. } | Error::BadLink => Kind::NotFound,
            Error::Busy
            | Error::DiskFull
            | Error::BackupRunning
            | Error::Stopped
            | Error::Store(_) => Kind::Unavailable,
            Error::Fault => Kind::Fault,
        };
        Self::new(kind, error)
    }
}

impl From<Refusal> for Status {
    fn from(refusal: Refusal) -> Self {
        let code = match refusal.kind {
            Kind::Malformed | Kind::Invalid => Code::InvalidArgument,
            Kind::Unauthorized => Code::Unauthenticated,
            Kind::Forbidden => Code::PermissionDenied,
            Kind::NotFound => Code::NotFound,
            Kind::WrongMethod => Code::Unimplemented,
            Kind::TooSlow => Code::DeadlineExceeded,
            Kind::Conflict => Code::AlreadyExists,
            Kind::TooLarge => Code::ResourceExhausted,
            Kind::Fault => Code::Internal,
            Kind::Unavailable => Code::Unavailable,
        };
        Self::new(code, refusal.detail)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let (status, name) = self.kind.status_and_name();
        tracing::debug!(status = status.as_u16(), "refused a request");
        let problem = Problem {
            kind: format!("urn:tidings:{name}"),
            title: status.canonical_reason().unwrap_or(name).to_owned(),
            status: status.as_u16(),
            detail: self.detail,
        };
        let mut response = (status, [(CONTENT_TYPE, PROBLEM_JSON)], Json(problem)).into_response();
        let headers = response.headers_mut();
        match self.kind {
            Kind::Unauthorized => {
                headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))
            }
            Kind::Unavailable => headers.insert(RETRY_AFTER, HeaderValue::from_static("1")),
            _ => None,
        };
        response
    }
}
