//! Tells a message sent again from another message under the same id.
//!
//! Fingerprints are stored, so what goes into one is part of the stored format.

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::invalid::Invalid;
use crate::limits::JSON_DEPTH_MAX;
use crate::target::Target;

/// `fields` is the JSON of everything that counts besides the addresses, `data` and `vars`.
///
/// A client's retry may list addresses or object keys in another order, and is still the same
/// message.
pub fn fingerprint(
    fields: &[u8],
    to: &[Target],
    data: Option<&RawValue>,
    vars: Option<&RawValue>,
) -> Result<u64, Invalid> {
    let addresses = to.iter().map(|target| match target.terms {
        None => xxh3_64(target.as_str().as_bytes()),
        Some(_) => xxh3_64(&serde_json::to_vec(target).unwrap_or_default()),
    });
    let mut hash = addresses.fold(0, u64::wrapping_add);
    for (field, json) in [("data", data), ("vars", vars)] {
        let part = json.map_or(Ok(0), |json| hash_json(json, 0));
        hash = chain(hash, part.map_err(|problem| Invalid::new(field, problem))?);
    }
    // With a seed, a long input would first cost the making of a secret.
    Ok(chain(hash, xxh3_64(fields)))
}

pub fn check_depth(field: &str, json: &RawValue) -> Result<(), Invalid> {
    hash_json(json, 0).map(drop).map_err(|problem| Invalid::new(field, problem))
}

fn chain(earlier: u64, next: u64) -> u64 {
    xxh3_64_with_seed(&next.to_le_bytes(), earlier)
}

/// Numbers count as they are written, so that large ones keep every digit.
fn hash_json(value: &RawValue, depth: usize) -> Result<u64, String> {
    let json = value.get();
    let unreadable = |error: serde_json::Error| error.to_string();
    match json.as_bytes().first() {
        Some(b'{' | b'[') if depth == JSON_DEPTH_MAX => {
            Err(format!("nested too deep; the limit is {JSON_DEPTH_MAX} levels"))
        }
        Some(b'{') => {
            let members: BTreeMap<crate::Name, &RawValue> =
                serde_json::from_str(json).map_err(unreadable)?;
            members.into_iter().try_fold(b'{'.into(), |hash, (key, member)| {
                Ok(chain(xxh3_64_with_seed(key.as_bytes(), hash), hash_json(member, depth + 1)?))
            })
        }
        Some(b'[') => {
            let elements: Vec<&RawValue> = serde_json::from_str(json).map_err(unreadable)?;
            elements.into_iter().try_fold(b'['.into(), |hash, element| {
                Ok(chain(hash, hash_json(element, depth + 1)?))
            })
        }
        Some(b'"') if json.contains('\\') => {
            let text: String = serde_json::from_str(json).map_err(unreadable)?;
            Ok(xxh3_64(format!("\"{text}\"").as_bytes()))
        }
        _ => Ok(xxh3_64(json.as_bytes())),
    }
}
