//! Scoped keys. Every call asks for one, so each node holds them all in memory, for a moment.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use tidings_core::invalid::{Invalid, check_name};
use tidings_core::key::{ApiKey, Scope};
use tidings_core::limits::KEYS_MAX;
use tidings_core::record::{Key, Space};
use tokio::sync::RwLock;
use tokio::time::Instant;

use crate::{Engine, Error, Result, reading};

/// A change is answered only after this long where other nodes may still hold the keys of before.
const HELD_FOR: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct KeyRing(RwLock<Option<Held>>);

struct Held {
    until: Instant,
    by_digest: HashMap<[u8; 32], Arc<ApiKey>>,
}

impl Engine {
    /// By name.
    pub async fn keys(&self) -> Result<Vec<ApiKey>> {
        self.read(|snapshot| Ok(reading::all_of(snapshot, Space::Keys)?)).await
    }

    pub async fn key_with(&self, digest: &[u8; 32]) -> Result<Option<Arc<ApiKey>>> {
        let find = |held: &Option<Held>| {
            let fresh = held.as_ref().filter(|held| Instant::now() < held.until);
            fresh.map(|held| held.by_digest.get(digest).cloned())
        };
        if let Some(found) = find(&*self.shared.keys.0.read().await) {
            return Ok(found);
        }
        let mut held = self.shared.keys.0.write().await;
        if let Some(found) = find(&held) {
            return Ok(found);
        }
        let until = Instant::now() + HELD_FOR;
        let (until, by_digest) = match (self.keys().await, held.take()) {
            (Ok(keys), _) => {
                (until, keys.into_iter().map(|key| (key.digest, Arc::new(key))).collect())
            }
            // No key is revoked while the store is down, and the metrics must still get out to say so.
            (Err(Error::Store(_)), Some(last)) => (Instant::now() + HELD_FOR, last.by_digest),
            (Err(error), _) => return Err(error),
        };
        Ok(held.insert(Held { until, by_digest }).by_digest.get(digest).cloned())
    }

    pub async fn add_key(
        &self,
        name: &str,
        scopes: BTreeSet<Scope>,
        digest: [u8; 32],
    ) -> Result<ApiKey> {
        check_name("name", name)?;
        if scopes.is_empty() {
            let problem = "empty; give any of send, broadcast, work, inbox, read and admin";
            return Err(Invalid::new("scopes", problem).into());
        }
        let key = ApiKey { name: name.into(), scopes, digest, created_at: self.now() };
        let added = self.change(1, move |commit| {
            let all: Vec<ApiKey> = reading::all_of(commit.set.flushed()?, Space::Keys)?;
            if all.iter().any(|other| other.name == key.name) {
                return Err(Error::NameTaken(key.name.clone()));
            }
            if all.len() >= KEYS_MAX {
                let problem =
                    format!("there are {KEYS_MAX} keys, which is the limit; revoke one first");
                return Err(Invalid::new("name", problem).into());
            }
            commit.set.put_record(Key::api_key(&key.name), key.clone())?;
            Ok(key.clone())
        });
        self.on_every_node(added.await?).await
    }

    /// Once this returns, no node takes the key.
    pub async fn revoke_key(&self, name: &str) -> Result<ApiKey> {
        let name = name.to_owned();
        let revoked = self.change(1, move |commit| {
            let key = commit.set.record::<ApiKey>(&Key::api_key(&name))?.cloned();
            let key = key.ok_or_else(|| Error::not_found("key", &name))?;
            commit.set.delete_record(Key::api_key(&name))?;
            Ok(key)
        });
        self.on_every_node(revoked.await?).await
    }

    async fn on_every_node(&self, changed: ApiKey) -> Result<ApiKey> {
        *self.shared.keys.0.write().await = None;
        if self.shared.store.peers().is_some() {
            tokio::time::sleep(HELD_FOR).await;
        }
        Ok(changed)
    }
}
