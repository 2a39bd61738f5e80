//! A posted form. There is no way to one but through the checks against other sites.

use std::borrow::Cow;
use std::sync::Arc;

use axum::extract::Request;
use axum::http::HeaderMap;
use axum::http::header::{HOST, ORIGIN};
use axum::http::request::Parts;
use serde::de::DeserializeOwned;

use super::pass::is_same;
use crate::extract::{self, Room};
use crate::problem::{Kind, Refusal, Result};

#[derive(Clone)]
pub struct Form(Arc<(Vec<u8>, Room)>);

impl Form {
    pub async fn read(parts: &Parts, body: axum::body::Body, csrf_token: &str) -> Result<Self> {
        if !is_same_origin(&parts.headers) {
            let problem = "the form was not sent from the console's own pages";
            return Err(Refusal::new(Kind::Forbidden, problem));
        }
        let form = Self(Arc::new(extract::bytes(Request::new(body)).await?));
        if !form.values("csrf").next().is_some_and(|given| is_same(&given, csrf_token)) {
            let problem = "the form is from an earlier session; load its page again";
            return Err(Refusal::new(Kind::Forbidden, problem));
        }
        Ok(form)
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(self.pairs()))
            .map_err(|error| Refusal::new(Kind::Malformed, error))
    }

    pub fn values(&self, name: &str) -> impl Iterator<Item = Cow<'_, str>> {
        self.pairs().filter(move |(given, _)| given == name).map(|(_, value)| value)
    }

    pub fn is_confirmed(&self) -> bool {
        self.values("confirmed").next().is_some()
    }

    /// Its fields, for a page that asks before they are posted again.
    pub fn to_repeat(&self) -> Vec<(String, String)> {
        self.pairs().into_owned().filter(|(name, _)| name != "csrf").collect()
    }

    fn pairs(&self) -> form_urlencoded::Parse<'_> {
        form_urlencoded::parse(&self.0.0)
    }
}

/// Browsers send `Sec-Fetch-Site` only to https and localhost. It holds whatever a proxy does to `Host`.
fn is_same_origin(headers: &HeaderMap) -> bool {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    match (header("sec-fetch-site"), header(ORIGIN.as_str()).and_then(|url| url.split_once("://")))
    {
        (Some(site), _) => site == "same-origin",
        (None, Some((_, host))) => Some(host) == header(HOST.as_str()),
        (None, None) => false,
    }
}
