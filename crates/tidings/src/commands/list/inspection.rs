//! Finds what the server would refuse in a row's message, before any is sent.

use std::collections::BTreeMap;

use anyhow::Result;
use tidings_client::{Address, Client, Message, Preview, Rendered};
use tidings_connectors::smtp::check_mailbox;
use tidings_core::Name;
use tidings_core::address::{Route, unknown};
use tidings_core::invalid::Invalid;
use tidings_core::submission::Submission;
use tidings_engine::connector::Outlet;
use tidings_engine::templates::Templates;

use crate::commands::output::note;
use crate::config::Config;

pub struct Inspection<'a> {
    templates: Templates,
    outlets: BTreeMap<Name, Outlet>,
    /// The destinations that the flags seem to give mailboxes.
    for_mail: Vec<String>,
    client: Option<&'a Client>,
    /// Stands in for a template that is not here.
    sample: Option<Rendered>,
}

impl<'a> Inspection<'a> {
    pub fn new(config: &Config, model: &Message, client: Option<&'a Client>) -> Result<Self> {
        // Whoever sends a list need not have the secrets that the destinations are built with.
        let outlets = config.engine_options().map(|options| options.outlets).unwrap_or_default();
        let for_mail = model.to.iter().filter(|to| seems_meant_for_mail(to));
        let for_mail = for_mail.map(|to| to.destination().to_owned()).collect();
        Ok(Self { templates: config.templates()?, outlets, for_mail, client, sample: None })
    }

    /// Has the server fill in the first message's template, if it is not here.
    pub async fn prepare(&mut self, message: &Message) -> Result<()> {
        let Some(name) = message.template.as_ref().filter(|_| self.sample.is_none()) else {
            return Ok(());
        };
        if self.templates.names().contains(name) {
            return Ok(());
        }
        let preview =
            Preview { locale: None, vars: message.vars.clone(), data: message.data.clone() };
        self.sample = Some(match self.client {
            Some(client) => client.preview(name, &preview).await?,
            None => {
                note(&format!("The template {name:?} is not here, so it is not checked."));
                Rendered { title: Some(name.clone()), text: Some(name.clone()), html: None }
            }
        });
        Ok(())
    }

    pub fn submit(&self, message: Message) -> Result<Submission, Invalid> {
        let mut submission =
            Submission::completed(message, Default::default, |message| self.complete(message))?;
        submission.objection.take().map_or(Ok(submission), |objection| Err(*objection))
    }

    fn complete(&self, message: &mut Message) -> Result<Vec<Address>, Invalid> {
        if let Some(name) = &message.template {
            let (vars, data) = (message.vars.as_deref(), message.data.as_deref());
            self.sample
                .clone()
                .map_or_else(|| self.templates.render(name, None, vars, data), Ok)?
                .fill(message);
        }
        for to in message.to.iter().filter(|to| to.route() == Route::Configured) {
            if let Some(outlet) = self.outlets.get(to.destination()) {
                outlet.connector.admit(to, message)?;
            } else if !self.outlets.is_empty() {
                return Err(unknown("to", to.destination()));
            } else if self.for_mail.iter().any(|name| name == to.destination()) {
                if to.place().is_some() || to.recipient().is_none() {
                    check_mailbox("to", to.place().unwrap_or_default())?;
                }
                message.cc.iter().try_for_each(|mailbox| check_mailbox("cc", mailbox))?;
                message
                    .reply_to
                    .iter()
                    .try_for_each(|mailbox| check_mailbox("reply_to", mailbox))?;
            }
        }
        Ok(Vec::new())
    }
}

/// Such as `mail:{{ address }}`, `out:{{ email }}` or `out:{{ login }}@example.com`.
fn seems_meant_for_mail(pattern: &Address) -> bool {
    let (name, place) =
        (pattern.destination().to_lowercase(), pattern.place().unwrap_or_default().to_lowercase());
    let names_a_mail_column = place
        .split("{{")
        .skip(1)
        .filter_map(|rest| rest.split("}}").next())
        .any(|name| name.contains("mail"));
    !place.is_empty()
        && (name.contains("mail")
            || name.contains("smtp")
            || place.contains('@')
            || names_a_mail_column)
}
