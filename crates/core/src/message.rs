//! A message as an application writes it.

use std::fmt;

use base64::Engine;
use base64::display::Base64Display;
use base64::engine::general_purpose::STANDARD;
use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;
use utoipa::ToSchema;
use utoipa::openapi::schema::{ArrayBuilder, OneOfBuilder};

use crate::address::Address;
use crate::text::{self, plain_schema};
use crate::time::{Span, Time, Timestamp};

/// What an application hands to Tidings. Only `to` is required.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a message, as a JSON object")]
pub struct Message {
    /// Up to 200 bytes. The same id sent again adds nothing. Made by Tidings if missing or empty.
    pub id: Option<String>,
    #[serde(default, deserialize_with = "one_or_many")]
    #[schema(schema_with = one_or_many_schema, required)]
    pub to: Vec<Address>,
    /// `text`, `binary`, `event`, `image`, or a name of your own. Follows the content if missing.
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub title: Option<String>,
    pub text: Option<String>,
    /// Where a click on the message leads.
    pub url: Option<String>,
    pub category: Option<String>,
    /// Any JSON, handed on unchanged.
    #[schema(value_type = Option<serde_json::Value>)]
    pub data: Option<Box<RawValue>>,
    pub sender: Option<Box<Sender>>,
    pub binary: Option<Binary>,
    /// An event's name. Its parameters are `data`.
    pub event: Option<String>,
    pub image: Option<Image>,
    /// The sending service's name.
    pub service: Option<String>,
    /// Deliveries with the same key and destination form a lane, and keep their order.
    pub order_key: Option<String>,
    /// The sender's time. It orders, and never delays. Default: the time of accept.
    pub timestamp: Option<Timestamp>,
    /// Not before this long after accept.
    pub delay: Option<Span>,
    /// Not before this time.
    pub send_at: Option<Time>,
    /// If not delivered this long after it was due, it ends as `expired`. A broadcast or topic
    /// message can be collected for this long, by default 30 days.
    pub ttl: Option<Span>,
    /// An inbox item removes itself this long after it was due. Default: it stays until deleted.
    pub remove_after: Option<Span>,
}

/// Whom a message is from, as an inbox shows it.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with any of id, kind, name and photo")]
pub struct Sender {
    pub id: Option<String>,
    pub kind: Option<String>,
    pub name: Option<String>,
    /// A picture's URL.
    pub photo: Option<String>,
}

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with url, and width and height if known")]
pub struct Image {
    pub url: String,
    pub width: Option<u32>,
    pub height: Option<u32>,
}

/// Bytes, which JSON carries as Base64.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Binary(pub Vec<u8>);

plain_schema!(Binary, [String], "Base64.");

impl Message {
    /// An empty message to one address, to fill in with struct update syntax.
    pub fn to(address: impl Into<Address>) -> Self {
        Self { to: vec![address.into()], ..Self::default() }
    }

    /// The type of a message that names none.
    pub(crate) fn kind_of_content(&self) -> &'static str {
        match self {
            Self { binary: Some(_), .. } => "binary",
            Self { event: Some(_), .. } => "event",
            Self { image: Some(_), .. } => "image",
            _ => "text",
        }
    }
}

impl Sender {
    /// Takes each missing part from `system`.
    pub fn or(self, system: &Self) -> Self {
        Self {
            id: self.id.or_else(|| system.id.clone()),
            kind: self.kind.or_else(|| system.kind.clone()),
            name: self.name.or_else(|| system.name.clone()),
            photo: self.photo.or_else(|| system.photo.clone()),
        }
    }
}

impl std::str::FromStr for Binary {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        STANDARD
            .decode(text)
            .map(Self)
            .map_err(|error| format!("not Base64 with padding ({error})"))
    }
}

impl Serialize for Binary {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&Base64Display::new(&self.0, &STANDARD))
    }
}

impl<'de> Deserialize<'de> for Binary {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        text::parse(deserializer, "a Base64 string")
    }
}

fn one_or_many<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Address>, D::Error> {
    struct OneOrMany;

    impl<'de> Visitor<'de> for OneOrMany {
        type Value = Vec<Address>;

        fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
            formatter.write_str("an address such as \"inbox:alice\", or a list of them")
        }

        fn visit_str<E: de::Error>(self, address: &str) -> Result<Self::Value, E> {
            Ok(vec![address.into()])
        }

        fn visit_seq<A: SeqAccess<'de>>(self, addresses: A) -> Result<Self::Value, A::Error> {
            Vec::deserialize(de::value::SeqAccessDeserializer::new(addresses))
        }

        fn visit_unit<E: de::Error>(self) -> Result<Self::Value, E> {
            Ok(Vec::new())
        }
    }

    deserializer.deserialize_any(OneOrMany)
}

fn one_or_many_schema() -> OneOfBuilder {
    let address = <Address as utoipa::PartialSchema>::schema;
    OneOfBuilder::new()
        .item(address())
        .item(ArrayBuilder::new().items(address()))
        .description(Some("One address, or a list of up to 1,000."))
}
