//! The Rust client for Tidings.
//!
//! ```no_run
//! use tidings_client::{Client, Message};
//!
//! # async fn example() -> Result<(), tidings_client::Error> {
//! let client = Client::new("http://127.0.0.1:7470", "the key")?;
//! client.send(&Message { title: Some("Hello".into()), ..Message::to("inbox:alice") }).await?;
//! # Ok(())
//! # }
//! ```

mod backend;
mod backoff;
mod backup;
mod calls;
#[cfg(feature = "embedded")]
pub mod embedded;
mod error;
mod sender;
mod transport;
mod worker;

pub use backend::Backend;
pub use backup::Backup;
pub use calls::Swept;
#[cfg(feature = "embedded")]
pub use embedded::Embedded;
pub use error::{Error, Result};
pub use sender::Sender;
/// The `sender` field of a message.
pub use tidings_wire::Sender as SenderProfile;
pub use tidings_wire::*;
pub use transport::Client;
pub use worker::{Failed, Handled, Worker};
