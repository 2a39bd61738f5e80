//! Reading and writing Protobuf, for HTTP, gRPC and the connectors alike.

mod calls;
mod fields;
mod message;

use tidings_core::invalid::Invalid;

pub use calls::{read_batch, read_pull, read_settle, write_delivery, write_results, write_settled};
pub(crate) use message::splice;
pub use message::{read_message, write_message};

/// The package `common`.
pub mod common {
    include!(concat!(env!("OUT_DIR"), "/common.rs"));
}

/// The package `tidings.v1`. Each `common.Message` in it is left as its bytes.
pub mod v1 {
    include!(concat!(env!("OUT_DIR"), "/tidings.v1.rs"));
}

pub const CONTENT_TYPE: &str = "application/x-protobuf";

/// Both packages, as a `FileDescriptorSet`.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

#[derive(Debug, thiserror::Error)]
pub enum ProtobufError {
    #[error("not a valid Protobuf {expected}: {reason}")]
    Syntax { expected: String, reason: String },
    #[error(transparent)]
    Invalid(#[from] Invalid),
}

impl ProtobufError {
    fn syntax(expected: &str, reason: impl ToString) -> Self {
        let reason = reason.to_string().replace("failed to decode Protobuf message: ", "");
        let reason = reason.replace("buffer underflow", "it is cut short");
        Self::Syntax { expected: expected.to_owned(), reason }
    }

    fn in_batch(self, index: usize) -> Self {
        match self {
            Self::Syntax { expected, reason } => {
                Self::Syntax { expected: format!("{expected} at messages[{index}]"), reason }
            }
            Self::Invalid(invalid) => invalid.in_batch(index).into(),
        }
    }
}

/// Proto3 cannot tell an empty string from a missing one.
fn given(text: String) -> Option<String> {
    Some(text).filter(|text| !text.is_empty())
}
