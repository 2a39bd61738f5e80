//! The send log, and searching it.

use askama::Template;
use axum::Extension;
use axum::response::Response;
use serde::Deserialize;
use tidings_core::delivery::Status;
use tidings_core::invalid::Invalid;
use tidings_core::log::LogQuery;
use tidings_core::time::Time;
use tidings_engine::{Destination, Engine, Error, LogEntry, LogPage};

use super::operator::{Me, Operator};
use super::respond::{link, page, refused};
use super::show::{ShowTime, ShowWord};
use crate::App;
use crate::extract::Query;
use crate::problem::Result;

#[derive(Template)]
#[template(path = "log.html")]
struct SendLog {
    me: Operator,
    search: Search,
    destinations: Vec<Destination>,
    entries: Vec<LogEntry>,
    older: Option<String>,
    problem: Option<Invalid>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Search {
    id: String,
    to: String,
    destination: String,
    status: Option<Status>,
    since: String,
    until: String,
    cursor: Option<String>,
}

pub async fn show(app: App, Extension(me): Me, Query(search): Query<Search>) -> Result<Response> {
    let destinations = app.engine.destinations().await?;
    let mut log =
        SendLog { me, search, destinations, entries: Vec::new(), older: None, problem: None };
    match log.search.run(&app.engine).await {
        Ok(LogPage { entries, next }) => {
            log.older = next.map(|next| log.search.link(Some(&next.to_string())));
            page(&SendLog { entries, ..log })
        }
        Err(Error::NotFound { .. }) => page(&log),
        Err(Error::Invalid(invalid)) => refused(&SendLog { problem: Some(invalid), ..log }),
        Err(error) => Err(error.into()),
    }
}

impl Search {
    async fn run(&self, engine: &Engine) -> tidings_engine::Result<LogPage> {
        let query = LogQuery {
            status: self.status,
            destination: given(&self.destination).map(Into::into),
            to: given(&self.to).map(Into::into),
            since: time("since", &self.since)?,
            until: time("until", &self.until)?,
            cursor: self.cursor.clone(),
            ..LogQuery::default()
        };
        let Some(id) = given(&self.id) else { return engine.deliveries(query).await };
        let (filter, log) = (query.filter()?, engine.message(id, None).await?);
        let matches = log.deliveries.into_iter().filter(|delivery| filter.matches(delivery));
        let entry = |delivery| LogEntry { message_id: log.message.head.id.clone(), delivery };
        Ok(LogPage { entries: matches.map(entry).collect(), next: None })
    }

    fn is_blank(&self) -> bool {
        *self == Self::default()
    }

    fn link(&self, cursor: Option<&str>) -> String {
        let status = self.status.map(|status| status.word()).unwrap_or_default();
        let query: [(&str, &str); 6] = [
            ("to", &self.to),
            ("destination", &self.destination),
            ("status", &status),
            ("since", &self.since),
            ("until", &self.until),
            ("cursor", cursor.unwrap_or_default()),
        ];
        link("/console/log", &query)
    }
}

fn given(text: &str) -> Option<&str> {
    Some(text.trim()).filter(|text| !text.is_empty())
}

/// A browser's field for a time gives no offset.
fn time(field: &str, text: &str) -> std::result::Result<Option<Time>, Invalid> {
    let parse = |text: &str| format!("{text}Z").parse().or_else(|_| text.parse());
    given(text).map(parse).transpose().map_err(|error| Invalid::new(field, error))
}
