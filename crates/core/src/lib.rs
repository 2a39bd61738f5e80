//! The types of Tidings and every rule about them.
//!
//! Nothing here does I/O, and time is an argument, so a week of retries tests instantly.

pub mod ack;
pub mod address;
pub mod alert;
pub mod claim;
pub mod correction;
pub mod delivery;
pub mod feed;
mod fingerprint;
pub mod flow;
pub mod gate;
pub mod inbox;
pub mod index;
pub mod invalid;
pub mod job;
pub mod key;
pub mod lane;
pub mod limits;
pub mod locale;
pub mod log;
pub mod mailbox;
pub mod message;
pub mod number;
pub mod pace;
pub mod policy;
pub mod preferences;
pub mod profile;
pub mod record;
pub mod retention;
pub mod room;
pub mod service;
pub mod stored;
pub mod submission;
pub mod tally;
pub mod target;
mod text;
pub mod time;
pub mod token;
pub mod transfer;

pub use text::shorten;

/// A short text, kept off the heap when it fits.
pub type Name = compact_str::CompactString;
