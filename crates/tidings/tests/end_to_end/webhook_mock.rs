//! An HTTP endpoint on loopback that answers as its test says.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpSocket;
use tokio::sync::watch;

use crate::mock_tls::{Certificate, Stream, plain};

#[derive(Debug, Clone)]
pub struct Request {
    /// The path and the query, as they came.
    pub target: String,
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
    pub at: SystemTime,
}

/// Gives the bytes that answer the request with this index. None at all is silence.
type Script = dyn Fn(usize, &Request) -> String + Send + Sync;

pub struct Endpoint {
    pub address: String,
    requests: watch::Sender<Vec<Request>>,
}

/// `head` is the status, and any more headers.
pub fn http(head: &str, body: &str) -> String {
    format!("HTTP/1.1 {head}\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}

/// A port that refuses connections until an endpoint is started on it.
pub fn closed_port() -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    socket
}

impl Endpoint {
    pub fn start(script: impl Fn(usize, &Request) -> String + Send + Sync + 'static) -> Self {
        Self::on(closed_port(), None, script)
    }

    pub fn on(
        port: TcpSocket,
        certificate: Option<Certificate>,
        script: impl Fn(usize, &Request) -> String + Send + Sync + 'static,
    ) -> Self {
        let listener = port.listen(128).unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let (script, requests) = (Arc::new(script), watch::Sender::default());
        let endpoint = Self { address, requests: requests.clone() };
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (script, requests) = (script.clone(), requests.clone());
                let certificate = certificate.clone();
                tokio::spawn(async move {
                    let stream = match certificate {
                        Some(certificate) => certificate.secure(plain(stream)).await?,
                        None => plain(stream),
                    };
                    serve(stream, &*script, &requests).await
                });
            }
        });
        endpoint
    }

    /// All of them, once there are this many.
    pub async fn requests(&self, count: usize) -> Vec<Request> {
        let mut requests = self.requests.subscribe();
        let enough = requests.wait_for(|requests| requests.len() >= count);
        tokio::time::timeout(Duration::from_secs(30), enough).await.unwrap().unwrap().clone()
    }
}

async fn serve(
    mut stream: Stream,
    script: &Script,
    requests: &watch::Sender<Vec<Request>>,
) -> io::Result<()> {
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if stream.read_line(&mut head).await? == 0 {
                return Ok(());
            }
        }
        let target = head.strip_prefix("POST ").unwrap().split(' ').next().unwrap().to_owned();
        let pairs = head.lines().filter_map(|line| line.split_once(": "));
        let headers = BTreeMap::from_iter(pairs.map(|(name, value)| (name.into(), value.into())));
        let length = headers.get("content-length").map_or(0, |n: &String| n.parse().unwrap());
        let mut request = Request { target, headers, body: vec![0; length], at: SystemTime::now() };
        stream.read_exact(&mut request.body).await?;
        let answer = script(requests.borrow().len(), &request);
        requests.send_modify(|requests| requests.push(request));
        stream.write_all(answer.as_bytes()).await?;
        stream.flush().await?;
    }
}
