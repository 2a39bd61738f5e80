//! The headers of Standard Webhooks.

use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tidings_core::invalid::Invalid;

const KEY_BYTES_MIN: usize = 16;
/// A dot would blur where the id ends in what is signed. With `%` escaped, no two ids meet.
const ESCAPED_IN_ID: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b':');

pub struct Signer {
    keys: Vec<hmac::Key>,
}

impl Signer {
    pub fn new(secrets: &[String]) -> Result<Self, Invalid> {
        let keys = secrets.iter().map(|secret| key(secret)).collect::<Option<_>>();
        keys.map(|keys| Self { keys }).ok_or_else(|| {
            let problem = format!(
                "must be `whsec_` and the Base64 of at least {KEY_BYTES_MIN} bytes; \
                 make one with `echo whsec_$(openssl rand -base64 32)`"
            );
            Invalid::new("secret", problem)
        })
    }

    /// Without a secret there is no signature.
    pub fn headers(&self, id: &str, seconds: u64, body: &[u8]) -> Vec<(&'static str, String)> {
        let id = utf8_percent_encode(id, ESCAPED_IN_ID).to_string();
        let prefix = format!("{id}.{seconds}.");
        let mut headers = vec![("webhook-id", id), ("webhook-timestamp", seconds.to_string())];
        let signatures = Vec::from_iter(self.keys.iter().map(|key| {
            let mut signing = hmac::Context::with_key(key);
            signing.update(prefix.as_bytes());
            signing.update(body);
            format!("v1,{}", STANDARD.encode(signing.sign()))
        }));
        if !signatures.is_empty() {
            headers.push(("webhook-signature", signatures.join(" ")));
        }
        headers
    }
}

fn key(secret: &str) -> Option<hmac::Key> {
    let bytes = STANDARD.decode(secret.strip_prefix("whsec_")?).ok()?;
    (bytes.len() >= KEY_BYTES_MIN).then(|| hmac::Key::new(hmac::HMAC_SHA256, &bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_signature_matches_the_specifications_vector() {
        let signer = Signer::new(&["whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw".into()]).unwrap();
        let id = "msg_p5jXN8AQM9LWM0D4loKWxJek";
        assert_eq!(
            signer.headers(id, 1_614_265_330, br#"{"test": 2432232314}"#),
            [
                ("webhook-id", id.into()),
                ("webhook-timestamp", "1614265330".into()),
                ("webhook-signature", "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=".into()),
            ]
        );
    }

    #[test]
    fn a_weak_or_malformed_secret_is_refused() {
        for secret in ["", "whsec_", "whsec_c2hvcnQ=", "MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"] {
            assert!(Signer::new(&[secret.into()]).is_err(), "{secret}");
        }
    }
}
