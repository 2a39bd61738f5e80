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

mod calls;
mod transport;

pub use calls::Swept;
pub use tidings_wire::*;
pub use transport::{Client, Error, Result};
