//! A certificate for a mock on loopback, and a stream that may or may not use it.

use std::sync::Arc;

use tempfile::NamedTempFile;
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

pub type Stream = BufReader<Box<dyn Duplex>>;

pub fn plain(stream: impl Duplex + 'static) -> Stream {
    BufReader::new(Box::new(stream))
}

#[derive(Clone)]
pub struct Certificate {
    acceptor: TlsAcceptor,
    file: Arc<NamedTempFile>,
}

impl Certificate {
    pub fn of(host: &str) -> Self {
        let made = rcgen::generate_simple_self_signed([host.to_owned()]).unwrap();
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, made.cert.pem()).unwrap();
        let config = ServerConfig::builder_with_provider(Arc::new(default_provider()))
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![made.cert.der().clone()], made.signing_key.into())
            .unwrap();
        Self { acceptor: Arc::new(config).into(), file: Arc::new(file) }
    }

    /// The line of configuration that trusts it.
    pub fn ca_file(&self) -> String {
        format!("ca_file = {:?}", self.file.path())
    }

    pub async fn secure(&self, stream: Stream) -> std::io::Result<Stream> {
        self.acceptor.accept(stream).await.map(plain)
    }
}
