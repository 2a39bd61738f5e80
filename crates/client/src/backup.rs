//! Reads a backup as the server writes it.

use std::time::Duration;

use bytes::Bytes;
use reqwest::{Method, Response};
use tidings_wire::Span;
use tokio::time::timeout;

use crate::transport::{Client, accepted};
use crate::{Error, Result};

/// A large store takes long, so it is silence that counts as a failure.
const SILENCE_MAX: Duration = Duration::from_secs(300);

/// The bytes of a file that `tidings restore` takes.
#[derive(Debug)]
pub struct Backup(Response);

impl Client {
    /// Starts a copy of the whole store. It holds all that was answered before this call.
    pub async fn backup(&self) -> Result<Backup> {
        let request = self.request(Method::GET, &["backup"], Some(Span::days(7)))?;
        Ok(Backup(timeout(SILENCE_MAX, accepted(request)).await.map_err(|_| Error::Stalled)??))
    }
}

impl Backup {
    /// The next bytes, or `None` once the backup is whole. After an error, discard what came before.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>> {
        Ok(timeout(SILENCE_MAX, self.0.chunk()).await.map_err(|_| Error::Stalled)??)
    }
}
