//! Sends each delivery as a mail of its own, through one SMTP server.

mod mail;
mod mailbox;
mod relay;
mod transport;

use std::path::PathBuf;

use async_trait::async_trait;
use lettre::Address;
use lettre::message::Mailbox;
use serde::Deserialize;
use tidings_core::invalid::Invalid;
use tidings_core::message::Message;
use tidings_engine::connector::{Connector, Parcel, Report};

use self::mail::Draft;
use self::relay::Relay;
use self::transport::Transport;
use crate::Context;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    url: String,
    from: String,
    tls: Option<Tls>,
    ca_file: Option<PathBuf>,
    hello: Option<String>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Tls {
    Required,
    Off,
}

pub struct Mailer {
    name: String,
    from: Mailbox,
    transport: Transport,
}

impl Mailer {
    pub fn new(settings: Settings, context: &Context) -> Result<Self, Invalid> {
        let from = mailbox::parse("from", &settings.from)?;
        let transport =
            Transport::new(Relay::new(&settings, context)?, from.email.clone(), context);
        Ok(Self { name: context.name.to_owned(), from, transport })
    }

    fn mailbox(&self, place: Option<&str>) -> Result<Mailbox, Invalid> {
        let place = place.ok_or_else(|| {
            let example = format!("{}:ana@example.com", self.name);
            Invalid::new("to", format!("needs a mailbox after a colon, as in {example:?}"))
        })?;
        mailbox::parse("to", place)
    }

    /// The place whose mail the `cc` mailboxes get a copy of.
    fn first_place<'a>(&self, message: &'a Message) -> Option<&'a str> {
        message.to.iter().find(|to| to.destination() == self.name)?.place()
    }

    /// The recipient, and what to send there.
    fn compose(&self, parcel: &Parcel) -> Result<(Address, Vec<u8>), Invalid> {
        let Parcel { to, content, stored, accepted_at, .. } = parcel;
        let recipient = self.mailbox(to.place())?;
        let is_copy = !content.to.contains(to);
        let shown =
            if is_copy { self.mailbox(self.first_place(content))? } else { recipient.clone() };
        let due_at = content.send_at.unwrap_or(*accepted_at + content.delay.unwrap_or_default());
        let mail = Draft::new(content)?
            .write(&stored.head.id, due_at.max(*accepted_at), &self.from, &shown)
            .map_err(|error| Invalid::new("message", error))?;
        Ok((recipient.email, mail))
    }
}

/// Checks one mailbox, with or without a display name, as a send would.
pub fn check_mailbox(field: &str, text: &str) -> Result<(), Invalid> {
    mailbox::parse(field, text).map(drop)
}

#[async_trait]
impl Connector for Mailer {
    fn admit(&self, place: Option<&str>, message: &Message) -> Result<Vec<String>, Invalid> {
        self.mailbox(place)?;
        // The rest is the same for each mailbox, of which there may be a thousand.
        if place != self.first_place(message) {
            return Ok(Vec::new());
        }
        Draft::new(message)?;
        Ok(message.cc.iter().map(|mailbox| mailbox.trim().to_owned()).collect())
    }

    async fn send(&self, parcel: &Parcel) -> Report {
        match self.compose(parcel) {
            Ok((recipient, mail)) => self.transport.send(&recipient, &mail).await,
            Err(invalid) => Report::Refused(invalid.to_string()),
        }
    }

    async fn check(&self) -> Result<String, String> {
        self.transport.check().await
    }
}
