//! Unsubscribe links. Each says what it is for, and is signed, so nothing is stored for one.

use aws_lc_rs::hmac;
use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use tidings_core::mailbox::Subscription;

use crate::{Engine, Error, Result};

/// Follows `public_url`, and is followed by the token.
pub const UNSUBSCRIBE_PATH: &str = "/unsubscribe/";

impl Engine {
    async fn link_key(&self) -> Result<&hmac::Key> {
        if let Some(key) = self.shared.link_key.get() {
            return Ok(key);
        }
        let secret = self.random_secret("links").await?;
        Ok(self.shared.link_key.get_or_init(|| hmac::Key::new(hmac::HMAC_SHA256, &secret)))
    }

    /// `None` without a `public_url`.
    pub(crate) async fn unsubscribe_url(
        &self,
        subscription: &Subscription,
    ) -> Result<Option<String>> {
        let Some(base) = &self.shared.options.public_url else { return Ok(None) };
        let claim = postcard::to_stdvec(subscription).map_err(|_| Error::Fault)?;
        let signed = [hmac::sign(self.link_key().await?, &claim).as_ref(), &claim].concat();
        Ok(Some(format!(
            "{}{UNSUBSCRIBE_PATH}{}",
            base.trim_end_matches('/'),
            URL_SAFE_NO_PAD.encode(signed)
        )))
    }

    pub(crate) async fn read_link(&self, token: &str) -> Result<Subscription> {
        let (key, signed) =
            (self.link_key().await?, URL_SAFE_NO_PAD.decode(token).unwrap_or_default());
        let parts = signed.split_at_checked(hmac::HMAC_SHA256.digest_algorithm().output_len());
        let genuine =
            parts.filter(|(signature, claim)| hmac::verify(key, claim, signature).is_ok());
        genuine.and_then(|(_, claim)| postcard::from_bytes(claim).ok()).ok_or(Error::BadLink)
    }
}
