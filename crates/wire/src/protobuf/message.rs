//! Turns a `common.Message` into a message, and back.

use std::collections::BTreeMap;

use prost::Message as _;
use serde_json::value::RawValue;
use tidings_core::address::Route;
use tidings_core::invalid::Invalid;
use tidings_core::limits::MESSAGE_BYTES_MAX;
use tidings_core::service::{HEARTBEAT, Routes};
use tidings_core::stored::Head;

use super::common::message_content::Content;
use super::common::{self, MessageType};
use super::fields::fields;
use super::{ProtobufError, given};
use crate::{Address, Binary, Image, Message, Timestamp};

const NAME: &str = "common.Message";

/// `message_id`, `timestamp` and `retry_count`. Tidings writes them, so kept bytes go without.
const SPLICED: [u32; 3] = [1, 2, 5];

const TYPES: [(MessageType, &str); 5] = [
    (MessageType::TextMessage, "text"),
    (MessageType::BinaryMessage, "binary"),
    (MessageType::CustomEvent, "event"),
    (MessageType::Heartbeat, HEARTBEAT),
    (MessageType::ImageMessage, "image"),
];

/// The highest field number that has a JSON form, in the message that these field numbers lead to.
fn last_known_field(path: &[u32]) -> Option<u32> {
    match path {
        [] => Some(7),
        [4] => Some(4),
        [4, 1 | 2] => Some(1),
        [4, 3] | [4, 3, 2] => Some(2),
        [4, 4] => Some(3),
        _ => None,
    }
}

/// Reads a bare `common.Message`.
pub fn read_message(bytes: &[u8], routes: &Routes) -> Result<Message, ProtobufError> {
    if bytes.is_empty() {
        return Err(ProtobufError::syntax(NAME, "it is empty"));
    }
    read_into(Message::default(), bytes, routes)
}

/// `message` holds what the envelope said, which goes before what the bytes say.
pub(super) fn read_into(
    mut message: Message,
    bytes: &[u8],
    routes: &Routes,
) -> Result<Message, ProtobufError> {
    // The exact limit is applied later. This one bounds what decoding may cost.
    if bytes.len() > 2 * MESSAGE_BYTES_MAX {
        let problem = "too large: the limit is 1 MiB; send a link instead";
        return Err(Invalid::too_large("message", problem).into());
    }
    let sent =
        common::Message::decode(bytes).map_err(|error| ProtobufError::syntax(NAME, error))?;
    let is_known = is_all_known(bytes, &[]);
    if !is_known && sent == common::Message::default() {
        return Err(ProtobufError::syntax(NAME, "it has none of that message's fields"));
    }

    let own_kind = message.kind.replace(name_of_type(sent.r#type));
    message.id = given(sent.message_id);
    message.timestamp = (sent.timestamp != 0).then_some(Timestamp(sent.timestamp));
    message.service = given(sent.source);
    if message.to.is_empty() {
        message.to.push(routes.resolve(&sent.destination).into());
    }
    if !matches!(&message.to[..], [to] if queue_name(to) == Some(&sent.destination)) {
        message.destination = Some(sent.destination);
    }
    if let Some(content) = sent.content.as_ref().and_then(|content| content.content.as_ref()) {
        read_content(content, &mut message);
    }

    let has_named_type = TYPES.iter().any(|(known, _)| *known as i32 == sent.r#type);
    // Under the envelope's own name for it, the type would be worked out from the content.
    let keeps_type = own_kind.as_deref().is_none_or(|kind| {
        sent.content.is_none()
            || type_named(kind).unwrap_or_else(|| type_of(sent.content.as_ref())) == sent.r#type
    });
    if !(is_known && has_named_type && keeps_type && write_content(&message) == sent.content) {
        let kept = fields(bytes).flatten().filter(|field| !SPLICED.contains(&field.number));
        message.protobuf = Some(Binary(kept.flat_map(|field| field.whole).copied().collect()));
    }
    message.kind = own_kind.or(message.kind);
    Ok(message)
}

fn is_all_known(bytes: &[u8], path: &[u32]) -> bool {
    let Some(last) = last_known_field(path) else { return true };
    fields(bytes).flatten().all(|field| {
        let inside = |payload| is_all_known(payload, &[path, &[field.number]].concat());
        field.number <= last && field.payload.is_none_or(inside)
    })
}

fn read_content(content: &Content, message: &mut Message) {
    match content {
        Content::Text(text) => message.text = Some(text.text.clone()),
        Content::Binary(binary) => message.binary = Some(Binary(binary.data.clone())),
        Content::Custom(event) => {
            message.event = Some(event.event_type.clone());
            if message.data.is_none() && !event.params.is_empty() {
                message.data = serde_json::value::to_raw_value(&event.params).ok();
            }
        }
        Content::Image(image) => {
            let size = |pixels| u32::try_from(pixels).ok().filter(|pixels| *pixels != 0);
            let (width, height) = (size(image.width), size(image.height));
            message.image = Some(Image { url: image.url.clone(), width, height });
        }
    }
}

/// Writes a stored message as the `common.Message` of one attempt to reach `to`.
pub fn write_message(head: &Head, message: &Message, to: &Address, attempt: u32) -> Vec<u8> {
    let kept = message.protobuf.as_ref().and_then(|kept| splice(&kept.0, head, attempt));
    kept.unwrap_or_else(|| {
        let content = write_content(message);
        let destination = message.destination.as_deref().or(queue_name(to)).unwrap_or(to.as_str());
        let whole = common::Message {
            r#type: type_named(kind_of(message)).unwrap_or_else(|| type_of(content.as_ref())),
            content,
            source: message.service.clone().unwrap_or_default(),
            destination: destination.to_owned(),
            ..spliced_fields(head, attempt)
        };
        whole.encode_to_vec()
    })
}

/// Makes kept bytes whole again, in field order. `None` if a JSON sender gave something else as `protobuf`.
pub(crate) fn splice(kept: &[u8], head: &Head, attempt: u32) -> Option<Vec<u8>> {
    common::Message::decode(kept).ok()?;
    let own = spliced_fields(head, attempt).encode_to_vec();
    let mut bytes = Vec::with_capacity(kept.len() + own.len());
    let mut own = fields(&own).flatten().peekable();
    for field in fields(kept).flatten().filter(|field| !SPLICED.contains(&field.number)) {
        while let Some(earlier) = own.next_if(|own| own.number < field.number) {
            bytes.extend_from_slice(earlier.whole);
        }
        bytes.extend_from_slice(field.whole);
    }
    own.for_each(|later| bytes.extend_from_slice(later.whole));
    Some(bytes)
}

fn spliced_fields(head: &Head, attempt: u32) -> common::Message {
    common::Message {
        message_id: head.id.to_string(),
        timestamp: head.timestamp.0,
        retry_count: attempt.saturating_sub(1).try_into().unwrap_or(i32::MAX),
        ..common::Message::default()
    }
}

/// There is room for one content: the type's own, or else the first that the message has.
fn write_content(message: &Message) -> Option<common::MessageContent> {
    let kind = kind_of(message);
    let event = |name: &str| {
        Content::Custom(common::CustomEvent { event_type: name.into(), params: params(message) })
    };
    let content = [kind, "binary", "event", "image", "text"].into_iter().find_map(|kind| {
        Some(match kind {
            "text" => Content::Text(common::TextContent { text: message.text.clone()? }),
            "binary" => Content::Binary(common::BinaryContent { data: message.binary.clone()?.0 }),
            "event" => event(message.event.as_ref()?),
            "image" => {
                let Image { url, width, height } = message.image.clone()?;
                let [width, height] = [width, height]
                    .map(|pixels| pixels.unwrap_or(0).try_into().unwrap_or(i32::MAX));
                Content::Image(common::ImageContent { url, width, height })
            }
            _ => return None,
        })
    });
    // A type that has only a name, such as an ack, is an event of that name.
    let content = content.or_else(|| type_named(kind).is_none().then(|| event(kind)))?;
    Some(common::MessageContent { content: Some(content) })
}

/// The members of `data`. One that is not a string stays JSON text.
fn params(message: &Message) -> BTreeMap<String, String> {
    let members: Option<BTreeMap<String, &RawValue>> =
        message.data.as_ref().and_then(|data| serde_json::from_str(data.get()).ok());
    let text = |json: &str| serde_json::from_str(json).unwrap_or_else(|_| json.to_owned());
    members.into_iter().flatten().map(|(name, value)| (name, text(value.get()))).collect()
}

fn kind_of(message: &Message) -> &str {
    message.kind.as_deref().unwrap_or_default()
}

fn name_of_type(number: i32) -> String {
    let known = TYPES.iter().find(|(known, _)| *known as i32 == number);
    known.map_or_else(|| number.to_string(), |(_, name)| (*name).to_owned())
}

pub(super) fn type_named(kind: &str) -> Option<i32> {
    let known = TYPES.iter().find(|(_, name)| *name == kind).map(|(known, _)| *known as i32);
    known.or_else(|| kind.parse().ok().filter(|number| name_of_type(*number) == kind))
}

fn type_of(content: Option<&common::MessageContent>) -> i32 {
    let known = match content.and_then(|content| content.content.as_ref()) {
        Some(Content::Text(_)) | None => MessageType::TextMessage,
        Some(Content::Binary(_)) => MessageType::BinaryMessage,
        Some(Content::Custom(_)) => MessageType::CustomEvent,
        Some(Content::Image(_)) => MessageType::ImageMessage,
    };
    known.into()
}

fn queue_name(address: &Address) -> Option<&str> {
    match address.route() {
        Route::Queue { name } => Some(name),
        _ => None,
    }
}
