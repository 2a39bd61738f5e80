//! Makes a row's message from the flags.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use minijinja::Environment;
use serde_json::value::{RawValue, to_raw_value};
use tidings_client::{Attachment, Message};
use tidings_engine::templates::Pattern;
use xxhash_rust::xxh3::xxh3_128;

use super::header::{Row, normalise};

/// What the flags say, with blanks for each row to fill.
pub struct Letter {
    /// Without its attachments, which would be copied for each row.
    model: Message,
    attachments: Option<Vec<Attachment>>,
    /// By their text.
    patterns: BTreeMap<String, Pattern>,
    columns: BTreeSet<String>,
    vars: BTreeMap<String, Box<RawValue>>,
    /// Stands for what goes into an id besides the message.
    salt: u128,
}

/// Visits each text that may be a pattern, with the name of its flag.
fn edit_texts(
    message: &mut Message,
    mut edit: impl FnMut(&str, &mut String) -> Result<()>,
) -> Result<()> {
    for to in &mut message.to {
        let mut edited = |text: &str| {
            let mut text = text.to_owned();
            edit("--to", &mut text).map(|()| text)
        };
        to.address = edited(to.address.as_str())?.into();
        if let Some(recipient) = to.terms.as_mut().and_then(|terms| terms.recipient.as_mut()) {
            *recipient = edited(recipient)?.into();
        }
    }
    for parts in message.translations.iter_mut().flat_map(BTreeMap::values_mut) {
        let mut texts = parts.title.iter_mut().chain(&mut parts.text);
        texts.try_for_each(|text| edit("--translations", text))?;
        parts.html.iter_mut().try_for_each(|html| edit("--html", html))?;
    }
    message.cc.iter_mut().try_for_each(|mailbox| edit("--cc", mailbox))?;
    let texts = [
        ("--id", &mut message.id),
        ("--title", &mut message.title),
        ("--text", &mut message.text),
        ("--html", &mut message.html),
        ("--reply-to", &mut message.reply_to),
        ("--url", &mut message.url),
        ("--category", &mut message.category),
        ("--order-key", &mut message.order_key),
    ];
    texts.into_iter().try_for_each(|(flag, text)| text.iter_mut().try_for_each(|t| edit(flag, t)))
}

impl Letter {
    pub fn new(mut model: Message, run: Option<String>) -> Result<Self> {
        let vars = model.vars.take().map(|vars| serde_json::from_str(vars.get())).transpose();
        let vars: BTreeMap<_, _> =
            vars.ok().context("--vars: must be a JSON object")?.unwrap_or_default();
        let (mut patterns, mut columns) = (BTreeMap::new(), BTreeSet::new());
        let environment = Environment::new();
        edit_texts(&mut model, |flag, text| {
            if !text.contains("{{") && !text.contains("{%") {
                return Ok(());
            }
            if flag == "--html" {
                *text = format!("{{% autoescape 'html' %}}{text}{{% endautoescape %}}");
            }
            let parsed = environment.template_from_str(text).with_context(|| flag.to_owned())?;
            for name in parsed.undeclared_variables(false) {
                let is_given = vars.contains_key(&name)
                    || environment.globals().any(|(global, _)| global == name);
                if !is_given {
                    let column = normalise(&name);
                    ensure!(name == column, "{flag}: write the column `{name}` as `{column}`");
                    columns.insert(column);
                }
            }
            patterns.insert(text.clone(), Pattern::new(text)?);
            Ok(())
        })?;
        if model.data.is_some() {
            columns.remove("data");
        }
        ensure!(
            !columns.is_empty() || model.template.is_some(),
            "no flag names a column, so all rows would give one message; write one as in --to 'mail:{{{{ email }}}}'"
        );
        let attachments = model.attachments.take();
        let salt = xxh3_128(&serde_json::to_vec(&(run, &attachments))?);
        Ok(Self { model, attachments, patterns, columns, vars, salt })
    }

    pub fn model(&self) -> &Message {
        &self.model
    }

    /// Those that the flags name.
    pub fn columns(&self) -> &BTreeSet<String> {
        &self.columns
    }

    pub fn check_header(&self, names: &[String]) -> Result<()> {
        match names.iter().find(|name| self.vars.contains_key(*name)) {
            Some(name) => bail!("both --vars and the list give `{name}`; leave one out"),
            None => Ok(()),
        }
    }

    /// The row's message, with an id and without the attachments.
    pub fn fill(&self, row: Row) -> Result<Message> {
        let mut vars = self.vars.clone();
        for (name, cell) in row {
            vars.insert(name, to_raw_value(&cell)?);
        }
        let vars = to_raw_value(&vars)?;
        let mut message = self.model.clone();
        edit_texts(&mut message, |flag, text| {
            if let Some(pattern) = self.patterns.get(text) {
                *text = pattern.render(flag, Some(&vars), self.model.data.as_deref())?;
            }
            Ok(())
        })?;
        message.cc.retain(|mailbox| !mailbox.is_empty());
        message.reply_to.take_if(|mailbox| mailbox.is_empty());
        message.vars = message.template.is_some().then_some(vars);
        match message.id.as_deref() {
            Some("") => bail!("--id: it is empty for this row"),
            Some(_) => {}
            None => message.id = Some(self.derive_id(&mut message)?),
        }
        Ok(message)
    }

    /// From what the message says, so that neither a row's place nor the file's form counts. A
    /// change here would make a list that is run again after an upgrade go out twice.
    fn derive_id(&self, message: &mut Message) -> Result<String> {
        let timestamp = message.timestamp.take();
        let json = serde_json::to_vec(&(self.salt, &*message))?;
        message.timestamp = timestamp;
        Ok(format!("list-{:032x}", xxh3_128(&json)))
    }

    pub fn enclose(&self, message: Message) -> Message {
        Message { attachments: self.attachments.clone(), ..message }
    }
}
