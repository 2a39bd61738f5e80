//! Who holds a key, and what it opens.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::digest::SHA256;
use subtle::ConstantTimeEq;
use tidings_core::address::Address;
use tidings_core::key::{ApiKey, Scope};
use tidings_engine::Engine;

use super::scopes::name_of;
use crate::Context;
use crate::problem::{Kind, Refusal, Result};

/// Tells a scoped key from a token without a look at the store, and lets a scanner find a leaked one.
const PREFIX: &str = "tdk_";
const LOOK_FOR_REVOCATION_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub enum Caller {
    /// Holds the key that the server was started with.
    Admin,
    Key(Arc<ApiKey>),
}

impl Caller {
    pub fn opens(&self, scope: Scope) -> bool {
        match self {
            Self::Admin => true,
            Self::Key(key) => key.opens(scope),
        }
    }

    pub fn need(&self, scope: Scope, for_what: &str) -> Result<()> {
        if self.opens(scope) {
            return Ok(());
        }
        let problem =
            format!("{for_what} needs the scope `{}`, which the key lacks", name_of(scope));
        Err(Refusal::new(Kind::Forbidden, problem))
    }

    /// For whoever sends to these addresses, or recalls from them.
    pub fn may_reach(&self, addresses: impl IntoIterator<Item: AsRef<Address>>) -> Result<()> {
        if self.opens(Scope::Broadcast) || !addresses.into_iter().any(|to| to.as_ref().is_shared())
        {
            return Ok(());
        }
        self.need(Scope::Broadcast, "a message to a broadcast or a topic")
    }

    /// Resolves soon after the key is revoked. A store that does not answer revokes nothing.
    pub async fn revoked(self, engine: Engine) {
        let Self::Key(key) = self else { return std::future::pending().await };
        loop {
            tokio::time::sleep(LOOK_FOR_REVOCATION_EVERY).await;
            // In a task of its own: this future rests while a client does not read, and must not
            // do so with the lock on the keys.
            let (engine, digest) = (engine.clone(), key.digest);
            if let Ok(Ok(None)) = tokio::spawn(async move { engine.key_with(&digest).await }).await
            {
                return;
            }
        }
    }
}

pub async fn caller_with_key(context: &Context, key: &str) -> Result<Option<Caller>> {
    if key.as_bytes().ct_eq(context.settings.admin_key.as_bytes()).into() {
        return Ok(Some(Caller::Admin));
    }
    if !key.starts_with(PREFIX) {
        return Ok(None);
    }
    // Boxed, so that the admin key and tokens do not pay for the size of this future.
    Box::pin(caller_with_digest(context, &digest(key))).await
}

/// Finds a caller again by the [`digest`] of their scoped key.
pub async fn caller_with_digest(context: &Context, wanted: &[u8; 32]) -> Result<Option<Caller>> {
    Ok(context.engine.key_with(wanted).await?.map(Caller::Key))
}

/// SHA-256. A key is 256 random bits, so a slow hash would add nothing.
pub fn digest(key: &str) -> [u8; 32] {
    let mut bytes = [0; 32];
    bytes.copy_from_slice(aws_lc_rs::digest::digest(&SHA256, key.as_bytes()).as_ref());
    bytes
}

/// Returns the secret, which is kept nowhere, and what the store keeps.
pub async fn make_key(
    context: &Context,
    name: &str,
    scopes: BTreeSet<Scope>,
) -> Result<(String, ApiKey)> {
    let mut random = [0; 32];
    aws_lc_rs::rand::fill(&mut random).map_err(|error| Refusal::new(Kind::Fault, error))?;
    let key = format!("{PREFIX}{}", random.map(|byte| format!("{byte:02x}")).concat());
    let stored = context.engine.add_key(name, scopes, digest(&key)).await?;
    tracing::info!(name, scopes = ?stored.scopes, "made a key");
    Ok((key, stored))
}
