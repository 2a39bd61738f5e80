//! Accepts connections, until told to stop.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tidings_engine::Engine;
use tokio::net::TcpListener;

use crate::{Context, Settings, routes};

/// Also how long an idle connection is kept.
const HEADER_WAIT: Duration = Duration::from_secs(75);
/// How long requests under way get to finish, after the order to stop.
const STOP_WAIT: Duration = Duration::from_secs(5);
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

/// Serves until `stop` resolves, then ends long polls and lets the other requests finish.
pub async fn serve(
    listener: TcpListener,
    engine: Engine,
    settings: Settings,
    stop: impl Future<Output = ()>,
) {
    let router = routes::router(Arc::new(Context { engine: engine.clone(), settings }));
    let mut http = auto::Builder::new(TokioExecutor::new());
    http.http1().timer(TokioTimer::new()).header_read_timeout(HEADER_WAIT);
    let connections = GracefulShutdown::new();
    let mut stop = pin!(stop);
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            () = &mut stop => break,
        };
        match accepted {
            Ok((socket, _)) => {
                let _ = socket.set_nodelay(true);
                let service = TowerToHyperService::new(router.clone());
                let connection = http.serve_connection(TokioIo::new(socket), service).into_owned();
                tokio::spawn(connections.watch(connection));
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
            }
        }
    }
    drop(listener);
    engine.drain();
    if tokio::time::timeout(STOP_WAIT, connections.shutdown()).await.is_err() {
        tracing::warn!("some requests did not finish in time, and get no answer");
    }
}
