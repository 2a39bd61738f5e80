//! The little that a run reads of each delivery.

use std::fmt;

use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer};
use tidings_client::Token;
use tidings_core::Name;

use super::outgoing::NUMBER_DIGITS;

#[derive(Deserialize)]
pub struct Incoming {
    pub token: Token,
    pub late: bool,
    pub lane: Option<Name>,
    pub message: Marks,
}

#[derive(Deserialize)]
pub struct Marks {
    pub timestamp: i64,
    /// None if the message is not one of a run's.
    #[serde(rename = "text", default, deserialize_with = "leading_number")]
    pub number: Option<u32>,
}

fn leading_number<'de, D: Deserializer<'de>>(text: D) -> Result<Option<u32>, D::Error> {
    struct LeadingNumber;

    impl Visitor<'_> for LeadingNumber {
        type Value = Option<u32>;

        fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
            formatter.write_str("a text")
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
            Ok(text.get(..NUMBER_DIGITS).and_then(|digits| digits.parse().ok()))
        }
    }

    text.deserialize_str(LeadingNumber)
}
