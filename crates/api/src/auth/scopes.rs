//! Which scope each call needs.

use axum::http::Method;
use tidings_core::key::Scope;

/// `route` is the path as the router has it. What is not listed needs `admin`.
pub fn scope_for(method: &Method, route: &str) -> Scope {
    match (method.as_str(), route) {
        (
            "POST",
            "/v1/messages"
            | "/v1/batches"
            | "/v1/templates/{name}/preview"
            | "/tidings.v1.Tidings/Send",
        )
        | ("DELETE" | "PATCH", "/v1/messages/{id}") => Scope::Send,
        (
            "POST",
            "/v1/queues/{name}/pull"
            | "/v1/queues/{name}/settle"
            | "/tidings.v1.Tidings/Pull"
            | "/tidings.v1.Tidings/Settle",
        ) => Scope::Work,
        (
            "GET" | "HEAD",
            "/v1/messages/{id}" | "/v1/deliveries" | "/v1/jobs/{id}" | "/v1/causes"
            | "/v1/destinations" | "/v1/services" | "/v1/alerts" | "/v1/suppressions" | "/metrics",
        ) => Scope::Read,
        _ if route.starts_with("/v1/inboxes/") => Scope::Inbox,
        _ => Scope::Admin,
    }
}

/// Whether the call can be a long poll. The others run to their end though their key is revoked,
/// so that a refusal never hides a change.
pub fn may_wait(method: &Method, route: &str) -> bool {
    method.is_safe() || matches!(route, "/v1/queues/{name}/pull" | "/tidings.v1.Tidings/Pull")
}

pub fn name_of(scope: Scope) -> String {
    format!("{scope:?}").to_lowercase()
}
