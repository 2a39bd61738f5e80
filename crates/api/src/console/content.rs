//! A message's fields, to be shown as text. Its HTML is only ever shown as source.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::value::RawValue;
use tidings_core::shorten;
use tidings_wire::{Attachment, Rendered};

use super::show::ShowNumber;

/// These come first, and the others follow by name.
const FIRST: [&str; 5] = ["to", "title", "text", "url", "data"];
const BASE64_SHOWN: usize = 400;

pub struct Content {
    pub fields: Vec<Field>,
}

pub struct Field {
    pub name: String,
    pub value: String,
    pub form: Form,
}

pub enum Form {
    Text,
    Link,
    Source,
}

impl Content {
    /// Goes through the message's JSON, so that no field can be forgotten here.
    pub fn of(message: &impl Serialize) -> Self {
        let json = serde_json::to_string(message).unwrap_or_default();
        let members: BTreeMap<String, &RawValue> = serde_json::from_str(&json).unwrap_or_default();
        let mut fields: Vec<_> =
            members.into_iter().map(|(name, json)| Field::new(name, json.get())).collect();
        let place = |field: &Field| FIRST.iter().position(|name| *name == field.name);
        fields.sort_by_key(|field| place(field).unwrap_or(FIRST.len()));
        Self { fields }
    }
}

impl Field {
    fn new(name: String, json: &str) -> Self {
        let (form, value) = match (name.as_str(), serde_json::from_str::<String>(json).ok()) {
            ("url", Some(url)) if is_web_address(&url) => (Form::Link, url),
            ("html", Some(html)) => (Form::Source, html),
            ("binary" | "protobuf", Some(text)) => {
                (Form::Source, shorten(&text, BASE64_SHOWN).into())
            }
            ("to" | "cc", _) => (Form::Text, lines(json, address)),
            ("translations", _) => (Form::Source, translations(json)),
            ("attachments", _) => (Form::Text, lines(json, describe)),
            ("timestamp", _) => (Form::Text, json.to_owned()),
            ("data", _) | (_, None) => (Form::Source, json.to_owned()),
            (_, Some(text)) => (Form::Text, text),
        };
        Self { name, value, form }
    }
}

fn lines<T: serde::de::DeserializeOwned>(json: &str, line: impl Fn(T) -> String) -> String {
    let list: Vec<T> = serde_json::from_str(json).unwrap_or_default();
    list.into_iter().map(line).collect::<Vec<_>>().join("\n")
}

/// One with terms stays JSON.
fn address(json: Box<RawValue>) -> String {
    serde_json::from_str(json.get()).unwrap_or_else(|_| json.to_string())
}

fn translations(json: &str) -> String {
    let all: BTreeMap<String, Rendered> = serde_json::from_str(json).unwrap_or_default();
    let lines = all.into_iter().flat_map(|(locale, Rendered { title, text, html })| {
        let parts = [("title", title), ("text", text), ("html", html)].into_iter();
        parts.filter_map(move |(name, part)| Some(format!("{locale} {name}: {}", part?)))
    });
    lines.collect::<Vec<_>>().join("\n")
}

fn describe(Attachment { name, content, .. }: Attachment) -> String {
    format!("{name} ({} bytes)", (content.0.len() as u64).grouped())
}

fn is_web_address(url: &str) -> bool {
    url.split_once("://").is_some_and(|(scheme, _)| {
        scheme.eq_ignore_ascii_case("http") || scheme.eq_ignore_ascii_case("https")
    })
}
