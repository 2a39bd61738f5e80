//! The mail server: where it is, and how a connection to it is opened.

use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use lettre::transport::smtp::Error;
use lettre::transport::smtp::authentication::{Credentials, Mechanism};
use lettre::transport::smtp::client::{AsyncSmtpConnection, Certificate, TlsParameters};
use lettre::transport::smtp::extension::ClientId;
use percent_encoding::percent_decode_str;
use reqwest::Url;
use tidings_core::invalid::Invalid;

use super::{Settings, Tls};
use crate::settings::CaFile;
use crate::{Context, describe};

pub struct Relay {
    /// The host and the port, to show.
    pub name: String,
    host: String,
    port: u16,
    security: Security,
    /// The user and the password.
    login: Option<(String, String)>,
    hello: ClientId,
    connect_timeout: Duration,
}

enum Security {
    Plain,
    StartTls(TlsParameters),
    Tls(TlsParameters),
}

impl Relay {
    pub fn new(settings: &Settings, context: &Context) -> Result<Self, Invalid> {
        let url = parse_url(&settings.url).map_err(|problem| Invalid::new("url", problem))?;
        let host_in_url = url.host_str().unwrap_or_default();
        let host = host_in_url.trim_matches(['[', ']']).to_owned();
        let is_smtps = url.scheme() == "smtps";
        let asks_for_tls = is_smtps || settings.ca_file.is_some();
        let parameters = || {
            let ca_file = settings.ca_file.as_ref().map(|file| context.folder.join(file));
            tls_parameters(&host, ca_file.as_deref())
        };
        let (security, usual_port) = match settings.tls {
            Some(Tls::Off) if asks_for_tls => {
                return Err(Invalid::new("tls", "cannot be off with smtps:// or a `ca_file`"));
            }
            Some(Tls::Off) => (Security::Plain, 25),
            None if is_loopback(&host) && !asks_for_tls => (Security::Plain, 25),
            _ if is_smtps => (Security::Tls(parameters()?), 465),
            _ => (Security::StartTls(parameters()?), 587),
        };
        let port = url.port().unwrap_or(usual_port);
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        Ok(Self {
            name: format!("{host_in_url}:{port}"),
            host,
            port,
            security,
            login: url.password().map(|password| (decode(url.username()), decode(password))),
            hello: settings.hello.as_deref().map(client_id).transpose()?.unwrap_or_default(),
            connect_timeout: context.connect_timeout(),
        })
    }

    /// Connects, greets, secures and logs in.
    pub async fn open(&self) -> Result<AsyncSmtpConnection, String> {
        let failed = |step, error| format!("cannot {step} {}: {}", self.name, self.explain(&error));
        let wrapper = match &self.security {
            Security::Tls(parameters) => Some(parameters.clone()),
            _ => None,
        };
        let (address, limit) = ((self.host.as_str(), self.port), Some(self.connect_timeout));
        let mut connection =
            AsyncSmtpConnection::connect_tokio1(address, limit, &self.hello, wrapper, None)
                .await
                .map_err(|error| failed("connect to", error))?;
        if let Security::StartTls(parameters) = &self.security {
            if !connection.can_starttls() {
                let choice = "set tls = \"off\" to send in plain text";
                return Err(format!("{} offers no STARTTLS; {choice}", self.name));
            }
            let secured = connection.starttls(parameters.clone(), &self.hello).await;
            secured.map_err(|error| failed("start TLS with", error))?;
        }
        if let Some((user, password)) = self.login.clone() {
            let credentials = Credentials::new(user, password);
            let reply = connection.auth(&[Mechanism::Plain, Mechanism::Login], &credentials).await;
            reply.map_err(|error| failed("log in to", error))?;
        }
        Ok(connection)
    }

    /// What a successful [`Self::open`] has shown.
    pub fn summary(&self) -> String {
        let security = match self.security {
            Security::Plain => "in plain text",
            Security::StartTls(_) => "with STARTTLS",
            Security::Tls(_) => "with TLS",
        };
        let login = if self.login.is_some() { ", and logged in" } else { "" };
        format!("connected to {} {security}{login}", self.name)
    }

    /// A server may quote the command that it refuses, and so the password.
    fn explain(&self, error: &Error) -> String {
        let text = reply_or_cause(error);
        let Some((user, password)) = &self.login else {
            return text;
        };
        let plain = STANDARD.encode(format!("\0{user}\0{password}"));
        let forms = [plain, STANDARD.encode(password), password.clone()];
        forms.iter().fold(text, |text, form| text.replace(form, "***"))
    }
}

/// The server's reply as it gave it, or else what went wrong.
pub fn reply_or_cause(error: &Error) -> String {
    match (error.status(), std::error::Error::source(error)) {
        (Some(code), Some(text)) => format!("{code} {text}"),
        _ => describe(error),
    }
}

fn parse_url(text: &str) -> Result<Url, String> {
    let escape = "percent-encode any of `/?#@%` in the user and the password";
    let advice = if text.contains("://") { escape } else { "start it with smtp:// or smtps://" };
    let url = Url::parse(text).map_err(|error| format!("not a URL ({error}); {advice}"))?;
    if !matches!(url.scheme(), "smtp" | "smtps") || url.host_str().is_none_or(str::is_empty) {
        Err("must start with smtp:// or smtps://, and name a host".into())
    } else if url.path().len() > 1 || url.query().or(url.fragment()).is_some() {
        Err(format!("takes nothing after the port; {escape}"))
    } else if url.username().is_empty() != url.password().is_none() {
        Err("a login needs both parts, as in smtp://USER:PASSWORD@HOST".into())
    } else {
        Ok(url)
    }
}

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

fn tls_parameters(host: &str, ca_file: Option<&Path>) -> Result<TlsParameters, Invalid> {
    let mut builder = TlsParameters::builder(host.to_owned());
    if let Some(file) = ca_file {
        let roots = Certificate::from_pem(CaFile::read(file)?.pem.as_bytes());
        let roots = roots.map_err(|error| Invalid::new("ca_file", describe(&error)))?;
        builder = builder.add_root_certificate(roots);
    }
    builder.build_rustls().map_err(|error| Invalid::new("ca_file", describe(&error)))
}

fn client_id(hello: &str) -> Result<ClientId, Invalid> {
    let is_name = (1..=255).contains(&hello.len())
        && hello.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    match hello.parse() {
        Ok(IpAddr::V4(ip)) => Ok(ClientId::Ipv4(ip)),
        Ok(IpAddr::V6(ip)) => Ok(ClientId::Ipv6(ip)),
        Err(_) if is_name => Ok(ClientId::Domain(hello.to_owned())),
        Err(_) => Err(Invalid::new("hello", "must be a host's name or an IP address")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tidings_core::time::Span;

    use super::*;

    fn relay(url: &str, tls: Option<&str>) -> Result<Relay, Invalid> {
        let settings = json!({"url": url, "from": "hr@example.com", "tls": tls});
        let context = Context { name: "mail", folder: Path::new("."), timeout: Span::seconds(1) };
        Relay::new(&serde_json::from_value(settings).unwrap(), &context)
    }

    #[test]
    fn tls_is_required_unless_the_host_is_loopback_or_it_is_turned_off() {
        for (url, tls, summary) in [
            ("smtp://mail.example", None, "mail.example:587 with STARTTLS"),
            ("smtp://127.0.0.1.example:25", None, "127.0.0.1.example:25 with STARTTLS"),
            ("smtp://mail.example", Some("off"), "mail.example:25 in plain text"),
            ("smtp://localhost", None, "localhost:25 in plain text"),
            ("smtp://[::1]:1025/", None, "[::1]:1025 in plain text"),
            ("smtp://127.0.0.1", Some("required"), "127.0.0.1:587 with STARTTLS"),
            ("smtps://a:b@127.0.0.1", None, "127.0.0.1:465 with TLS, and logged in"),
        ] {
            assert_eq!(relay(url, tls).unwrap().summary(), format!("connected to {summary}"));
        }
    }

    #[test]
    fn a_url_that_could_be_misread_is_refused_and_not_quoted() {
        for (url, tls) in [
            ("smtp://ana:12/hunter2@mail.example", None),
            ("smtp://ana:hunter2#@mail.example", None),
            ("smtp://ana:hunter2@mail.example?tls=required", None),
            ("smtp://hunter2@mail.example", None),
            ("smtps://ana:hunter2@mail.example", Some("off")),
            ("mail.example:25", None),
        ] {
            assert!(!relay(url, tls).err().expect(url).to_string().contains("hunter2"));
        }
    }
}
