//! Keys that open only some calls.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::time::Time;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    /// Send messages.
    Send,
    /// Needed besides `send` for broadcasts and topics.
    Broadcast,
    /// Pull and settle.
    Work,
    /// Everything about any recipient's inbox.
    Inbox,
    /// The send log, destinations, alerts and metrics.
    Read,
    /// Everything.
    Admin,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ApiKey {
    pub name: String,
    pub scopes: BTreeSet<Scope>,
    /// SHA-256. The key itself is random, and is not kept.
    pub digest: [u8; 32],
    pub created_at: Time,
}

impl Scope {
    pub const ALL: [Self; 6] =
        [Self::Send, Self::Broadcast, Self::Work, Self::Inbox, Self::Read, Self::Admin];
}

impl ApiKey {
    pub fn opens(&self, scope: Scope) -> bool {
        self.scopes.contains(&scope) || self.scopes.contains(&Scope::Admin)
    }
}
