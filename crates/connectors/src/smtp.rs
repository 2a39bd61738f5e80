//! Sends each delivery as a mail of its own, through one SMTP server.

mod bounce;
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
use tidings_core::target::Target;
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
            Invalid::new("to", format!("needs a mailbox after a colon, as in {example:?}, or the object form with a `recipient`"))
        })?;
        mailbox::parse("to", place)
    }

    /// The recipient, and what to send there.
    fn compose(&self, parcel: &Parcel) -> Result<(Address, Vec<u8>), Invalid> {
        let Parcel { to, id, content, due_at, is_copy, unsubscribe_url, .. } = parcel;
        let recipient = self.mailbox(to.place())?;
        let original = first_of(content, to.destination()).filter(|_| *is_copy);
        let shown =
            original.map_or(Ok(recipient.clone()), |original| self.mailbox(original.place()))?;
        let mail = Draft::new(content)?
            .write(id, *due_at, &self.from, &shown, unsubscribe_url.as_deref())
            .map_err(|error| Invalid::new("message", error))?;
        Ok((recipient.email, mail))
    }
}

/// The address whose mail the `cc` mailboxes get a copy of.
fn first_of<'a>(message: &'a Message, destination: &str) -> Option<&'a Target> {
    message.to.iter().find(|to| to.destination() == destination)
}

/// Checks one mailbox, with or without a display name, as a send would.
pub fn check_mailbox(field: &str, text: &str) -> Result<(), Invalid> {
    mailbox::parse(field, text).map(drop)
}

#[async_trait]
impl Connector for Mailer {
    fn admit(&self, to: &Target, message: &Message) -> Result<Vec<String>, Invalid> {
        if to.place().is_some() || to.recipient().is_none() {
            self.mailbox(to.place())?;
        }
        // The rest is the same for each mailbox, of which there may be a thousand.
        if Some(to) != first_of(message, to.destination()) {
            return Ok(Vec::new());
        }
        if to.terms.is_some() && !message.cc.is_empty() {
            return Err(Invalid::new(
                "cc",
                "a copy would go out whether or not this mail does; give `cc` with a plain address only",
            ));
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
