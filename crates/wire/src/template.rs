//! A look at a template, with nothing sent.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

/// What a message would give its template.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with any of locale, vars and data")]
pub struct Preview {
    /// As a profile's.
    pub locale: Option<String>,
    #[schema(value_type = Option<Object>)]
    pub vars: Option<Box<RawValue>>,
    #[schema(value_type = Option<serde_json::Value>)]
    pub data: Option<Box<RawValue>>,
}

pub use tidings_core::message::Rendered;
