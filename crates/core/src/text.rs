//! Serde and OpenAPI glue for values that users write as text.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::str::FromStr;

use serde::de::{self, Deserializer, Visitor};

/// Reads a string through `FromStr`, without copying it.
pub fn parse<'de, D, T>(deserializer: D, expecting: &'static str) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr<Err: Display>,
{
    struct Parse<T>(&'static str, PhantomData<T>);

    impl<T: FromStr<Err: Display>> Visitor<'_> for Parse<T> {
        type Value = T;

        fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
            formatter.write_str(self.0)
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
            text.parse().map_err(E::custom)
        }
    }

    deserializer.deserialize_str(Parse(expecting, PhantomData))
}

/// The start of a text, short enough to quote in an error.
pub fn excerpt(text: &str) -> Cow<'_, str> {
    shorten(text, 60)
}

/// Cuts a text that is longer than this, and marks the cut.
pub fn shorten(text: &str, bytes_max: usize) -> Cow<'_, str> {
    if text.len() <= bytes_max {
        return text.into();
    }
    format!("{}…", &text[..text.floor_char_boundary(bytes_max)]).into()
}

/// Describes a type in OpenAPI as a plain value of one or more JSON types.
macro_rules! plain_schema {
    ($type:ty, [$($json:ident),+], $description:expr) => {
        impl utoipa::PartialSchema for $type {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                use utoipa::openapi::schema::{ObjectBuilder, SchemaType, Type};
                let types = match [$(Type::$json),+].as_slice() {
                    [only] => SchemaType::Type(only.clone()),
                    several => SchemaType::Array(several.to_vec()),
                };
                ObjectBuilder::new().schema_type(types).description(Some($description)).into()
            }
        }

        impl utoipa::ToSchema for $type {}
    };
}

pub(crate) use plain_schema;
