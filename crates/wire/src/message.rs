//! Messages on their way in and out.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use tidings_core::limits::BATCH_DELIVERIES_MAX;
use tidings_core::message::up_to_one_too_many;
use tidings_core::stored::{Damaged, StoredMessage};
use utoipa::ToSchema;

use crate::json::member;
use crate::{
    Accepted, Address, Attachment, Binary, Image, Message, Rendered, Sender, Span, Target, Time,
    protobuf,
};

/// Stored whole or not at all. Up to 10,000 deliveries.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with a list of `messages`")]
pub struct Batch {
    #[serde(deserialize_with = "bounded_messages")]
    pub messages: Vec<Message>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct BatchResults {
    /// In the order of the messages.
    pub results: Vec<Accepted>,
}

/// A message as Tidings holds it: what was sent, with `id`, `type` and `timestamp` filled in.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Received {
    pub id: String,
    /// Milliseconds.
    pub timestamp: i64,
    pub to: Vec<Target>,
    #[serde(rename = "type")]
    pub kind: String,
    pub title: Option<String>,
    pub text: Option<String>,
    pub html: Option<String>,
    pub cc: Option<Vec<String>>,
    pub reply_to: Option<String>,
    pub attachments: Option<Vec<Attachment>>,
    /// The template that filled it in.
    pub template: Option<String>,
    /// By language tag.
    pub translations: Option<BTreeMap<String, Rendered>>,
    /// Each mail has its own unsubscribe link in place of this text.
    pub unsubscribe_placeholder: Option<String>,
    pub url: Option<String>,
    pub category: Option<String>,
    pub required: Option<bool>,
    #[schema(value_type = Option<serde_json::Value>)]
    pub data: Option<Box<RawValue>>,
    pub sender: Option<Box<Sender>>,
    pub binary: Option<Binary>,
    pub event: Option<String>,
    pub image: Option<Image>,
    pub service: Option<String>,
    pub order_key: Option<String>,
    pub delay: Option<Span>,
    pub send_at: Option<Time>,
    pub ttl: Option<Span>,
    pub remove_after: Option<Span>,
    pub ack_to: Option<Address>,
    /// A Protobuf message's `destination`, where that is not just its queue's name.
    pub destination: Option<String>,
    /// A Protobuf message's own bytes, where it has a type, content or field that this build does not know.
    pub protobuf: Option<Binary>,
}

impl Received {
    /// A stored message as one attempt sees it: the bytes in `protobuf` hold the `retry_count`.
    pub fn for_attempt(message: &StoredMessage, attempt: u32) -> Result<Self, Damaged> {
        let mut json = Vec::new();
        Self::write_json(message, attempt, &mut json)?;
        serde_json::from_slice(&json).map_err(|_| Damaged)
    }

    /// Writes a stored message in this form. Its body is JSON already, and is copied as it is.
    pub fn write_json(
        message: &StoredMessage,
        attempt: u32,
        json: &mut Vec<u8>,
    ) -> Result<(), Damaged> {
        let members = message.body()?.strip_prefix(b"{").ok_or(Damaged)?;
        member(json, "{\"id\":", &message.head.id);
        member(json, ",\"timestamp\":", &message.head.timestamp);
        json.push(b',');
        let spliced = split_off_protobuf(members).and_then(|(before, kept)| {
            Some((before, protobuf::splice(&kept.0, &message.head, attempt)?))
        });
        match spliced {
            Some((before, whole)) => {
                json.extend_from_slice(before);
                member(json, PROTOBUF_MEMBER, &Binary(whole));
                json.push(b'}');
            }
            None => json.extend_from_slice(members),
        }
        Ok(())
    }
}

const PROTOBUF_MEMBER: &str = ",\"protobuf\":";

/// `protobuf` is a body's last member, so it is found without parsing the others.
fn split_off_protobuf(members: &[u8]) -> Option<(&[u8], Binary)> {
    let mut parts = members.strip_suffix(b"\"}")?.rsplitn(2, |byte| *byte == b'"');
    let base64 = parts.next()?;
    let before = parts.next()?.strip_suffix(PROTOBUF_MEMBER.as_bytes())?;
    Some((before, str::from_utf8(base64).ok()?.parse().ok()?))
}

impl TryFrom<&StoredMessage> for Received {
    type Error = Damaged;

    fn try_from(message: &StoredMessage) -> Result<Self, Damaged> {
        Self::for_attempt(message, 1)
    }
}

fn bounded_messages<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Message>, D::Error> {
    struct Messages;

    impl<'de> Visitor<'de> for Messages {
        type Value = Vec<Message>;

        fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
            formatter.write_str("a list of messages")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
            up_to_one_too_many(list, BATCH_DELIVERIES_MAX)
        }
    }

    deserializer.deserialize_seq(Messages)
}

#[cfg(test)]
mod tests {
    use tidings_core::number::Number;
    use tidings_core::submission::Submission;
    use utoipa::PartialSchema;

    use super::*;
    use crate::Timestamp;

    fn fields<T: PartialSchema>() -> Vec<String> {
        let schema = serde_json::to_value(T::schema()).unwrap();
        schema["properties"].as_object().unwrap().keys().cloned().collect()
    }

    #[test]
    fn every_field_that_can_be_sent_can_be_received_except_vars() {
        let mut sent = fields::<Message>();
        sent.retain(|field| field != "vars");
        assert_eq!(fields::<Received>(), sent);
    }

    #[test]
    fn data_comes_back_as_it_was_written() {
        let data = r#"{"z": 123456789012345678901234567890, "a": 1.50}"#;
        let json = format!(r#"{{"id": "a\"b", "to": "queue:q", "data": {data}}}"#);
        let submission =
            Submission::new(serde_json::from_str(&json).unwrap(), || "".into()).unwrap();
        let received =
            Received::try_from(&StoredMessage::new(&submission, Number(1), Timestamp(3))).unwrap();
        assert_eq!((received.id.as_str(), received.timestamp), ("a\"b", 3));
        assert_eq!(received.data.unwrap().get(), data);
    }
}
