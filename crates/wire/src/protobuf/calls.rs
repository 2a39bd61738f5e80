//! The requests and answers of `tidings.v1`.

use std::fmt::Display;
use std::str::FromStr;

use prost::Message as _;
use serde_json::value::RawValue;
use tidings_core::invalid::Invalid;
use tidings_core::limits::{BATCH_DELIVERIES_MAX, SETTLE_TOKENS_MAX};
use tidings_core::service::Routes;
use tidings_core::stored::{Damaged, StoredMessage};

use super::fields::fields;
use super::message::{read_into, type_named, write_message};
use super::{ProtobufError, given, v1};
use crate::{
    Accepted, Address, Failure, Message, Pull, Rendered, Settle, Target, Terms, Token, Unless,
};

/// More than any valid request has. Millions of empty ones would take gigabytes to decode.
const FIELDS_MAX: usize = 2 * SETTLE_TOKENS_MAX;

const UNLESS: [(Unless, &str); 2] = [(Unless::Read, "read"), (Unless::Seen, "seen")];

/// Reads a `SendRequest`. Of one that is too long it keeps enough to be refused.
pub fn read_batch(bytes: &[u8], routes: &Routes) -> Result<Vec<Message>, ProtobufError> {
    const NAME: &str = "tidings.v1.SendRequest";
    let mut messages = Vec::new();
    for field in fields(bytes) {
        let field = field.map_err(|error| ProtobufError::syntax(NAME, error))?;
        if field.number == 1 && messages.len() <= BATCH_DELIVERIES_MAX {
            let message = read_envelope(field.payload.unwrap_or_default(), routes);
            messages.push(message.map_err(|error| error.in_batch(messages.len()))?);
        }
    }
    if messages.is_empty() {
        return Err(ProtobufError::syntax(NAME, "it is empty: it has no `messages`"));
    }
    Ok(messages)
}

fn read_envelope(bytes: &[u8], routes: &Routes) -> Result<Message, ProtobufError> {
    const NAME: &str = "tidings.v1.Envelope";
    let envelope: v1::Envelope = decode(NAME, bytes)?;
    if envelope.message.is_empty() && envelope.to.is_empty() && envelope.targets.is_empty() {
        return Err(ProtobufError::syntax(NAME, "it has neither `message` nor `to`"));
    }
    let plain = envelope.to.into_iter().map(|address| Ok(address.into()));
    let translations = envelope.translations.into_iter().map(|(locale, parts)| {
        let v1::Translation { title, text, html } = parts;
        (locale, Rendered { title: given(title), text: given(text), html: given(html) })
    });
    let message = Message {
        to: plain.chain(envelope.targets.into_iter().map(read_target)).collect::<Result<_, _>>()?,
        required: envelope.required.then_some(true),
        translations: (translations.len() > 0).then(|| translations.collect()),
        kind: given(envelope.r#type),
        title: given(envelope.title),
        html: given(envelope.html),
        url: given(envelope.url),
        category: given(envelope.category),
        template: given(envelope.template),
        order_key: given(envelope.order_key),
        ack_to: given(envelope.ack_to).map(Address::from),
        data: json("data_json", envelope.data_json)?,
        vars: json("vars_json", envelope.vars_json)?,
        ttl: optional("ttl", &envelope.ttl)?,
        delay: optional("delay", &envelope.delay)?,
        send_at: optional("send_at", &envelope.send_at)?,
        remove_after: optional("remove_after", &envelope.remove_after)?,
        ..Message::default()
    };
    read_into(message, &envelope.message, routes)
}

fn read_target(target: v1::Target) -> Result<Target, Invalid> {
    let unless = UNLESS.iter().find(|(_, word)| *word == target.unless).map(|(unless, _)| *unless);
    if unless.is_none() && !target.unless.is_empty() {
        return Err(Invalid::new("targets.unless", "must be \"read\" or \"seen\""));
    }
    let terms = Terms {
        recipient: given(target.recipient).map(Into::into),
        delay: optional("targets.delay", &target.delay)?,
        unless,
        digest: optional("targets.digest", &target.digest)?,
    };
    let terms = (terms != Terms::default()).then(|| Box::new(terms));
    Ok(Target { address: target.address.into(), terms })
}

/// `None` if it has no terms.
fn write_target(target: &Target) -> Option<v1::Target> {
    let Terms { recipient, delay, unless, digest } = target.terms.as_deref()?;
    let unless = UNLESS.iter().find(|(known, _)| Some(*known) == *unless).map(|(_, word)| word);
    Some(v1::Target {
        address: target.to_string(),
        recipient: text(recipient.as_ref()),
        delay: text(*delay),
        unless: text(unless),
        digest: text(*digest),
    })
}

/// Reads a `PullRequest`, and returns its queue too.
pub fn read_pull(bytes: &[u8]) -> Result<(String, Pull), ProtobufError> {
    let request: v1::PullRequest = decode("tidings.v1.PullRequest", bytes)?;
    let pull = Pull {
        max: (request.max != 0).then_some(request.max as usize),
        wait: optional("wait", &request.wait)?,
        lease: optional("lease", &request.lease)?,
        types: Some(request.types),
    };
    Ok((request.queue, pull))
}

/// Reads a `SettleRequest`, and returns its queue too.
pub fn read_settle(bytes: &[u8]) -> Result<(String, Settle), ProtobufError> {
    let request: v1::SettleRequest = decode("tidings.v1.SettleRequest", bytes)?;
    let tokens = |field, tokens: Vec<String>| {
        tokens.iter().map(|token| parse(field, token)).collect::<Result<_, _>>().map(Some)
    };
    let failures = |field, failures: Vec<v1::Failure>| {
        let read = |failure: v1::Failure| {
            parse(field, &failure.token).map(|token| Failure { token, error: given(failure.error) })
        };
        failures.into_iter().map(read).collect::<Result<_, _>>().map(Some)
    };
    let settle = Settle {
        ack: tokens("ack", request.ack)?,
        retry: failures("retry", request.retry)?,
        reject: failures("reject", request.reject)?,
        extend: tokens("extend", request.extend)?,
        release: tokens("release", request.release)?,
    };
    Ok((request.queue, settle))
}

/// Writes a `SendResponse`.
pub fn write_results(results: &[Accepted]) -> Vec<u8> {
    v1::SendResponse { results: results.iter().map(Into::into).collect() }.encode_to_vec()
}

/// Writes a `SettleResponse`.
pub fn write_settled(stale: &[Token]) -> Vec<u8> {
    v1::SettleResponse { stale: stale.iter().map(Token::to_string).collect() }.encode_to_vec()
}

/// The envelope in which one attempt of a delivery reaches a worker.
pub fn write_delivery(
    stored: &StoredMessage,
    to: &Address,
    attempt: u32,
) -> Result<v1::Envelope, Damaged> {
    let message = stored.content()?;
    let translation = |(locale, Rendered { title, text: body, html })| {
        (locale, v1::Translation { title: text(title), text: text(body), html: text(html) })
    };
    Ok(v1::Envelope {
        message: write_message(&stored.head, &message, to, attempt),
        to: message.to.iter().filter(|to| to.terms.is_none()).map(|to| to.to_string()).collect(),
        targets: message.to.iter().filter_map(write_target).collect(),
        required: message.required.unwrap_or_default(),
        translations: message.translations.into_iter().flatten().map(translation).collect(),
        r#type: text(message.kind.filter(|kind| type_named(kind).is_none())),
        title: text(message.title),
        html: text(message.html),
        url: text(message.url),
        category: text(message.category),
        template: text(message.template),
        order_key: text(message.order_key),
        ack_to: text(message.ack_to),
        data_json: text(message.data),
        vars_json: String::new(),
        ttl: text(message.ttl),
        delay: text(message.delay),
        send_at: text(message.send_at),
        remove_after: text(message.remove_after),
    })
}

impl From<&Accepted> for v1::Accepted {
    fn from(accepted: &Accepted) -> Self {
        Self { id: accepted.id.to_string(), duplicate: accepted.duplicate }
    }
}

fn decode<M: prost::Message + Default>(name: &str, bytes: &[u8]) -> Result<M, ProtobufError> {
    if fields(bytes).nth(FIELDS_MAX).is_some() {
        return Err(Invalid::too_large(name, "too many entries; split them up").into());
    }
    M::decode(bytes).map_err(|error| ProtobufError::syntax(name, error))
}

fn text(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn parse<T: FromStr<Err: Display>>(field: &str, text: &str) -> Result<T, Invalid> {
    text.parse().map_err(|error| Invalid::new(field, error))
}

fn optional<T: FromStr<Err: Display>>(field: &str, text: &str) -> Result<Option<T>, Invalid> {
    (!text.is_empty()).then(|| parse(field, text)).transpose()
}

fn json(field: &str, text: String) -> Result<Option<Box<RawValue>>, Invalid> {
    let json = given(text).map_or(Ok(None), |text| serde_json::from_str(&text));
    json.map_err(|error| Invalid::new(field, format!("not valid JSON: {error}")))
}
