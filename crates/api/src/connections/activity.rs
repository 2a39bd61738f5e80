//! What is going on in one connection, and whether that is a reason to keep it.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use axum::body::{Body, Bytes, HttpBody};
use axum::http::{Request, Version};
use hyper::body::{Frame, SizeHint};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::Limits;

/// Requests only count here, and the connection's task looks now and then. None sets a timer.
#[derive(Clone)]
pub struct Activity(Arc<Shared>);

struct Shared {
    is_vouched_for: AtomicBool,
    dismissal: Notify,
    calls: Mutex<Calls>,
}

struct Calls {
    begun: u64,
    open: usize,
    /// When the last one ended, or else the connection began.
    idle_since: Instant,
    /// Since when each call's client has had a part of its answer to take.
    untaken: BTreeMap<u64, Instant>,
}

pub enum Verdict {
    KeepUntil(Instant),
    /// Ask the client to leave, and give it until then.
    CloseBy(Instant),
    Drop,
}

/// A request, from its headers to the end of its answer.
pub struct Call {
    activity: Activity,
    number: u64,
    /// Over HTTP/2 a client can stop taking one answer while it still reads the socket.
    has_own_window: bool,
}

pub struct Answer {
    body: Body,
    call: Call,
}

impl Activity {
    pub(super) fn new() -> Self {
        let calls =
            Calls { begun: 0, open: 0, idle_since: Instant::now(), untaken: BTreeMap::new() };
        Self(Arc::new(Shared {
            is_vouched_for: AtomicBool::new(false),
            dismissal: Notify::new(),
            calls: Mutex::new(calls),
        }))
    }

    pub(super) fn vouch(&self) {
        self.0.is_vouched_for.store(true, Ordering::Relaxed);
    }

    pub(super) fn is_vouched_for(&self) -> bool {
        self.0.is_vouched_for.load(Ordering::Relaxed)
    }

    pub(super) fn dismiss(&self) {
        self.0.dismissal.notify_one();
    }

    pub async fn dismissed(&self) {
        self.0.dismissal.notified().await;
    }

    pub fn begin<B>(&self, request: &mut Request<B>) -> Call {
        if !self.is_vouched_for() {
            request.extensions_mut().insert(self.clone());
        }
        let mut calls = self.0.calls.lock();
        calls.begun += 1;
        calls.open += 1;
        let has_own_window = request.version() == Version::HTTP_2;
        Call { activity: self.clone(), number: calls.begun, has_own_window }
    }

    pub fn judge(&self, limits: &Limits) -> Verdict {
        let (calls, now) = (self.0.calls.lock(), Instant::now());
        let idle_until = if calls.open > 0 { now } else { calls.idle_since } + limits.idle_wait;
        let drop_at = match calls.untaken.values().min() {
            _ if calls.begun == 0 => calls.idle_since + limits.first_request_wait,
            Some(&since) => since + limits.write_wait,
            // The end of the last answer may still be on its way.
            None => idle_until + limits.write_wait,
        };
        if now >= drop_at {
            Verdict::Drop
        } else if now >= idle_until {
            Verdict::CloseBy(drop_at)
        } else {
            Verdict::KeepUntil(drop_at.min(idle_until).min(now + limits.write_wait))
        }
    }
}

impl Call {
    pub fn answer(self, body: Body) -> Answer {
        Answer { body, call: self }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        let mut calls = self.activity.0.calls.lock();
        calls.open -= 1;
        calls.idle_since = Instant::now();
        calls.untaken.remove(&self.number);
    }
}

impl HttpBody for Answer {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let frame = Pin::new(&mut self.body).poll_frame(context);
        let Call { activity, number, has_own_window } = &self.call;
        if *has_own_window {
            let untaken = &mut activity.0.calls.lock().untaken;
            match frame {
                Poll::Ready(_) => untaken.insert(*number, Instant::now()),
                Poll::Pending => untaken.remove(number),
            };
        }
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
