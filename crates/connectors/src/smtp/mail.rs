//! Writes a message as a mail. The same message and mailbox always give the same bytes.

use std::fmt::{self, Write};
use std::time::{Duration, SystemTime};

use aws_lc_rs::digest::{Context, SHA256};
use email_encoding::headers::writer::EmailWriter;
use email_encoding::headers::{quoted_string, rfc2047};
use lettre::message::header::{ContentTransferEncoding, ContentType};
use lettre::message::{self, Body, Mailbox, MultiPart, SinglePart};
use tidings_core::invalid::{Invalid, check_count, check_text};
use tidings_core::limits::{ADDRESSES_MAX, NAME_BYTES_MAX};
use tidings_core::message::{Attachment, Message};
use tidings_core::time::{Span, Time};

use super::mailbox;

const FILE_NAME_BYTES_MAX: usize = 255;
/// A longer word cannot be folded into a line of the usual length.
const WORD_BYTES_MAX: usize = 68;
/// Without the line break.
const LINE_BYTES_MAX: usize = 998;
const UNKNOWN_TYPE: &str = "application/octet-stream";

/// The parts of a message that are the same in each of its mails, checked.
pub struct Draft<'a> {
    title: Option<&'a str>,
    text: Option<&'a str>,
    html: Option<&'a str>,
    cc: Vec<Mailbox>,
    reply_to: Option<Mailbox>,
    attachments: Vec<(&'a Attachment, ContentType)>,
}

impl<'a> Draft<'a> {
    pub fn new(message: &'a Message) -> Result<Self, Invalid> {
        let [title, text, html] = [&message.title, &message.text, &message.html].map(given);
        if title.or(text).or(html).is_none() {
            return Err(Invalid::new("text", "missing; a mail needs `title`, `text` or `html`"));
        }
        // Otherwise a title and a link, which make a good inbox item, would make an empty mail.
        let text = text.or(given(&message.url).filter(|_| html.is_none()));
        check_count("cc", message.cc.len(), ADDRESSES_MAX)?;
        let cc = message.cc.iter().map(|text| mailbox::parse("cc", text));
        let reply_to = given(&message.reply_to).map(|text| mailbox::parse("reply_to", text));
        let attachments = message.attachments.iter().flatten().enumerate();
        Ok(Self {
            title,
            text,
            html,
            cc: cc.collect::<Result<_, _>>()?,
            reply_to: reply_to.transpose()?,
            attachments: attachments
                .map(|(index, attachment)| Ok((attachment, check_attachment(index, attachment)?)))
                .collect::<Result<_, Invalid>>()?,
        })
    }

    /// All is ASCII, unless a mailbox is not.
    pub fn write(
        &self,
        id: &str,
        date: Time,
        from: &Mailbox,
        to: &Mailbox,
        unsubscribe_url: Option<&str>,
    ) -> Result<Vec<u8>, fmt::Error> {
        let mut head = String::new();
        let date = SystemTime::UNIX_EPOCH + Duration::from(Span(date.0));
        write!(head, "Date: {}\r\n", httpdate::fmt_http_date(date).replace("GMT", "+0000"))?;
        let unique = digest([id, to.email.as_ref()]);
        write!(head, "Message-ID: <{unique}@{}>\r\n", from.email.domain())?;
        write_mailboxes(&mut head, "From: ", std::slice::from_ref(from))?;
        write_mailboxes(&mut head, "To: ", std::slice::from_ref(to))?;
        write_mailboxes(&mut head, "Cc: ", &self.cc)?;
        write_mailboxes(&mut head, "Reply-To: ", self.reply_to.as_slice())?;
        self.title.iter().try_for_each(|title| write_subject(&mut head, title))?;
        unsubscribe_url.iter().for_each(|url| write_unsubscribe(&mut head, url));
        head += "MIME-Version: 1.0\r\n";
        Ok([head.into_bytes(), self.content()].concat())
    }

    /// With the headers that describe it.
    fn content(&self) -> Vec<u8> {
        let (text, html) = (self.text.unwrap_or_default(), self.html.unwrap_or_default());
        // No text can hold its own digest, and Base64 has no dashes.
        let boundary = |kind| format!("{kind}-{}", digest([text, html]));
        let both = || {
            MultiPart::alternative()
                .boundary(boundary("alternative"))
                .singlepart(SinglePart::plain(text.to_owned()))
                .singlepart(SinglePart::html(html.to_owned()))
        };
        let single = match (self.text, self.html) {
            (Some(_), Some(_)) => None,
            (None, Some(_)) => Some(SinglePart::html(html.to_owned())),
            (_, None) => Some(SinglePart::plain(text.to_owned())),
        };
        if self.attachments.is_empty() {
            // `formatted` would add an empty line to a text that ends in a line break.
            let alone = |part: SinglePart| {
                [format!("{}\r\n", part.headers()).as_bytes(), part.raw_body()].concat()
            };
            return single.map_or_else(|| both().formatted(), alone);
        }
        let mixed = MultiPart::mixed().boundary(boundary("mixed"));
        let mixed = match single {
            Some(part) => mixed.singlepart(part),
            None => mixed.multipart(both()),
        };
        let attached = self.attachments.iter().map(|(attachment, kind)| attach(attachment, kind));
        attached.fold(mixed, MultiPart::singlepart).formatted()
    }
}

fn given(field: &Option<String>) -> Option<&str> {
    field.as_deref().filter(|text| !text.is_empty())
}

fn check_attachment(index: usize, attachment: &Attachment) -> Result<ContentType, Invalid> {
    let field = |name| format!("attachments[{index}].{name}");
    check_text(&field("name"), &attachment.name, FILE_NAME_BYTES_MAX)?;
    if attachment.name.trim().is_empty() {
        return Err(Invalid::new(field("name"), "empty; give the file's name"));
    }
    let kind = given(&attachment.content_type).unwrap_or(UNKNOWN_TYPE);
    check_text(&field("content_type"), kind, NAME_BYTES_MAX)?;
    // MIME forbids Base64 for these, and anything else could change their bytes.
    let lowercase = kind.to_ascii_lowercase();
    let is_composite = lowercase.starts_with("multipart/") || lowercase.starts_with("message/");
    let parsed = ContentType::parse(if is_composite { UNKNOWN_TYPE } else { kind });
    parsed.ok().filter(|_| kind.is_ascii()).ok_or_else(|| {
        let problem = format!("{kind:?} is not a media type; write one like \"application/pdf\"");
        Invalid::new(field("content_type"), problem)
    })
}

fn attach(attachment: &Attachment, kind: &ContentType) -> SinglePart {
    let bytes = attachment.content.0.clone();
    let body =
        Body::new_with_encoding(bytes, ContentTransferEncoding::Base64).unwrap_or_else(Body::new);
    message::Attachment::new(attachment.name.clone()).body(body, kind.clone())
}

/// One to a line. lettre's own header would put a long list on one line, past SMTP's limit.
fn write_mailboxes(head: &mut String, label: &str, mailboxes: &[Mailbox]) -> fmt::Result {
    for (index, Mailbox { name, email }) in mailboxes.iter().enumerate() {
        let start = if index == 0 { label } else { " " };
        *head += start;
        if let Some(name) = name {
            quoted_string::encode(name, &mut EmailWriter::new(head, start.len(), 0, false))?;
            write!(head, " <{email}>")?;
        } else {
            *head += email.as_ref();
        }
        *head += if index + 1 == mailboxes.len() { "\r\n" } else { ",\r\n" };
    }
    Ok(())
}

/// lettre's own header would neither break a very long word nor protect a literal `=?`.
fn write_subject(head: &mut String, title: &str) -> fmt::Result {
    const LABEL: &str = "Subject: ";
    let subject = title.replace("\r\n", " ").replace(char::is_control, " ");
    let subject = subject.trim();
    let is_plain = subject.is_ascii()
        && !subject.contains("=?")
        && subject.split(' ').all(|word| (1..=WORD_BYTES_MAX).contains(&word.len()));
    *head += LABEL;
    let mut writer = EmailWriter::new(head, LABEL.len(), 0, false);
    if is_plain {
        writer.folding().write_str(subject)?;
    } else {
        rfc2047::encode(subject, &mut writer)?;
    }
    writer.new_line()
}

/// RFC 2369 has readers ignore white space in the link. Not all do, so it is folded only where it must be.
fn write_unsubscribe(head: &mut String, url: &str) {
    let mut line_bytes = 0;
    for character in format!("List-Unsubscribe: <{url}>").chars() {
        if line_bytes + character.len_utf8() > LINE_BYTES_MAX {
            *head += "\r\n ";
            line_bytes = 1;
        }
        head.push(character);
        line_bytes += character.len_utf8();
    }
    *head += "\r\nList-Unsubscribe-Post: List-Unsubscribe=One-Click\r\n";
}

fn digest(texts: [&str; 2]) -> String {
    let mut context = Context::new(&SHA256);
    for text in texts {
        context.update(text.as_bytes());
        context.update(b"\0");
    }
    context.finish().as_ref().iter().take(16).map(|byte| format!("{byte:02x}")).collect()
}
