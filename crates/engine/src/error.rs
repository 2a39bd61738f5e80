use std::sync::Arc;

use tidings_core::invalid::Invalid;
use tidings_store::StoreError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error(
        "{}id: {id:?} is taken by a message with other addresses or content; choose another id, or send the same message",
        .index.map(|index| format!("messages[{index}].")).unwrap_or_default()
    )]
    Conflict { id: Arc<str>, index: Option<usize> },
    #[error("no {what} has the id {id:?}")]
    NotFound { what: &'static str, id: String },
    #[error("Tidings has more work than it can take now; try again")]
    Busy,
    #[error(
        "the disk is nearly full, so nothing new is accepted; what is stored is still delivered"
    )]
    DiskFull,
    #[error("name: there is a key named {0:?} already; revoke it, or choose another name")]
    NameTaken(String),
    #[error("another backup is under way; try again when it has ended")]
    BackupRunning,
    #[error("this link is not one that Tidings made; it may have been cut short")]
    BadLink,
    #[error("Tidings is stopping; try again")]
    Stopped,
    #[error(transparent)]
    Store(#[from] StoreError),
    /// A bug. The call changed nothing.
    #[error("Tidings failed on this call; its log says where")]
    Fault,
}

impl Error {
    /// Says which message of a batch is at fault.
    pub(crate) fn in_batch(self, index: usize) -> Self {
        match self {
            Self::Invalid(invalid) => invalid.in_batch(index).into(),
            Self::Conflict { id, .. } => Self::Conflict { id, index: Some(index) },
            other => other,
        }
    }

    pub(crate) fn not_found(what: &'static str, id: &str) -> Self {
        Self::NotFound { what, id: id.to_owned() }
    }
}
