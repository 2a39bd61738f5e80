//! Turns a failure into one safe line that names the cause and the fix.

use anyhow::{Error, anyhow};
use tidings_client::Error as ClientError;

use super::output::escape;
use crate::admin_key;

pub fn explain(error: Error) -> Error {
    let mut parts = Vec::new();
    for cause in error.chain() {
        let advice = cause.downcast_ref().and_then(|cause| advise(cause, error.root_cause()));
        if let Some(advice) = advice {
            parts.push(advice);
            break;
        }
        parts.push(cause.to_string());
    }
    anyhow!(escape(&parts.join(": ")))
}

/// A refusal does not say whose it is, and the wrong server is as likely as the wrong key.
pub fn name_server(error: Error, url: &str) -> Error {
    if !error.chain().filter_map(|cause| cause.downcast_ref()).any(is_wrong_key) {
        return error;
    }
    // Without the password that a URL may hold.
    let server = match (url.split_once("://"), url.rsplit_once('@')) {
        (Some((scheme, _)), Some((_, place))) => format!("{scheme}://{place}"),
        _ => url.to_owned(),
    };
    error.context(format!("tried {server}"))
}

fn is_wrong_key(error: &ClientError) -> bool {
    matches!(error, ClientError::Refused(problem) if problem.status == 401)
}

fn advise(error: &ClientError, root: &dyn std::error::Error) -> Option<String> {
    match error {
        ClientError::Unreachable(call) => {
            // The origin alone, since a URL may hold a password.
            let server = call.url()?.origin().ascii_serialization();
            let fix = if call.is_connect() {
                "start a server with `tidings serve`, or name another with --server or TIDINGS_URL"
            } else {
                "the call may have taken effect, so look before you repeat it"
            };
            Some(format!("no answer from {server}: {root}; {fix}"))
        }
        _ if is_wrong_key(error) => Some(format!(
            "the server refused the key; set {} to its key, give its folder with --store, or name another server with --server",
            admin_key::VARIABLE
        )),
        ClientError::Unreadable { .. } => Some(format!("{error}; check --server or TIDINGS_URL")),
        _ => None,
    }
}
