//! What the calls for preferences and suppressed mailboxes need, besides the types of the core.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Choices {
    /// `inbox`, and then each destination that sends mail.
    pub destinations: Vec<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct SuppressionQuery {
    /// Up to 1,000. Default: 100.
    pub limit: Option<usize>,
    /// The `next` of the page before, or any mailbox to start at.
    pub cursor: Option<String>,
}
