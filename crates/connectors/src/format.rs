//! The bytes that stand for a message at a webhook, a broker or a source.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::value::RawValue;
use tidings_core::address::unknown;
use tidings_core::invalid::Invalid;
use tidings_core::message::{Binary, Message, one_or_many};
use tidings_core::service::Routes;
use tidings_engine::Options;
use tidings_engine::connector::{Decoder, Parcel};
use tidings_engine::templates::Pattern;
use tidings_wire::{Received, protobuf};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    /// The whole message.
    #[default]
    Json,
    /// A `common.Message`.
    Protobuf,
    /// Its `data` alone.
    Data,
    /// Its `binary` alone.
    Binary,
}

impl Format {
    pub fn content_type(self) -> &'static str {
        match self {
            Self::Json | Self::Data => "application/json",
            Self::Protobuf => protobuf::CONTENT_TYPE,
            Self::Binary => "application/octet-stream",
        }
    }

    /// Refuses a message that lacks the one field which this format sends.
    pub fn admit(self, message: &Message) -> Result<(), Invalid> {
        let field = match self {
            Self::Data if message.data.is_none() => "data",
            Self::Binary if message.binary.is_none() => "binary",
            _ => return Ok(()),
        };
        Err(Invalid::new(field, "missing, and it is all that this destination's `format` sends"))
    }

    /// Fails only if the message is damaged, or the format was changed after it was accepted.
    pub fn encode(self, parcel: &Parcel) -> Result<Vec<u8>, String> {
        self.admit(&parcel.content).map_err(|invalid| invalid.to_string())?;
        let mut bytes = Vec::new();
        match self {
            Self::Json => Received::write_json(&parcel.stored, parcel.attempt, &mut bytes)
                .map_err(|damaged| damaged.to_string())?,
            Self::Protobuf => {
                let Parcel { stored, content, to, attempt, .. } = parcel;
                bytes = protobuf::write_message(&stored.head, content, to, *attempt);
            }
            Self::Data => {
                bytes.extend(parcel.content.data.as_deref().map_or("", RawValue::get).as_bytes())
            }
            Self::Binary => bytes.extend(parcel.content.binary.iter().flat_map(|binary| &binary.0)),
        }
        Ok(bytes)
    }

    fn decode(self, bytes: &[u8], routes: &Routes) -> Result<Message, String> {
        if self != Self::Binary && bytes.starts_with(b"\xac\xed") {
            return Err(
                "the body is a serialized Java object; have the sender write JSON".to_owned()
            );
        }
        match self {
            Self::Json => tidings_wire::from_json(bytes).map_err(|error| error.to_string()),
            Self::Protobuf => {
                protobuf::read_message(bytes, routes).map_err(|error| error.to_string())
            }
            Self::Data => {
                let data = serde_json::from_slice(bytes)
                    .map_err(|error| format!("the body is not valid JSON: {error}"))?;
                Ok(Message { data, ..Message::default() })
            }
            Self::Binary => {
                Ok(Message { binary: Some(Binary(bytes.to_vec())), ..Message::default() })
            }
        }
    }
}

/// The settings that every source has: how its bytes become a message.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Reading {
    format: Format,
    /// Patterns. Each of these three replaces what the message says itself.
    #[serde(deserialize_with = "one_or_many")]
    to: Vec<String>,
    template: Option<String>,
    id: Option<String>,
}

impl Reading {
    pub const KEYS: [&str; 4] = ["format", "to", "template", "id"];

    pub fn decoder(self, options: &Options) -> Result<Decoder, Invalid> {
        let Self { format, to, template, id } = self;
        if matches!(format, Format::Data | Format::Binary) && to.is_empty() {
            return Err(Invalid::new(
                "to",
                "missing; with this `format`, the body holds no address",
            ));
        }
        template.iter().try_for_each(|name| options.templates.check_name(name))?;
        let mut destinations =
            to.iter().filter_map(|to| to.split(':').next()).filter(|name| !name.contains('{'));
        if let Some(name) = destinations.find(|name| !options.knows(name)) {
            return Err(unknown("to", name));
        }
        let pattern =
            |field, text: &String| Pattern::new(text).map_err(|error| Invalid::new(field, error));
        let to = to.iter().map(|text| pattern("to", text)).collect::<Result<Vec<_>, _>>()?;
        let id = id.as_ref().map(|text| pattern("id", text)).transpose()?;
        let routes = options.routes.clone();
        Ok(Arc::new(move |bytes| {
            let mut message = format.decode(bytes, &routes)?;
            let (vars, data) = (message.vars.as_deref(), message.data.as_deref());
            let fill = |field, pattern: &Pattern| {
                pattern.render(field, vars, data).map_err(|invalid| invalid.to_string())
            };
            if let Some(id) = &id {
                message.id = Some(fill("id", id)?);
            }
            if !to.is_empty() {
                message.to =
                    to.iter().map(|to| fill("to", to).map(Into::into)).collect::<Result<_, _>>()?;
            }
            message.template = template.clone().or(message.template);
            Ok(message)
        }))
    }
}
