//! `tidings send`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tidings_client::{
    Accepted, Attachment, Binary, Image, Message, Rendered, SenderProfile, Span, Target, Time,
    Timestamp,
};
use tidings_core::limits::REQUEST_BYTES_MAX;

use super::list::List;
use super::output::{Row, table};
use super::status::{Patience, show_message};
use super::{Run, Session, batches, message_file};

#[derive(Args)]
pub struct Send {
    /// Send the messages in this file, or - for standard input: one message, a list, or JSON lines
    #[arg(long, conflicts_with = "Fields")]
    file: Option<PathBuf>,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    pub fields: Fields,
    #[command(flatten)]
    pub list: List,
}

#[derive(Args)]
#[command(next_help_heading = "Message")]
pub struct Fields {
    /// Such as inbox:alice or queue:chat, or JSON such as {"address": "mail", "recipient": "ana"}.
    /// Repeat it for several
    #[arg(long, value_name = "ADDRESS", value_parser = target, required_unless_present_any = ["file", "kind"])]
    to: Vec<Target>,
    /// The same id sent again adds nothing [default: a new one]
    #[arg(long)]
    id: Option<String>,
    /// The heading that a person sees
    #[arg(long, allow_hyphen_values = true)]
    title: Option<String>,
    /// The body
    #[arg(long, allow_hyphen_values = true)]
    text: Option<String>,
    /// The body as HTML, for e-mail
    #[arg(long, allow_hyphen_values = true)]
    html: Option<String>,
    /// Who gets a copy of an e-mail. Repeat it for several
    #[arg(long, value_name = "MAILBOX")]
    cc: Vec<String>,
    /// Where answers to an e-mail go
    #[arg(long, value_name = "MAILBOX")]
    reply_to: Option<String>,
    /// A file to attach to an e-mail. Repeat it for several
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
    /// Fills in whichever of the title, text and HTML is not given
    #[arg(long, value_name = "NAME")]
    template: Option<String>,
    /// An object, whose members the template sees by name
    #[arg(long, value_name = "JSON", value_parser = json::<Box<RawValue>>)]
    vars: Option<Box<RawValue>>,
    /// The title, text and HTML by language tag, such as {"de": {"title": "Hallo"}}
    #[arg(long, value_name = "JSON", value_parser = json::<BTreeMap<String, Rendered>>)]
    translations: Option<BTreeMap<String, Rendered>>,
    /// Where a click on the message leads
    #[arg(long)]
    url: Option<String>,
    /// A name by which an inbox can be filtered
    #[arg(long)]
    category: Option<String>,
    /// Send it whatever the recipient has muted, as for a password reset
    #[arg(long)]
    required: bool,
    /// Any JSON, handed on unchanged
    #[arg(long, value_name = "JSON", allow_negative_numbers = true, value_parser = json::<Box<RawValue>>)]
    data: Option<Box<RawValue>>,
    /// An object with any of id, kind, name and photo
    #[arg(long, value_name = "JSON", value_parser = json::<Box<SenderProfile>>)]
    sender: Option<Box<SenderProfile>>,
    /// text, binary, event, image, or a name of your own [default: follows the content]
    #[arg(long = "type", value_name = "TYPE")]
    kind: Option<String>,
    /// An event's name. Its parameters are --data
    #[arg(long, value_name = "NAME")]
    event: Option<String>,
    /// Bytes to hand on
    #[arg(long, value_name = "BASE64")]
    binary: Option<Binary>,
    /// An object with url, and width and height if known
    #[arg(long, value_name = "JSON", value_parser = json::<Image>)]
    image: Option<Image>,
    /// The sending service's name
    #[arg(long, value_name = "NAME")]
    service: Option<String>,
    /// Deliveries with the same key and destination keep their order
    #[arg(long, value_name = "KEY")]
    order_key: Option<String>,
    /// The sender's time, as RFC 3339 or milliseconds. It orders, and never delays
    #[arg(long, value_name = "TIME", allow_negative_numbers = true)]
    timestamp: Option<Timestamp>,
    /// Not before this long from now, such as 10m
    #[arg(long, value_name = "DURATION", conflicts_with = "send_at")]
    delay: Option<Span>,
    /// Not before this time
    #[arg(long, value_name = "TIME")]
    send_at: Option<Time>,
    /// Expire it if it is not delivered this long after it was due
    #[arg(long, value_name = "DURATION")]
    ttl: Option<Span>,
    /// An inbox item removes itself this long after it was due
    #[arg(long, value_name = "DURATION")]
    remove_after: Option<Span>,
    /// A queue or destination that is told of each delivery made
    #[arg(long, value_name = "ADDRESS")]
    ack_to: Option<String>,
}

pub fn json<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    serde_json::from_str(text).map_err(|error| format!("cannot read it as JSON: {error}"))
}

fn target(text: &str) -> Result<Target, String> {
    // A list's pattern, such as `{{ address }}`, starts with a brace too.
    let is_object = text.strip_prefix('{').is_some_and(|rest| !rest.starts_with(['{', '%']));
    if is_object { json(text) } else { Ok(text.into()) }
}

impl Run for Send {
    async fn run(self, session: &Session) -> Result<()> {
        let wait = self.patience.wait;
        if let Some(file) = &self.file {
            return batches::send(session, message_file::read(file)?, wait).await;
        }
        let accepted = session.client.send(&self.fields.try_into()?).await?;
        if wait.is_none() {
            return session.show(&accepted, |accepted| table(std::slice::from_ref(accepted)));
        }
        let shown = show_message(session, &accepted.id, wait).await;
        shown.with_context(|| format!("{} was accepted, but cannot be shown", accepted.id))
    }
}

/// Its type follows the ending of its name.
fn attachment(file: &Path) -> Result<Attachment> {
    let mut content = Vec::new();
    File::open(file)?.take(REQUEST_BYTES_MAX as u64).read_to_end(&mut content)?;
    // Base64 makes four bytes of three.
    ensure!(content.len() < REQUEST_BYTES_MAX / 4 * 3, "12 MiB or more; send a link instead");
    Ok(Attachment {
        name: file.file_name().unwrap_or_default().to_string_lossy().into_owned(),
        content_type: mime_guess::from_path(file).first_raw().map(str::to_owned),
        content: Binary(content),
    })
}

impl TryFrom<Fields> for Message {
    type Error = anyhow::Error;

    fn try_from(fields: Fields) -> Result<Self> {
        let attachments = fields.attach.iter().map(|file| {
            attachment(file).with_context(|| format!("cannot attach {}", file.display()))
        });
        let attachments = attachments.collect::<Result<Vec<_>>>()?;
        Ok(Self {
            id: fields.id,
            to: fields.to,
            kind: fields.kind,
            title: fields.title,
            text: fields.text,
            html: fields.html,
            cc: fields.cc,
            reply_to: fields.reply_to,
            attachments: (!attachments.is_empty()).then_some(attachments),
            template: fields.template,
            vars: fields.vars,
            translations: fields.translations,
            url: fields.url,
            category: fields.category,
            data: fields.data,
            sender: fields.sender,
            binary: fields.binary,
            event: fields.event,
            image: fields.image,
            service: fields.service,
            order_key: fields.order_key,
            timestamp: fields.timestamp,
            delay: fields.delay,
            send_at: fields.send_at,
            ttl: fields.ttl,
            remove_after: fields.remove_after,
            ack_to: fields.ack_to.map(Into::into),
            required: fields.required.then_some(true),
            ..Self::default()
        })
    }
}

impl Row for Accepted {
    const HEADER: &[&str] = &["ID", "RESULT"];

    fn cells(&self) -> Vec<String> {
        vec![self.id.to_string(), if self.duplicate { "duplicate" } else { "accepted" }.to_owned()]
    }
}
