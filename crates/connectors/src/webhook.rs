//! Posts each delivery to a URL, signed as Standard Webhooks says.

mod answer;
mod endpoint;
mod signing;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, USER_AGENT};
use reqwest::{Client, Url, redirect};
use serde::Deserialize;
use tidings_core::ack::Acked;
use tidings_core::invalid::{Invalid, check_name};
use tidings_core::message::{Message, one_or_many};
use tidings_core::target::Target;
use tidings_engine::connector::{Connector, Parcel, Report};
use tokio::time::{Instant, timeout};

use self::endpoint::Endpoint;
use self::signing::Signer;
use crate::format::Format;
use crate::settings::check_login;
use crate::{Context, describe};

const AGENT: &str = concat!("Tidings/", env!("CARGO_PKG_VERSION"));
const OWN_HEADERS: [&str; 5] =
    ["content-length", "transfer-encoding", "webhook-id", "webhook-signature", "webhook-timestamp"];
const BODY_WAIT_MAX: Duration = Duration::from_secs(1);
/// To blank anything shorter would garble answers.
const SECRET_BYTES_MIN: usize = 6;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    url: String,
    #[serde(default, deserialize_with = "one_or_many")]
    secret: Vec<String>,
    #[serde(default)]
    format: Format,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    ca_file: Option<PathBuf>,
}

pub struct Webhook {
    name: String,
    endpoint: Endpoint,
    signer: Signer,
    format: Format,
    client: Client,
    /// What must not come back into the send log.
    secrets: Vec<String>,
    timeout: Duration,
    connect_timeout: Duration,
}

impl Webhook {
    pub fn new(settings: Settings, context: &Context) -> Result<Self, Invalid> {
        let Settings { url, secret, format, headers, ca_file } = settings;
        check_login(&url)?;
        let endpoint =
            Endpoint::new(url, ca_file.map(|file| context.folder.join(file)).as_deref())?;
        let client = Client::builder()
            .redirect(redirect::Policy::none())
            .no_proxy()
            .connect_timeout(context.connect_timeout())
            .tls_backend_preconfigured(endpoint.tls.clone())
            .default_headers(header_map(&headers, format)?)
            .build()
            .map_err(|error| Invalid::new("url", describe(&error)))?;
        Ok(Self {
            name: context.name.to_owned(),
            signer: Signer::new(&secret)?,
            secrets: secrets(&endpoint.sample, &headers, &secret),
            endpoint,
            format,
            client,
            timeout: context.timeout.into(),
            connect_timeout: context.connect_timeout(),
        })
    }

    fn cannot_connect(&self, why: &str) -> String {
        format!("cannot connect to {}: {why}", self.endpoint.origin())
    }
}

#[async_trait]
impl Connector for Webhook {
    fn admit(&self, to: &Target, message: &Message) -> Result<Vec<String>, Invalid> {
        let place = to.place();
        if place.is_some() {
            let problem = format!("a webhook takes nothing after a colon; write {:?}", self.name);
            return Err(Invalid::new("to", problem));
        }
        self.format.admit(message).map(|()| Vec::new())
    }

    async fn send(&self, parcel: &Parcel) -> Report {
        let started = Instant::now();
        let body = match self.format.encode(parcel) {
            Ok(body) => body,
            Err(problem) => return Report::Refused(problem),
        };
        let id = &parcel.stored.head.id;
        // The id goes into a path, and an application may send its own message of the type `ack`.
        let acked =
            Acked::in_message(&parcel.content).filter(|acked| check_name("id", &acked.id).is_ok());
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let mut request =
            self.client.post(self.endpoint.url(acked.as_ref().map_or(id, |acked| &acked.id)));
        for (name, value) in self.signer.headers(id, now.as_secs(), &body) {
            request = request.header(name, value);
        }
        match request.body(body).send().await.map_err(reqwest::Error::without_url) {
            Ok(response) => {
                let time_left = self.timeout.saturating_sub(started.elapsed());
                answer::judge(response, BODY_WAIT_MAX.min(time_left / 2), &self.secrets).await
            }
            Err(error) if error.is_connect() => Report::Down(self.cannot_connect(&cause(&error))),
            Err(error) => Report::Failed(format!("no answer: {}", cause(&error))),
        }
    }

    async fn check(&self) -> Result<String, String> {
        match timeout(self.connect_timeout, self.endpoint.reach()).await {
            Ok(Ok(())) => Ok(format!("connected to {}", self.endpoint.origin())),
            Ok(Err(error)) => Err(self.cannot_connect(&describe(&*error))),
            Err(_) => Err(self.cannot_connect("timed out")),
        }
    }
}

/// The outermost error says only that there was one.
fn cause(error: &reqwest::Error) -> String {
    describe(std::error::Error::source(error).unwrap_or(error))
}

fn header_map(headers: &BTreeMap<String, String>, format: Format) -> Result<HeaderMap, Invalid> {
    let mut map = HeaderMap::new();
    map.insert(CONTENT_TYPE, HeaderValue::from_static(format.content_type()));
    map.insert(USER_AGENT, HeaderValue::from_static(AGENT));
    for (name, value) in headers {
        let invalid = |problem| Invalid::new("headers", format!("{name:?} {problem}"));
        let name = HeaderName::try_from(name).map_err(|_| invalid("is not a header's name"))?;
        if OWN_HEADERS.contains(&name.as_str()) {
            return Err(invalid("is set by Tidings; remove it"));
        }
        let mut value = HeaderValue::try_from(value)
            .map_err(|_| invalid("has a line break or another control character in its value"))?;
        value.set_sensitive(true);
        map.insert(name, value);
    }
    Ok(map)
}

fn secrets(url: &Url, headers: &BTreeMap<String, String>, keys: &[String]) -> Vec<String> {
    let query = url.query().unwrap_or_default().split('&');
    let values = query.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
    // The last word leaves out a scheme such as `Bearer`.
    let tokens = headers.values().filter_map(|value| value.split_whitespace().next_back());
    // Services put a long token in the path, and error pages quote the path.
    let segments = url.path().split('/').filter(|segment| segment.len() >= 16);
    let all = values
        .chain(segments)
        .chain(tokens)
        .chain(url.password())
        .chain(keys.iter().map(String::as_str));
    all.filter(|secret| secret.len() >= SECRET_BYTES_MIN).map(str::to_owned).collect()
}
