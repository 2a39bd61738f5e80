//! Makes one HTTP call, and reads its answer or its problem.

use std::time::Duration;

use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{Method, RequestBuilder, Response, Url};
use serde::de::DeserializeOwned;
use tidings_wire::Span;

use crate::{Error, Result};

/// On top of the time that a call asks the server to wait.
const ANSWER_WAIT: Duration = Duration::from_secs(60);
const CONNECT_WAIT: Duration = Duration::from_secs(10);
/// Shorter than the server keeps an idle connection, so that it is never closed under a request.
const IDLE_CONNECTION_LIFE: Duration = Duration::from_secs(50);

/// A connection pool to one Tidings. Clones share it.
#[derive(Debug, Clone)]
pub struct Client {
    http: reqwest::Client,
    base: Url,
    authorization: HeaderValue,
}

impl Client {
    pub fn new(url: &str, key: &str) -> Result<Self> {
        let base = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let base = base.ok_or_else(|| Error::Url(url.to_owned()))?;
        let mut authorization =
            HeaderValue::try_from(format!("Bearer {key}")).map_err(|_| Error::Key)?;
        authorization.set_sensitive(true);
        let mut http = reqwest::Client::builder()
            .connect_timeout(CONNECT_WAIT)
            .pool_idle_timeout(IDLE_CONNECTION_LIFE)
            .redirect(reqwest::redirect::Policy::none());
        if base.scheme() == "http" {
            // A slim container has no root certificates, and plain HTTP needs none.
            http = http.tls_certs_only([]);
        }
        Ok(Self { http: http.build()?, base, authorization })
    }

    /// A request for `/v1/` and then the segments. `wait` is how long the server may hold it.
    pub(crate) fn request(
        &self,
        method: Method,
        segments: &[&str],
        wait: Option<Span>,
    ) -> Result<RequestBuilder> {
        // A URL would drop these, and the call would go to another path.
        if let Some(name) = segments.iter().find(|name| matches!(**name, "" | "." | "..")) {
            return Err(Error::Name((*name).to_owned()));
        }
        let mut url = self.base.clone();
        let mut path = url.path_segments_mut().map_err(|()| Error::Url(self.base.to_string()))?;
        path.pop_if_empty().push("v1").extend(segments);
        drop(path);
        let request =
            self.http.request(method, url).header(AUTHORIZATION, self.authorization.clone());
        Ok(request.timeout(ANSWER_WAIT + Duration::from(wait.unwrap_or_default())))
    }

    pub(crate) fn get(&self, segments: &[&str]) -> Result<RequestBuilder> {
        self.request(Method::GET, segments, None)
    }

    pub(crate) fn post(&self, segments: &[&str]) -> Result<RequestBuilder> {
        self.request(Method::POST, segments, None)
    }

    pub(crate) fn delete(&self, segments: &[&str]) -> Result<RequestBuilder> {
        self.request(Method::DELETE, segments, None)
    }
}

pub(crate) async fn answer<T: DeserializeOwned>(request: RequestBuilder) -> Result<T> {
    json(accepted(request).await?).await
}

/// The response to a call that succeeded, with its body still to read.
pub(crate) async fn accepted(request: RequestBuilder) -> Result<Response> {
    let response = request.send().await?;
    if response.status().is_success() {
        return Ok(response);
    }
    Err(Error::Refused(json(response).await?))
}

async fn json<T: DeserializeOwned>(response: Response) -> Result<T> {
    let status = response.status().as_u16();
    serde_json::from_slice(&response.bytes().await?)
        .map_err(|source| Error::Unreadable { status, source })
}
