//! One entry of `to`: an address, and the terms on which it is sent to.

use std::fmt;
use std::ops::Deref;

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::openapi::schema::OneOfBuilder;
use utoipa::openapi::{RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};

use crate::Name;
use crate::address::Address;
use crate::inbox::Notice;
use crate::invalid::{Invalid, check_range};
use crate::time::Span;

const DIGEST_MAX: Span = Span::days(31);

/// Written as the address alone, or as an object.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Target {
    pub address: Address,
    pub terms: Option<Box<Terms>>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terms {
    pub recipient: Option<Name>,
    pub delay: Option<Span>,
    pub unless: Option<Unless>,
    pub digest: Option<Span>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Unless {
    Read,
    Seen,
}

#[serde_with::skip_serializing_none]
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct AddressWithTerms {
    #[schema(inline)]
    address: Address,
    /// Whose preferences and language hold. A mail with no mailbox goes to the one in their profile.
    #[schema(value_type = Option<String>)]
    recipient: Option<Name>,
    /// This long after the message is due.
    #[schema(value_type = Option<String>)]
    delay: Option<Span>,
    /// Skipped if by then the recipient has read, or seen, the message in their inbox.
    #[schema(inline)]
    unless: Option<Unless>,
    /// Gathers what comes for this recipient and category in that time into one mail.
    #[schema(value_type = Option<String>)]
    digest: Option<Span>,
}

impl Terms {
    /// How much notice in the inbox makes the delivery needless.
    pub fn needless_from(&self) -> Option<Notice> {
        match self.unless {
            Some(Unless::Seen) => Some(Notice::Seen),
            Some(Unless::Read) => Some(Notice::Read),
            None => self.digest.map(|_| Notice::Read),
        }
    }
}

impl Target {
    pub fn recipient(&self) -> Option<&str> {
        self.terms.as_ref()?.recipient.as_deref()
    }

    pub fn digest(&self) -> Option<Span> {
        self.terms.as_ref()?.digest
    }

    /// What tells it from the others: `mail` is another mailbox for each recipient.
    pub fn distinction(&self) -> (&str, Option<&str>, Option<&str>) {
        let (destination, place) = self.address.identity();
        (destination, place, self.recipient().filter(|_| place.is_none()))
    }

    /// `all` are the message's.
    pub fn check(&self, all: &[Self]) -> Result<(), Invalid> {
        self.address.check("to")?;
        let Some(Terms { recipient, unless, digest, .. }) = self.terms.as_deref() else {
            return Ok(());
        };
        if self.is_local() && (recipient.is_some() || unless.is_some() || digest.is_some()) {
            let problem = format!(
                "{:?} takes only `delay`; the other fields are for mail and the like",
                self.as_str()
            );
            return Err(Invalid::new("to", problem));
        }
        digest
            .iter()
            .try_for_each(|&span| check_range("to.digest", span, Span(1)..=DIGEST_MAX).map(drop))?;
        let inbox = recipient.as_deref().map(Address::inbox);
        inbox.iter().try_for_each(|inbox| inbox.check("to.recipient"))?;
        match (unless, inbox) {
            (Some(_), None) => {
                Err(Invalid::new("to.unless", "needs `recipient`, whose inbox it looks at"))
            }
            (Some(_), Some(inbox))
                if !all.iter().any(|other| other.address == inbox || other.is_shared()) =>
            {
                let problem =
                    format!("nobody could read it there; add {:?} to `to`", inbox.as_str());
                Err(Invalid::new("to.unless", problem))
            }
            _ => Ok(()),
        }
    }
}

impl Deref for Target {
    type Target = Address;

    fn deref(&self) -> &Address {
        &self.address
    }
}

impl AsRef<Address> for Target {
    fn as_ref(&self) -> &Address {
        &self.address
    }
}

impl<T: Into<Address>> From<T> for Target {
    fn from(address: T) -> Self {
        Self { address: address.into(), terms: None }
    }
}

impl Serialize for Target {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Some(terms) = &self.terms else { return self.address.serialize(serializer) };
        let Terms { recipient, delay, unless, digest } = *terms.clone();
        AddressWithTerms { address: self.address.clone(), recipient, delay, unless, digest }
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Target {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(EitherForm)
    }
}

struct EitherForm;

impl<'de> Visitor<'de> for EitherForm {
    type Value = Target;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an address, as a string or as an object with `address`")
    }

    fn visit_str<E: de::Error>(self, address: &str) -> Result<Target, E> {
        Ok(address.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<Target, A::Error> {
        let AddressWithTerms { address, recipient, delay, unless, digest } =
            Deserialize::deserialize(MapAccessDeserializer::new(fields))?;
        let terms = Terms { recipient, delay, unless, digest };
        Ok(Target { address, terms: (terms != Terms::default()).then(|| Box::new(terms)) })
    }
}

impl PartialSchema for Target {
    fn schema() -> RefOr<Schema> {
        OneOfBuilder::new().item(Address::schema()).item(AddressWithTerms::schema()).into()
    }
}

impl ToSchema for Target {}
