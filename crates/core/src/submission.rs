//! Checks a message, and makes it ready to store.
//!
//! This is the costly part of accepting. It needs no store, so it runs before the commit.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use xxhash_rust::xxh3::xxh3_64;

use crate::Name;
use crate::ack::ACK;
use crate::address::Address;
use crate::fingerprint::fingerprint;
use crate::invalid::{Invalid, check_count, check_name, check_text};
use crate::limits::{
    ADDRESSES_MAX, BATCH_BYTES_MAX, BATCH_DELIVERIES_MAX, MESSAGE_BYTES_MAX, PLACE_BYTES_MAX,
};
use crate::message::{Binary, Message, check_translations};
use crate::service::HEARTBEAT;
use crate::target::Target;
use crate::time::{Span, Time, Timestamp};

const PLACEHOLDER_BYTES_MIN: usize = 16;

/// A valid message: its body, and the fields that the rules look at.
#[derive(Debug, Clone)]
pub struct Submission {
    pub id: Arc<str>,
    pub fingerprint: u64,
    /// The message as JSON, without `id` and `timestamp`.
    pub body: Bytes,
    /// Taken here, where it holds up no commit.
    pub(crate) body_hash: u64,
    pub to: Vec<Target>,
    pub kind: Name,
    pub service: Option<Name>,
    pub order_key: Option<Name>,
    pub category: Option<Name>,
    pub is_required: bool,
    /// Why the configuration does not allow it. It may still be a duplicate of a message that an
    /// earlier configuration allowed.
    pub objection: Option<Box<Invalid>>,
    pub timestamp: Option<Timestamp>,
    pub ttl: Option<Span>,
    pub remove_after: Option<Span>,
    pub ack_to: Option<Address>,
    delay: Option<Span>,
    send_at: Option<Time>,
}

/// The answer to a send.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Accepted {
    #[schema(value_type = String)]
    pub id: Arc<str>,
    /// Tidings had this message already, and added nothing.
    pub duplicate: bool,
}

impl Submission {
    /// `make_id` names a message that came without an id.
    pub fn new(message: Message, make_id: impl FnOnce() -> Arc<str>) -> Result<Self, Invalid> {
        Self::completed(message, make_id, |_| Ok(Vec::new()))
    }

    /// `complete` applies the configuration, after the fingerprint is taken: it may fill in the
    /// message, and returns further addresses to deliver to.
    pub fn completed(
        mut message: Message,
        make_id: impl FnOnce() -> Arc<str>,
        complete: impl FnOnce(&mut Message) -> Result<Vec<Address>, Invalid>,
    ) -> Result<Self, Invalid> {
        let id = message.id.take().filter(|id| !id.is_empty()).map_or_else(make_id, Arc::from);
        check_name("id", &id)?;
        let timestamp = message.timestamp.take();
        let to = match std::mem::take(&mut message.to) {
            _ if message.kind.as_deref() == Some(HEARTBEAT) => Vec::new(),
            to => distinct_addresses(to)?,
        };
        message.ack_to.take_if(|ack_to| ack_to.as_str().is_empty());
        // Only a way to spell `to`, and so no part of the fingerprint.
        let destination = message.destination.take();
        destination.iter().try_for_each(|text| check_text("destination", text, PLACE_BYTES_MAX))?;
        if message.delay.is_some() && message.send_at.is_some() {
            return Err(Invalid::new("delay", "give either `delay` or `send_at`, not both"));
        }
        check_lifetime("ttl", message.ttl)?;
        check_lifetime("remove_after", message.remove_after)?;
        check_translations(&message.translations)?;
        message.required.take_if(|required| !*required);
        if message
            .unsubscribe_placeholder
            .as_ref()
            .is_some_and(|text| text.len() < PLACEHOLDER_BYTES_MIN)
        {
            return Err(Invalid::new(
                "unsubscribe_placeholder",
                "too short to be told from other text; give 16 bytes or more",
            ));
        }
        let kind = optional_name("type", &mut message.kind)?;
        let kind = kind.unwrap_or_else(|| message.kind_of_content().into());
        message.kind.get_or_insert_with(|| kind.to_string());
        let service = optional_name("service", &mut message.service)?;
        let order_key = optional_name("order_key", &mut message.order_key)?;
        let category = optional_name("category", &mut message.category)?;

        let (data, vars) = (message.data.take(), message.vars.take());
        let raw_bytes: usize =
            [&data, &vars].into_iter().flatten().map(|json| json.get().len()).sum();
        let mut json =
            Vec::with_capacity(128 + message.text.as_ref().map_or(0, String::len) + raw_bytes);
        encode(&message, &mut json)?;
        check_size(&message, json.len() + raw_bytes)?;
        let fingerprint = fingerprint(&json, &to, data.as_deref(), vars.as_deref())?;

        (message.to, message.data, message.vars) = (to, data, vars);
        message.destination = destination;
        let further = complete(&mut message);
        message.vars = None;
        encode(&message, &mut json)?;
        let objection = further
            .and_then(|further| {
                if message.template.is_some() {
                    check_size(&message, json.len())?;
                }
                if !further.is_empty() {
                    let named = message.to.iter().cloned();
                    // A copy to a mailbox that is named already keeps that one's terms.
                    let further = further.into_iter().filter(|copy| {
                        !message.to.iter().any(|to| to.identity() == copy.identity())
                    });
                    message.to =
                        distinct_addresses(named.chain(further.map(Target::from)).collect())?;
                }
                Ok(())
            })
            .err();
        let Message { to, ttl, remove_after, ack_to, delay, send_at, required, .. } = message;
        let (body_hash, body) = (xxh3_64(&json), json.into());
        Ok(Self {
            id,
            fingerprint,
            body,
            body_hash,
            to,
            ack_to: ack_to.filter(|_| kind != ACK),
            kind,
            service,
            order_key,
            category,
            is_required: required.is_some(),
            objection: objection.map(Box::new),
            timestamp,
            ttl,
            remove_after,
            delay,
            send_at,
        })
    }

    /// Checks a whole batch. An error names the message's index.
    pub fn batch(
        messages: Vec<Message>,
        submit: impl Fn(Message) -> Result<Self, Invalid>,
    ) -> Result<Vec<Self>, Invalid> {
        let deliveries: usize = messages.iter().map(Message::deliveries_max).sum();
        if deliveries > BATCH_DELIVERIES_MAX {
            let problem = format!(
                "too many deliveries: the limit for a batch is {BATCH_DELIVERIES_MAX}; split it up"
            );
            return Err(Invalid::too_large("messages", problem));
        }
        let (mut batch, mut bytes) = (Vec::with_capacity(messages.len()), 0);
        for (index, message) in messages.into_iter().enumerate() {
            let submission = submit(message).map_err(|invalid| invalid.in_batch(index))?;
            bytes += submission.body.len();
            if bytes > BATCH_BYTES_MAX {
                return Err(Invalid::too_large(
                    "messages",
                    "more than 64 MiB once their templates are filled in; split them up",
                ));
            }
            batch.push(submission);
        }
        Ok(batch)
    }

    pub fn is_heartbeat(&self) -> bool {
        self.kind == HEARTBEAT
    }

    pub fn due_at(&self, to: &Target, now: Time) -> Time {
        let own_delay = to.terms.as_ref().and_then(|terms| terms.delay).unwrap_or_default();
        self.send_at.unwrap_or(now + self.delay.unwrap_or_default()) + own_delay
    }
}

pub(crate) fn check_lifetime(field: &str, span: Option<Span>) -> Result<(), Invalid> {
    match span {
        Some(Span::ZERO) => {
            Err(Invalid::new(field, "zero would end it at once; leave it out for no limit"))
        }
        _ => Ok(()),
    }
}

fn distinct_addresses(mut to: Vec<Target>) -> Result<Vec<Target>, Invalid> {
    if to.is_empty() {
        return Err(Invalid::new("to", "missing; give an address such as \"inbox:alice\""));
    }
    check_count("to", to.len(), ADDRESSES_MAX)?;
    to.iter().try_for_each(|target| target.check(&to))?;
    if to.len() > 1 {
        let mut distinct = Vec::with_capacity(to.len());
        let mut seen = HashMap::with_capacity(to.len());
        for target in &to {
            match seen.insert(target.distinction(), &target.terms) {
                None => distinct.push(target.clone()),
                Some(terms) if *terms == target.terms => {}
                Some(_) => {
                    let problem = format!(
                        "{:?} is there twice, on different terms; give it once",
                        target.as_str()
                    );
                    return Err(Invalid::new("to", problem));
                }
            }
        }
        to = distinct;
    }
    Ok(to)
}

/// Many languages cannot tell an empty string from a missing one, so neither does Tidings.
fn optional_name(field: &str, value: &mut Option<String>) -> Result<Option<Name>, Invalid> {
    value.take_if(|name| name.is_empty());
    value.as_deref().map(|name| check_name(field, name).map(|()| name.into())).transpose()
}

fn encode(message: &Message, json: &mut Vec<u8>) -> Result<(), Invalid> {
    json.clear();
    serde_json::to_writer(json, message).map_err(|error| Invalid::new("message", error))
}

/// `bytes` is the length of the message as JSON.
fn check_size(message: &Message, bytes: usize) -> Result<(), Invalid> {
    let in_base64 = |bytes: &Binary| bytes.0.len().div_ceil(3) * 4;
    let attached = message.attachments.iter().flatten().map(|one| &one.content);
    let encoded: usize =
        attached.chain(&message.binary).chain(&message.protobuf).map(in_base64).sum();
    // Bytes count as themselves, and a Protobuf message does not count twice.
    let [binary, protobuf] = [&message.binary, &message.protobuf]
        .map(|bytes| bytes.as_ref().map_or(0, |bytes| bytes.0.len()));
    let bytes = (bytes.saturating_sub(encoded) + binary).max(protobuf);
    if bytes <= MESSAGE_BYTES_MAX {
        return Ok(());
    }
    let problem = format!(
        "too large at {} KiB, and the limit is 1 MiB; send a link instead",
        bytes.div_ceil(1024)
    );
    Err(Invalid::too_large("message", problem))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn submit(json: &str) -> Result<Submission, Invalid> {
        Submission::new(serde_json::from_str(json).unwrap(), || "made".into())
    }

    fn same(one: &str, other: &str) -> bool {
        submit(one).unwrap().fingerprint == submit(other).unwrap().fingerprint
    }

    fn with_data(data: &str) -> String {
        format!(r#"{{"to": "queue:q", "data": {data}}}"#)
    }

    #[test]
    fn a_retry_spelled_another_way_is_the_same_message() {
        assert!(same(
            r#"{"to": ["inbox:a", "inbox:b"], "timestamp": 1, "ttl": "60s", "title": null}"#,
            r#"{"ttl": "1m", "timestamp": 2, "to": ["inbox:b", "inbox:a", "inbox:b"]}"#,
        ));
        assert!(same(
            &with_data(r#"{"a": [1, "é"], "b": 2}"#),
            &with_data(r#"{"b":2,"a":[1,"\u00e9"]}"#)
        ));
    }

    #[test]
    fn other_addresses_or_content_make_another_message() {
        assert!(!same(r#"{"to": "inbox:a"}"#, r#"{"to": "inbox:b"}"#));
        assert!(!same(r#"{"to": "inbox:a", "text": "x"}"#, r#"{"to": "inbox:a", "title": "x"}"#));
        for (one, other) in [
            ("[1, 2]", "[2, 1]"),
            ("1", r#""1""#),
            ("[]", "{}"),
            (r#"{"a": 1, "b": 2}"#, r#"{"a": 2, "b": 1}"#),
            ("123456789012345678901234567890", "123456789012345678901234567891"),
        ] {
            assert!(!same(&with_data(one), &with_data(other)), "{one} and {other}");
        }
    }

    #[test]
    fn data_may_nest_to_the_limit_and_no_deeper() {
        let nested = |depth| with_data(&("[".repeat(depth) + &"]".repeat(depth)));
        assert!(submit(&nested(64)).is_ok());
        assert_eq!(submit(&nested(65)).unwrap_err().field, "data");
        assert_eq!(submit(&nested(100_000)).unwrap_err().field, "data");
    }

    #[test]
    fn the_type_follows_the_content() {
        let kind = |fields| submit(&format!(r#"{{"to": "queue:q", {fields}}}"#)).unwrap().kind;
        assert_eq!(kind(r#""text": "hi""#), "text");
        assert_eq!(kind(r#""binary": "AAE=""#), "binary");
        assert_eq!(kind(r#""event": "joined", "type": """#), "event");
        assert_eq!(kind(r#""image": {"url": "u"}"#), "image");
        assert_eq!(kind(r#""image": {"url": "u"}, "type": "sticker""#), "sticker");
    }
}
