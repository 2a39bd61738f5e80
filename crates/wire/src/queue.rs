//! What a worker gets back.

use serde::{Deserialize, Serialize};
use tidings_core::stored::{Damaged, StoredMessage};
use utoipa::ToSchema;

use crate::json::member;
use crate::{Received, Token};

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Pulled {
    /// Oldest timestamp first.
    pub deliveries: Vec<Leased>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Leased {
    pub token: Token,
    /// Starts at 1.
    pub attempt: u32,
    /// Its lane delivered a later timestamp within the last minute.
    pub late: bool,
    /// Deliveries with the same lane must be handled in order. Null if it is in none.
    pub lane: Option<String>,
    pub message: Received,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Settled {
    /// The tokens whose lease was over. Their answers changed nothing.
    pub stale: Vec<Token>,
}

/// Writes a [`Pulled`] from stored messages, without parsing them.
pub struct PulledJson(Vec<u8>);

impl PulledJson {
    pub fn with_capacity(bytes: usize) -> Self {
        let mut json = Vec::with_capacity(bytes);
        json.extend_from_slice(b"{\"deliveries\":[");
        Self(json)
    }

    pub fn push(
        &mut self,
        token: Token,
        attempt: u32,
        late: bool,
        lane: Option<&str>,
        message: &StoredMessage,
    ) -> Result<(), Damaged> {
        let json = &mut self.0;
        member(json, if json.ends_with(b"[") { "{\"token\":" } else { ",{\"token\":" }, &token);
        member(json, ",\"attempt\":", &attempt);
        member(json, ",\"late\":", &late);
        member(json, ",\"lane\":", &lane);
        json.extend_from_slice(b",\"message\":");
        Received::write_json(message, attempt, json)?;
        json.push(b'}');
        Ok(())
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.0.extend_from_slice(b"]}");
        self.0
    }
}
