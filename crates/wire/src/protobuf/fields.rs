//! Splits an encoded message into its fields, without knowing its schema.

use prost::DecodeError;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};

pub struct Field<'a> {
    pub number: u32,
    /// With its key.
    pub whole: &'a [u8],
    /// What a string, bytes or a message holds.
    pub payload: Option<&'a [u8]>,
}

/// Ends after the first error.
pub fn fields(mut rest: &[u8]) -> impl Iterator<Item = Result<Field<'_>, DecodeError>> {
    std::iter::from_fn(move || {
        let field = (!rest.is_empty()).then(|| first(rest))?;
        rest = field.as_ref().map_or(&[], |field| &rest[field.whole.len()..]);
        Some(field)
    })
}

fn first(bytes: &[u8]) -> Result<Field<'_>, DecodeError> {
    let mut rest = bytes;
    let (number, wire_type) = decode_key(&mut rest)?;
    let mut value = rest;
    skip_field(wire_type, number, &mut rest, DecodeContext::default())?;
    let payload = match wire_type {
        WireType::LengthDelimited => {
            decode_varint(&mut value)?;
            Some(&value[..value.len() - rest.len()])
        }
        _ => None,
    };
    Ok(Field { number, whole: &bytes[..bytes.len() - rest.len()], payload })
}
