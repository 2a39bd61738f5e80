//! Reading and writing JSON.

use serde::Serialize;
use serde::de::DeserializeOwned;
use tidings_core::invalid::Invalid;

#[derive(Debug, thiserror::Error)]
pub enum JsonError {
    #[error("the body is not valid JSON: {0}")]
    Syntax(serde_json::Error),
    #[error(transparent)]
    Invalid(Invalid),
}

/// Reads a request, with errors that name the field.
pub fn from_json<T: DeserializeOwned>(json: &[u8]) -> Result<T, JsonError> {
    // Serde would read a list as a struct's fields, in order.
    if json.trim_ascii_start().starts_with(b"[") {
        let problem = r#"a list, where an object belongs; several messages go to /v1/batches as {"messages": […]}"#;
        return Err(JsonError::Invalid(Invalid::new("body", problem)));
    }
    serde_json::from_slice(json).map_err(|error| {
        if !error.is_data() {
            return JsonError::Syntax(error);
        }
        // Keeping track of the path is slow, so only a request that failed is read that way.
        let tracked = serde_path_to_error::deserialize::<_, T>(
            &mut serde_json::Deserializer::from_slice(json),
        );
        let path = tracked.err().map(|error| error.path().to_string()).filter(|path| path != ".");
        JsonError::Invalid(Invalid::new(path.as_deref().unwrap_or("body"), error))
    })
}

/// Writes `lead` as it is, and then a scalar as JSON.
pub(crate) fn member(json: &mut Vec<u8>, lead: &str, scalar: &impl Serialize) {
    json.extend_from_slice(lead.as_bytes());
    serde_json::to_writer(json, scalar).expect("a scalar can always be written to memory");
}
