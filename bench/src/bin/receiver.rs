//! The least that a webhook's receiver can do. `scripts/bench connectors` runs it.

use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use clap::Parser;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

static POSTS: AtomicU64 = AtomicU64::new(0);

/// Read and count each POST. Answer any other request with the count.
#[derive(Parser)]
struct Receiver {
    /// A port on loopback.
    port: u16,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, Receiver::parse().port)).await?;
    loop {
        let (socket, _) = listener.accept().await?;
        socket.set_nodelay(true)?;
        let socket = TokioIo::new(socket);
        tokio::spawn(http1::Builder::new().serve_connection(socket, service_fn(answer)));
    }
}

async fn answer(mut request: Request<Incoming>) -> hyper::Result<Response<String>> {
    if request.method() != Method::POST {
        return Ok(Response::new(POSTS.load(Ordering::Relaxed).to_string()));
    }
    while request.frame().await.transpose()?.is_some() {}
    POSTS.fetch_add(1, Ordering::Relaxed);
    Ok(Response::default())
}
