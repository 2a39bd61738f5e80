//! Accepts connections, until told to stop.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use futures_util::TryFutureExt;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use tidings_engine::Engine;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::sleep;
use tokio_io_timeout::TimeoutWriter;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower::ServiceExt;

use crate::connections::{Limits, Seat, Seats, Verdict};
use crate::{Context, Settings, routes};

/// How long requests under way get to finish, after the order to stop.
const STOP_WAIT: Duration = Duration::from_secs(5);
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);
/// Headers are held in memory before any key is seen.
const HTTP1_BUFFER_BYTES_MAX: usize = 128 << 10;
const HTTP2_STREAMS_MAX: u32 = 256;

type Http = auto::Builder<TokioExecutor>;

/// Serves until `stop` resolves, then ends long polls and lets the other requests finish.
pub async fn serve(
    listener: TcpListener,
    engine: Engine,
    settings: Settings,
    stop: impl Future<Output = ()>,
) {
    let limits = settings.limits;
    let context = Arc::new(Context::new(engine, settings));
    let (router, http) = (routes::router(context.clone()), Arc::new(http(&limits)));
    let connections = TaskTracker::new();
    let mut stop = pin!(stop);
    loop {
        let (socket, seat) = tokio::select! {
            accepted = accept(&listener, &context.seats) => accepted,
            () = &mut stop => break,
        };
        // A token of its own, so that connections do not share a lock each time they wake.
        let stopping = context.stopping.child_token();
        connections.spawn(converse(socket, seat, http.clone(), router.clone(), limits, stopping));
    }
    drop(listener);
    context.engine.drain();
    context.stopping.cancel();
    connections.close();
    if tokio::time::timeout(STOP_WAIT, connections.wait()).await.is_err() {
        tracing::warn!("some requests did not finish in time, and get no answer");
    }
}

fn http(limits: &Limits) -> Http {
    let mut http = Http::new(TokioExecutor::new());
    // `converse` times the headers, for both versions.
    http.http1().header_read_timeout(None).max_buf_size(HTTP1_BUFFER_BYTES_MAX);
    http.http2()
        .timer(TokioTimer::new())
        .max_concurrent_streams(HTTP2_STREAMS_MAX)
        .keep_alive_interval(limits.idle_wait)
        .keep_alive_timeout(limits.write_wait);
    http
}

async fn accept(listener: &TcpListener, seats: &Seats) -> (TcpStream, Seat) {
    loop {
        match listener.accept().await {
            Ok((socket, _)) => return (socket, seats.take().await),
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
            }
        }
    }
}

/// Serves one connection, for as long as it has a reason to stay.
async fn converse(
    socket: TcpStream,
    seat: Seat,
    http: Arc<Http>,
    router: Router,
    limits: Limits,
    stopping: CancellationToken,
) {
    let _ = socket.set_nodelay(true);
    let mut socket = TimeoutWriter::new(socket);
    socket.set_timeout(Some(limits.write_wait));
    let service = service_fn(|mut request| {
        let call = seat.activity.begin(&mut request);
        router.clone().oneshot(request).map_ok(|response| response.map(|body| call.answer(body)))
    });
    let mut connection = pin!(http.serve_connection(TokioIo::new(Box::pin(socket)), service));
    let mut next_look = pin!(sleep(limits.first_request_wait.min(limits.write_wait)));
    let (mut dismissed, mut stopped) =
        (pin!(seat.activity.dismissed()), pin!(stopping.cancelled()));
    let mut is_closing = false;
    loop {
        tokio::select! {
            biased;
            _ = &mut connection => return,
            () = &mut dismissed => return,
            () = &mut stopped, if !is_closing => {}
            () = &mut next_look => match seat.activity.judge(&limits) {
                Verdict::KeepUntil(then) => {
                    next_look.as_mut().reset(then);
                    continue;
                }
                Verdict::CloseBy(then) => next_look.as_mut().reset(then),
                Verdict::Drop => return,
            },
        }
        if !std::mem::replace(&mut is_closing, true) {
            connection.as_mut().graceful_shutdown();
        }
    }
}
