//! A worker's proof that it holds a lease.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::display::Base64Display;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::number::Number;
use crate::text::{self, excerpt, plain_schema};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Token {
    pub delivery: Number,
    /// Differs from lease to lease, so that a late answer changes nothing.
    pub nonce: u32,
}

plain_schema!(Token, [String], "Stands for one lease of one delivery.");

/// Leads every token, so that one is never mistaken for a command-line flag.
const PREFIX: &str = "t_";

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a token; pass the `token` of a pulled delivery, unchanged")]
pub struct NotAToken(String);

impl fmt::Display for Token {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let packed = (u128::from(self.delivery.0) << 32 | u128::from(self.nonce)).to_be_bytes();
        formatter.write_str(PREFIX)?;
        Base64Display::new(&packed[4..], &URL_SAFE_NO_PAD).fmt(formatter)
    }
}

impl FromStr for Token {
    type Err = NotAToken;

    fn from_str(text: &str) -> Result<Self, NotAToken> {
        let mut bytes = [0; 16];
        text.strip_prefix(PREFIX)
            .filter(|code| URL_SAFE_NO_PAD.decode_slice(code, &mut bytes[4..]) == Ok(12))
            .map(|_| u128::from_be_bytes(bytes))
            .map(|packed| Self { delivery: Number((packed >> 32) as u64), nonce: packed as u32 })
            .filter(|token| token.delivery <= Number::MAX)
            .ok_or_else(|| NotAToken(excerpt(text).into()))
    }
}

impl Serialize for Token {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Token {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        text::parse(deserializer, "the token of a pulled delivery")
    }
}
