//! Recipients' tokens: HS256 JWTs, which an application may also sign itself.

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use serde::{Deserialize, Serialize};
use tidings_core::time::{Span, Time};
use tidings_wire::InboxToken;

use crate::problem::{Kind, Refusal, Result};

pub struct Tokens {
    signing: EncodingKey,
    checking: DecodingKey,
    rules: Validation,
}

#[derive(Clone, Serialize, Deserialize)]
struct Claims<Seconds> {
    sub: String,
    exp: Seconds,
}

/// What a valid token opens, and until when.
#[derive(Clone)]
pub struct Grant {
    pub recipient: String,
    pub expires_at: Time,
}

impl Tokens {
    /// Fails if the secret is empty.
    pub fn new(secret: &[u8]) -> jsonwebtoken::errors::Result<Self> {
        let mut rules = Validation::new(Algorithm::HS256);
        rules.set_required_spec_claims(&["sub", "exp"]);
        // `exp` is checked below, to the millisecond. The library's leeway is left for `nbf`.
        (rules.validate_exp, rules.validate_nbf) = (false, true);
        Ok(Self {
            signing: EncodingKey::from_secret(secret)?,
            checking: DecodingKey::from_secret(secret)?,
            rules,
        })
    }

    pub(crate) fn sign(&self, recipient: String, now: Time, lifetime: Span) -> Result<InboxToken> {
        // A token holds whole seconds, and lives no shorter than was asked.
        let exp = ((now + lifetime).0 + 999) / 1_000;
        let token = jsonwebtoken::encode(
            &Header::default(),
            &Claims { sub: recipient, exp },
            &self.signing,
        );
        let token = token.map_err(|error| Refusal::new(Kind::Fault, error))?;
        Ok(InboxToken { token, expires_at: Time(exp * 1_000) })
    }

    pub(crate) fn check(&self, token: &str, now: Time) -> Result<Grant> {
        let refuse = |problem| Refusal::new(Kind::Unauthorized, problem);
        let decoded = jsonwebtoken::decode::<Claims<f64>>(token, &self.checking, &self.rules)
            .map_err(|error| {
                refuse(match error.kind() {
                    ErrorKind::InvalidSignature => {
                        "the token was not signed with this server's secret"
                    }
                    ErrorKind::ImmatureSignature => "the token's `nbf` is still to come",
                    ErrorKind::InvalidAudience => {
                        "the token has an `aud`, and so is meant for another service"
                    }
                    _ if token.contains('.') => {
                        "the token is not an HS256 JWT with a string `sub` and a numeric `exp`"
                    }
                    _ => "`Authorization` holds neither a key of this server's nor a recipient's token",
                })
            })?;
        let expires_at = Time((decoded.claims.exp * 1_000.0) as i64);
        if now >= expires_at {
            return Err(refuse("the token has expired; get a new one"));
        }
        // Read as seconds, a time in milliseconds would make a token that never expires.
        if expires_at > now + tidings_core::limits::SPAN_MAX + Span::days(1) {
            return Err(refuse(
                "the token's `exp` is more than ten years away; give it in seconds since 1970",
            ));
        }
        Ok(Grant { recipient: decoded.claims.sub, expires_at })
    }
}
