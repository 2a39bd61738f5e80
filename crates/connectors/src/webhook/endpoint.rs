//! Where the requests go, and whose certificates are trusted there.

use std::error::Error;
use std::path::Path;
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Url;
use rustls_platform_verifier::Verifier;
use tidings_core::invalid::Invalid;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use crate::settings::CaFile;

/// Dots can stay, since no id is `.` or `..`.
const ESCAPED_IN_URL: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub struct Endpoint {
    pattern: String,
    /// The URL for some id. All but its path and query is the same for every id.
    pub sample: Url,
    pub tls: ClientConfig,
}

impl Endpoint {
    pub fn new(pattern: String, ca_file: Option<&Path>) -> Result<Self, Invalid> {
        let sample = sample(&pattern).map_err(|problem| Invalid::new("url", problem))?;
        let is_https = sample.scheme() == "https";
        if ca_file.is_some() && !is_https {
            return Err(Invalid::new("ca_file", "has no use unless `url` starts with https://"));
        }
        let roots = ca_file
            .map(CaFile::read)
            .transpose()?
            .map(|file| file.certificates)
            .unwrap_or_default();
        let tls = tls(is_https, roots).map_err(|error| Invalid::new("ca_file", error))?;
        Ok(Self { pattern, sample, tls })
    }

    pub fn url(&self, id: &str) -> String {
        fill(&self.pattern, id)
    }

    /// The part of the URL that is safe to show: even a path can be a secret.
    pub fn origin(&self) -> String {
        self.sample.origin().ascii_serialization()
    }

    /// Connects and hangs up, which an HTTP client will not do without a request.
    pub async fn reach(&self) -> Result<(), Box<dyn Error + Send + Sync>> {
        let host = self.sample.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let port = self.sample.port_or_known_default().unwrap_or_default();
        let stream = TcpStream::connect((host, port)).await?;
        if self.sample.scheme() == "https" {
            let connector = TlsConnector::from(Arc::new(self.tls.clone()));
            connector.connect(host.to_owned().try_into()?, stream).await?;
        }
        Ok(())
    }
}

fn fill(pattern: &str, id: &str) -> String {
    pattern.replace("{id}", &utf8_percent_encode(id, ESCAPED_IN_URL).to_string())
}

fn sample(pattern: &str) -> Result<Url, String> {
    if fill(pattern, "1").contains(['{', '}']) {
        return Err("only `{id}` can be filled in; write other braces as %7B and %7D".into());
    }
    let parse = |id| Url::parse(&fill(pattern, id)).map_err(|error| format!("not a URL: {error}"));
    let (one, mut other) = (parse("1")?, parse("2")?);
    other.set_path(one.path());
    other.set_query(one.query());
    if !matches!(one.scheme(), "http" | "https") {
        Err("must start with http:// or https://".into())
    } else if one != other {
        Err("`{id}` may stand only in the path or the query".into())
    } else {
        Ok(one)
    }
}

fn tls(
    is_used: bool,
    extra_roots: Vec<CertificateDer<'static>>,
) -> Result<ClientConfig, tokio_rustls::rustls::Error> {
    let provider = Arc::new(default_provider());
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?;
    let builder = if is_used {
        let verifier = Verifier::new_with_extra_roots(extra_roots, provider)?;
        builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier))
    } else {
        // Plain HTTP must work on a system that has no certificates.
        builder.with_root_certificates(RootCertStore::empty())
    };
    Ok(builder.with_no_client_auth())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_has_no_say_in_where_the_request_goes() {
        assert!(sample("https://a.example/{id}/done?id={id}").is_ok());
        for pattern in [
            "https://{id}.example/",
            "https://a.example{id}",
            "https://a.example:{id}/",
            "https://{id}@a.example/",
            "https://a.example/{{ id }}",
            "{id}",
            "ftp://a.example/",
        ] {
            assert!(sample(pattern).is_err(), "{pattern}");
        }
    }
}
