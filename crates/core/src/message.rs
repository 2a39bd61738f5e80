//! A message as an application writes it.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;

use base64::Engine;
use base64::display::Base64Display;
use base64::engine::general_purpose::STANDARD;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;
use utoipa::ToSchema;
use utoipa::openapi::schema::{ArrayBuilder, OneOfBuilder};

use crate::address::Address;
use crate::invalid::{Invalid, check_count};
use crate::limits::{ADDRESSES_MAX, TRANSLATIONS_MAX};
use crate::locale::{check_locale, suiting};
use crate::target::Target;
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
    #[schema(schema_with = one_or_many_schema)]
    pub to: Vec<Target>,
    /// `text`, `binary`, `event`, `image`, `heartbeat`, or a name of your own. Follows the content if missing.
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub title: Option<String>,
    pub text: Option<String>,
    /// For e-mail only.
    pub html: Option<String>,
    /// For e-mail: mailboxes that get a copy.
    #[serde(default, deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    pub cc: Vec<String>,
    /// For e-mail.
    pub reply_to: Option<String>,
    /// For e-mail.
    pub attachments: Option<Vec<Attachment>>,
    /// Fills in whichever of `title`, `text` and `html` the message leaves out.
    pub template: Option<String>,
    /// What the template sees by name, besides `data`. It is not kept.
    #[schema(value_type = Option<Object>)]
    pub vars: Option<Box<RawValue>>,
    /// By language tag, for recipients whose profile has that `locale`. A template fills these in too.
    #[schema(value_type = Option<BTreeMap<String, Rendered>>)]
    pub translations: Option<Translations>,
    /// A text of 16 bytes or more that each mail has its own unsubscribe link in place of. A template's
    /// `unsubscribe_url` sets it.
    pub unsubscribe_placeholder: Option<String>,
    /// Where a click on the message leads.
    pub url: Option<String>,
    pub category: Option<String>,
    /// It goes out whatever the recipient has muted, and during quiet hours: for a password reset, say.
    pub required: Option<bool>,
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
    /// A queue or configured destination that gets a message of the type `ack` for each delivery made.
    pub ack_to: Option<Address>,
    /// A Protobuf message's `destination`, where that is not just its queue's name. It routes nothing.
    pub destination: Option<String>,
    /// A Protobuf message's own bytes, where it has a type, content or field that this build does not know.
    pub protobuf: Option<Binary>,
}

pub type Translations = BTreeMap<String, Rendered>;

/// What a person reads, in one language.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with any of title, text and html")]
pub struct Rendered {
    pub title: Option<String>,
    pub text: Option<String>,
    pub html: Option<String>,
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

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with name, content_type and content")]
pub struct Attachment {
    pub name: String,
    /// Default: `application/octet-stream`.
    pub content_type: Option<String>,
    pub content: Binary,
}

/// Bytes, which JSON carries as Base64.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Binary(pub Vec<u8>);

plain_schema!(Binary, [String], "Base64.");

impl Message {
    /// An empty message to one address, to fill in with struct update syntax.
    pub fn to(address: impl Into<Target>) -> Self {
        Self { to: vec![address.into()], ..Self::default() }
    }

    /// The most that it can count towards a batch's limit.
    pub fn deliveries_max(&self) -> usize {
        self.to.len().max(1) + self.cc.len()
    }

    pub fn parts(&mut self) -> [&mut Option<String>; 3] {
        [&mut self.title, &mut self.text, &mut self.html]
    }

    /// The category that its reader may unsubscribe from.
    pub fn category_to_leave(&self) -> Option<&str> {
        self.category.as_deref().filter(|_| self.required != Some(true))
    }

    /// Makes it read as it should to one person. Each part comes from the closest translation that has it.
    pub fn personalize(&mut self, locale: Option<&str>, unsubscribe_url: Option<&str>) {
        if let Some((all, locale)) = self.translations.take().zip(locale) {
            for tag in suiting(locale, all.keys().map(String::as_str)).into_iter().rev() {
                for (own, translated) in self.parts().into_iter().zip(all[tag].clone().parts()) {
                    *own = translated.take().or(own.take());
                }
            }
        }
        if let Some(placeholder) = self.unsubscribe_placeholder.take() {
            for part in self.parts().into_iter().flatten() {
                *part = part.replace(&placeholder, unsubscribe_url.unwrap_or_default());
            }
        }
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

impl Rendered {
    pub fn parts(&mut self) -> [&mut Option<String>; 3] {
        [&mut self.title, &mut self.text, &mut self.html]
    }

    /// Fills in the parts that the message leaves out or empty.
    pub fn fill(mut self, message: &mut Message) {
        for (own, rendered) in message.parts().into_iter().zip(self.parts()) {
            *own = own.take().filter(|own| !own.is_empty()).or(rendered.take());
        }
    }

    /// Call before [`Rendered::fill`]: a part that the message gives itself is not the template's to translate.
    pub fn fill_translation(mut self, locale: &str, message: &mut Message) {
        for (own, rendered) in message.parts().into_iter().zip(self.parts()) {
            rendered.take_if(|_| own.as_ref().is_some_and(|own| !own.is_empty()));
        }
        if self != Self::default() {
            message.translations.get_or_insert_default().entry(locale.into()).or_insert(self);
        }
    }
}

pub(crate) fn check_translations(translations: &Option<Translations>) -> Result<(), Invalid> {
    let Some(all) = translations else { return Ok(()) };
    check_count("translations", all.len(), TRANSLATIONS_MAX)?;
    all.keys().try_for_each(|tag| check_locale("translations", tag))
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

/// Reads a string or a list of them. Of a list that is too long it keeps enough to be refused.
pub fn one_or_many<'de, D, T>(deserializer: D) -> Result<Vec<T>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + for<'a> From<&'a str>,
{
    struct OneOrMany<T>(PhantomData<T>);

    impl<'de, T: Deserialize<'de> + for<'a> From<&'a str>> Visitor<'de> for OneOrMany<T> {
        type Value = Vec<T>;

        fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
            formatter.write_str("an address, or a list of them")
        }

        fn visit_str<E: de::Error>(self, address: &str) -> Result<Self::Value, E> {
            Ok(vec![address.into()])
        }

        fn visit_seq<A: SeqAccess<'de>>(self, addresses: A) -> Result<Self::Value, A::Error> {
            up_to_one_too_many(addresses, ADDRESSES_MAX)
        }

        fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<Self::Value, A::Error> {
            T::deserialize(MapAccessDeserializer::new(fields)).map(|one| vec![one])
        }

        fn visit_unit<E: de::Error>(self) -> Result<Self::Value, E> {
            Ok(Vec::new())
        }
    }

    deserializer.deserialize_any(OneOrMany(PhantomData))
}

/// Keeps enough of a list for its limit to refuse it. Millions of `{}` would otherwise take gigabytes.
pub fn up_to_one_too_many<'de, A: SeqAccess<'de>, T: Deserialize<'de>>(
    mut list: A,
    limit: usize,
) -> Result<Vec<T>, A::Error> {
    let mut kept = Vec::new();
    while let Some(element) = list.next_element()? {
        kept.push(element);
        if kept.len() > limit {
            while list.next_element::<IgnoredAny>()?.is_some() {}
            break;
        }
    }
    Ok(kept)
}

fn one_or_many_schema() -> OneOfBuilder {
    let address = <Target as utoipa::PartialSchema>::schema;
    OneOfBuilder::new().item(address()).item(ArrayBuilder::new().items(address())).description(
        Some("One address, or a list of up to 1,000. Required, except in a heartbeat."),
    )
}
