//! Why a call failed.

use tidings_wire::Problem;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("{0:?} is not the URL of a server; write one like http://127.0.0.1:7470")]
    Url(String),
    #[error("the key holds a character that cannot go into a header")]
    Key,
    #[error("{0:?} cannot be a name or an id")]
    Name(String),
    /// Tidings answered, and said why not.
    #[error(transparent)]
    Refused(Problem),
    /// The call may or may not have taken effect.
    #[error("no answer from Tidings")]
    Unreachable(#[from] reqwest::Error),
    #[error("Tidings stopped sending in the middle of its answer")]
    Stalled,
    #[error("the server's answer ({status}) is not one of Tidings'")]
    Unreadable { status: u16, source: serde_json::Error },
    /// A [`Sender`](crate::Sender) gave up. Sending the message again with this id doubles nothing.
    #[error("Tidings did not confirm the message {id:?} in time; it may or may not be stored")]
    Unconfirmed { id: String },
    #[error(
        "the worker stopped while Tidings did not answer; what it held will be delivered again"
    )]
    Unsettled,
    #[error("the worker cannot start: {0}")]
    Setup(&'static str),
    /// A handler answered with [`Failed::halt`](crate::Failed::halt).
    #[error("{0}")]
    Halted(String),
    #[cfg(feature = "embedded")]
    #[error(transparent)]
    Embedded(#[from] tidings_engine::Error),
}

impl Error {
    /// Whether the same call may succeed later.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Unreachable(error) => !error.is_builder(),
            Self::Refused(Problem { status, .. }) | Self::Unreadable { status, .. } => {
                matches!(status, 408 | 429 | 502..=504)
            }
            Self::Stalled | Self::Unconfirmed { .. } => true,
            #[cfg(feature = "embedded")]
            Self::Embedded(tidings_engine::Error::Busy | tidings_engine::Error::Store(_)) => true,
            _ => false,
        }
    }
}
