//! Signed passes: the session's cookie and the login link. Any node can check one.

use std::sync::{Arc, OnceLock};

use aws_lc_rs::hmac;
use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;
use tidings_core::time::{Span, Time};
use tidings_engine::{Engine, Error};

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purpose {
    Session,
    Link,
}

#[derive(Serialize, Deserialize)]
pub struct Pass {
    purpose: Purpose,
    expires_at: Time,
    /// A scoped key's. `None` for the admin key, which may be short enough to guess from a digest.
    pub digest: Option<[u8; 32]>,
    /// Gives each session a CSRF token of its own.
    nonce: String,
}

/// Fetches the secret when it is first needed, so that a server with no visitor stores none.
#[derive(Clone, Default)]
pub struct Signer(Arc<OnceLock<Secret>>);

pub struct Secret(hmac::Key);

impl Purpose {
    pub fn lifetime(self) -> Span {
        match self {
            Self::Session => Span::hours(12),
            Self::Link => Span::minutes(10),
        }
    }
}

impl Pass {
    pub fn new(purpose: Purpose, digest: Option<[u8; 32]>, now: Time) -> Result<Self, Error> {
        Ok(Self { purpose, expires_at: now + purpose.lifetime(), digest, nonce: random_text()? })
    }
}

impl Signer {
    pub async fn secret(&self, engine: &Engine) -> Result<&Secret, Error> {
        if let Some(secret) = self.0.get() {
            return Ok(secret);
        }
        let bytes = engine.random_secret("console").await?;
        Ok(self.0.get_or_init(|| Secret(hmac::Key::new(hmac::HMAC_SHA256, &bytes))))
    }
}

impl Secret {
    pub fn seal(&self, pass: &Pass, admin_key: &str) -> Result<String, Error> {
        let payload = URL_SAFE_NO_PAD.encode(serde_json::to_vec(pass).map_err(|_| Error::Fault)?);
        Ok(format!("{payload}.{}", self.signature(&payload, admin_key)))
    }

    pub fn open(&self, sealed: &str, purpose: Purpose, admin_key: &str, now: Time) -> Option<Pass> {
        let (payload, signature) = sealed.split_once('.')?;
        let pass: Pass = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(payload).ok()?).ok()?;
        let is_ours = is_same(signature, &self.signature(payload, admin_key));
        (is_ours && pass.purpose == purpose && now < pass.expires_at).then_some(pass)
    }

    /// What the forms of the browser that holds this cookie must carry.
    pub fn csrf_token(&self, cookie: &str) -> String {
        self.sign(&format!("csrf {cookie}"))
    }

    /// Covers the admin key, so that changing it ends all sessions, and a backup is not enough to make one.
    fn signature(&self, payload: &str, admin_key: &str) -> String {
        self.sign(&format!("pass {payload} {admin_key}"))
    }

    fn sign(&self, text: &str) -> String {
        URL_SAFE_NO_PAD.encode(hmac::sign(&self.0, text.as_bytes()))
    }
}

pub fn is_same(one: &str, other: &str) -> bool {
    one.as_bytes().ct_eq(other.as_bytes()).into()
}

pub fn random_text() -> Result<String, Error> {
    let mut bytes = [0; 12];
    aws_lc_rs::rand::fill(&mut bytes).map_err(|_| Error::Fault)?;
    Ok(URL_SAFE_NO_PAD.encode(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pass_opens_only_in_its_time_for_its_purpose_and_under_its_admin_key() {
        let secret = |bytes: &[u8]| Secret(hmac::Key::new(hmac::HMAC_SHA256, bytes));
        let (ours, start) = (secret(b"ours"), Time(1_800_000_000_000));
        let sealed = ours.seal(&Pass::new(Purpose::Link, None, start).unwrap(), "key").unwrap();
        let end = start + Purpose::Link.lifetime();

        assert!(ours.open(&sealed, Purpose::Link, "key", end + Span(-1)).is_some());
        assert!(ours.open(&sealed, Purpose::Link, "key", end).is_none());
        assert!(ours.open(&sealed, Purpose::Session, "key", start).is_none());
        assert!(ours.open(&sealed, Purpose::Link, "new key", start).is_none());
        assert!(secret(b"theirs").open(&sealed, Purpose::Link, "key", start).is_none());
    }
}
