//! Where a broker is, and how to connect to it.

use std::path::Path;
use std::time::Duration;

use lapin::protocol::constants::REPLY_SUCCESS;
use lapin::protocol::{AMQPErrorKind, AMQPSoftError};
use lapin::tcp::OwnedTLSConfig;
use lapin::types::ShortString;
use lapin::uri::{AMQPScheme, AMQPUri};
use lapin::{Connection, ConnectionProperties, DefaultConnectionBuilder, ErrorKind};
use tidings_core::invalid::{Invalid, check_text};
use tokio::time::timeout;

use crate::settings::{CaFile, check_login};
use crate::{Context, describe};

const NAME_BYTES_MAX: usize = 255;
const CLOSE_WAIT: Duration = Duration::from_secs(1);

pub struct Broker {
    uri: AMQPUri,
    authorities: Option<String>,
    /// What the broker's list of connections shows.
    connection_name: String,
    patience: Duration,
}

impl Broker {
    pub fn new(url: &str, ca_file: Option<&Path>, context: &Context) -> Result<Self, Invalid> {
        check_login(url)?;
        let uri = parse_url(url).map_err(|problem| Invalid::new("url", problem))?;
        if ca_file.is_some() && uri.scheme != AMQPScheme::AMQPS {
            return Err(Invalid::new("ca_file", "needs a `url` that starts with amqps://"));
        }
        let authorities = ca_file
            .map(|file| CaFile::read(&context.folder.join(file)))
            .transpose()?
            .map(|file| file.pem);
        Ok(Self {
            uri,
            authorities,
            connection_name: format!("tidings {}", context.name),
            patience: context.connect_timeout(),
        })
    }

    pub async fn connect(&self) -> lapin::Result<Connection> {
        let name = self.connection_name.as_str().into();
        DefaultConnectionBuilder::new()?
            .with_uri(self.uri.clone())
            .with_properties(ConnectionProperties::default().with_connection_name(name))
            .with_tls_config(OwnedTLSConfig {
                identity: None,
                cert_chain: self.authorities.clone(),
            })
            .connect()
            .await
    }

    /// Puts a time limit on an exchange with the broker, and words its failure.
    pub async fn ask<T>(&self, call: impl Future<Output = lapin::Result<T>>) -> Result<T, String> {
        match timeout(self.patience, call).await {
            Ok(answer) => answer.map_err(|error| self.explain(&error)),
            Err(_) => Err(format!("{self}: no answer within {:?}", self.patience)),
        }
    }

    /// Runs `look` on a connection of its own.
    pub async fn inspect<T>(
        &self,
        look: impl AsyncFnOnce(&Connection) -> lapin::Result<T>,
    ) -> Result<T, String> {
        let connection = self.ask(self.connect()).await?;
        let found = self.ask(look(&connection)).await;
        close(&connection).await;
        found
    }

    pub fn explain(&self, error: &lapin::Error) -> String {
        let text = match error.kind() {
            ErrorKind::ProtocolError(refusal) => refusal.get_message().to_string(),
            _ => describe(error),
        };
        let user = format!("user '{}'", self.uri.authority.userinfo.username);
        format!("{self}: {}", text.replace(&user, "this user"))
    }
}

impl std::fmt::Display for Broker {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let authority = &self.uri.authority;
        write!(formatter, "RabbitMQ at {}:{}", authority.host, authority.port)
    }
}

fn parse_url(url: &str) -> Result<AMQPUri, String> {
    let mut uri: AMQPUri = url
        .parse()
        .map_err(|_| "write one like \"amqp://USER:PASSWORD@HOST:5672/VHOST\", or with amqps://")?;
    // To the letter, a slash at the end names the virtual host "", which nobody means.
    if uri.vhost.is_empty() {
        uri.vhost = "/".to_owned();
    }
    Ok(uri)
}

/// The name of an exchange, a queue or a header, a routing key, or an id.
pub fn short_string(field: &str, text: &str) -> Result<ShortString, Invalid> {
    check_text(field, text, NAME_BYTES_MAX)?;
    ShortString::try_new(text).map_err(|error| Invalid::new(field, error.to_string()))
}

pub fn queue_name(field: &str, text: &str) -> Result<ShortString, Invalid> {
    match text {
        "" => Err(Invalid::new(field, "the name is empty")),
        _ => short_string(field, text),
    }
}

/// Whether what a passive declaration asked about is there. If not, its channel is closed.
pub fn exists<T>(answer: lapin::Result<T>) -> lapin::Result<bool> {
    let not_found = AMQPErrorKind::Soft(AMQPSoftError::NOTFOUND);
    answer.map(|_| true).or_else(|error| match error.kind() {
        ErrorKind::ProtocolError(refusal) if *refusal.kind() == not_found => Ok(false),
        _ => Err(error),
    })
}

/// Waits a moment for the broker's answer, which shows that it has read all that came before.
pub async fn close(connection: &Connection) {
    let _ = timeout(CLOSE_WAIT, connection.close(REPLY_SUCCESS, "OK".into())).await;
}
