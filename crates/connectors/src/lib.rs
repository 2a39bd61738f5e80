//! A small module for each outside system. Each has its settings, and a
//! [`Connector`](tidings_engine::connector::Connector) or a [`Source`](tidings_engine::connector::Source).
//!
//! A module's constructor checks its settings and connects to nothing.

pub mod format;
#[cfg(feature = "kafka")]
pub mod kafka;
pub mod outbox;
pub mod rabbitmq;
mod settings;
pub mod smtp;
pub mod webhook;

use std::time::Duration;

use tidings_core::time::Span;

/// What a connector is told besides its own settings.
#[derive(Debug, Clone)]
pub struct Context<'a> {
    /// The destination's or the source's name.
    pub name: &'a str,
    /// The folder that relative paths start from.
    pub folder: &'a std::path::Path,
    /// For one attempt, or one call of a source.
    pub timeout: Span,
}

impl Context<'_> {
    /// Shorter than an attempt, so that a host which does not answer is found to be down.
    pub fn connect_timeout(&self) -> Duration {
        (Duration::from(self.timeout) / 2).min(Duration::from_secs(10))
    }
}

/// Libraries' words for two common mistakes in a URL, and ours.
const HINTS: [(&str, &str); 2] = [
    ("InvalidContentType", "that port does not speak TLS from the start; check the URL's scheme"),
    ("No compatible authentication mechanism", "the server offers no login by password here"),
];

/// An error with its causes, which libraries leave out of its own text.
pub fn describe(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in
        std::iter::successors(error.source(), |error| error.source()).map(ToString::to_string)
    {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    let hint = HINTS.iter().find(|(symptom, _)| text.contains(symptom));
    hint.map_or(text.clone(), |(_, cause)| format!("{cause} ({text})"))
}
