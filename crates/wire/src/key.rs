//! Scoped keys.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use tidings_core::key::ApiKey;
use utoipa::ToSchema;

use crate::{Scope, Time};

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct KeyRequest {
    /// What to list and revoke it by.
    pub name: String,
    pub scopes: BTreeSet<Scope>,
}

/// All that can be told of a key once it is made.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct KeyInfo {
    pub name: String,
    pub scopes: BTreeSet<Scope>,
    pub created_at: Time,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct NewKey {
    /// The secret. It is shown this once.
    pub key: String,
    pub name: String,
    pub scopes: BTreeSet<Scope>,
    pub created_at: Time,
}

impl From<ApiKey> for KeyInfo {
    fn from(ApiKey { name, scopes, created_at, .. }: ApiKey) -> Self {
        Self { name, scopes, created_at }
    }
}

impl NewKey {
    pub fn new(key: String, ApiKey { name, scopes, created_at, .. }: ApiKey) -> Self {
        Self { key, name, scopes, created_at }
    }
}

/// Leaves the secret out.
impl std::fmt::Debug for NewKey {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("NewKey").field("name", &self.name).finish_non_exhaustive()
    }
}
