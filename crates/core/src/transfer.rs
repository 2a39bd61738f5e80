//! The mark that an export or an import leaves in a store while it is under way.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Transfer {
    /// A server removes it when it starts, so an export that finds it knows that nothing has changed.
    Export { id: i64 },
    /// No server starts until the import of that export is complete.
    Import { id: i64, chunks: u32 },
}
