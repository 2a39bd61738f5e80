//! Sending by hand: the form, the preview, and the send that it confirms.

use askama::Template;
use axum::Extension;
use axum::response::Response;
use serde::Deserialize;
use serde_json::value::RawValue;
use tidings_core::address::{Address, Route};
use tidings_core::invalid::Invalid;
use tidings_core::message::Message;
use tidings_core::submission::Submission;
use tidings_core::time::Span;
use tidings_engine::{Engine, Error};

use super::content::{Content, Form};
use super::operator::{Me, Operator};
use super::pass::random_text;
use super::respond::{go_to, page, refused};
use super::{form, message};
use crate::App;
use crate::problem::Result;

type Posted = Extension<form::Form>;
type Checked<T> = std::result::Result<T, Invalid>;

#[derive(Template)]
#[template(path = "send.html")]
struct SendPage<'a> {
    me: Operator,
    draft: Draft,
    templates: &'a [String],
    problem: Option<Error>,
}

#[derive(Template)]
#[template(path = "preview.html")]
struct Preview {
    me: Operator,
    content: Content,
    /// Whom its broadcasts and topics reach, in words.
    audiences: Vec<String>,
    fields: Vec<(String, String)>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Draft {
    /// Given out with the preview, so that confirming twice sends once.
    id: String,
    to: String,
    title: String,
    text: String,
    url: String,
    category: String,
    template: String,
    vars: String,
    data: String,
    html: String,
    kind: String,
    delay: String,
    ttl: String,
}

pub async fn show(app: App, Extension(me): Me) -> Result<Response> {
    page(&SendPage::new(&app.engine, me, Draft::default(), None))
}

pub async fn edit(app: App, Extension(me): Me, Extension(form): Posted) -> Result<Response> {
    page(&SendPage::new(&app.engine, me, form.parse()?, None))
}

pub async fn preview(app: App, Extension(me): Me, Extension(form): Posted) -> Result<Response> {
    let draft: Draft = form.parse()?;
    let message = match draft.message().and_then(|message| filled_in(&app.engine, message)) {
        Ok(message) => message,
        Err(invalid) => {
            return refused(&SendPage::new(&app.engine, me, draft, Some(invalid.into())));
        }
    };
    me.caller.may_reach(&message.to)?;
    let mut fields = form.to_repeat();
    fields.push(("id".into(), format!("console-{}", random_text()?)));
    let audiences = message.to.iter().filter_map(|to| audience(to)).collect();
    page(&Preview { me, content: Content::of(&message), audiences, fields })
}

pub async fn send(app: App, Extension(me): Me, Extension(form): Posted) -> Result<Response> {
    let draft: Draft = form.parse()?;
    let message = draft.message()?;
    me.caller.may_reach(&message.to)?;
    match app.engine.send(message).await {
        Ok(sent) if me.may_read() => go_to(message::PATH, &[("id", &sent.id), ("done", "send")]),
        Ok(_) => go_to("/console/send", &[("done", "send")]),
        Err(error @ (Error::Invalid(_) | Error::DiskFull)) => {
            refused(&SendPage::new(&app.engine, me, draft, Some(error)))
        }
        // It may have been stored. A reload posts the same id again, which is safe.
        Err(error) => Err(error.into()),
    }
}

impl<'a> SendPage<'a> {
    fn new(engine: &'a Engine, me: Operator, draft: Draft, problem: Option<Error>) -> Self {
        Self { me, draft, templates: engine.templates().names(), problem }
    }
}

impl Draft {
    fn message(&self) -> Checked<Message> {
        let addresses = self.to.lines().map(str::trim).filter(|line| !line.is_empty());
        Ok(Message {
            id: given(&self.id),
            to: addresses.map(Into::into).collect(),
            kind: given(&self.kind),
            title: given(&self.title),
            text: given(&self.text),
            html: given(&self.html),
            url: given(&self.url),
            category: given(&self.category),
            template: given(&self.template),
            vars: json("vars", &self.vars)?,
            data: json("data", &self.data)?,
            delay: span("delay", &self.delay)?,
            ttl: span("ttl", &self.ttl)?,
            ..Message::default()
        })
    }

    fn has_more(&self) -> bool {
        [&self.data, &self.html, &self.kind, &self.delay, &self.ttl].iter().any(|t| !t.is_empty())
    }
}

/// The message as it would be stored. Only the send asks the destinations whether they take it.
fn filled_in(engine: &Engine, mut message: Message) -> Checked<Message> {
    Submission::new(message.clone(), || "preview".into())?;
    if let Some(name) = &message.template {
        let (vars, data) = (message.vars.as_deref(), message.data.as_deref());
        engine.templates().render(name, None, vars, data)?.fill(&mut message);
    }
    Ok(message)
}

fn audience(to: &Address) -> Option<String> {
    match (to.route(), to.place()) {
        (Route::Broadcast, None) => Some("every inbox".into()),
        (Route::Broadcast, Some(group)) => Some(format!("every inbox of the group {group}")),
        (Route::Topic, Some(topic)) => Some(format!("every subscriber of the topic {topic}")),
        _ => None,
    }
}

/// Browsers post each line break as CRLF.
fn given(text: &str) -> Option<String> {
    (!text.trim().is_empty()).then(|| text.replace("\r\n", "\n"))
}

fn json(field: &str, text: &str) -> Checked<Option<Box<RawValue>>> {
    let parsed = given(text).map(RawValue::from_string).transpose();
    parsed.map_err(|error| Invalid::new(field, format!("not JSON: {error}")))
}

fn span(field: &str, text: &str) -> Checked<Option<Span>> {
    given(text)
        .map(|text| text.trim().parse())
        .transpose()
        .map_err(|error| Invalid::new(field, error))
}
