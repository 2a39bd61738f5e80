//! The user's function, and what it can answer.

use std::any::Any;
use std::error::Error;
use std::fmt::Display;
use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tidings_core::limits::ERROR_BYTES_MAX;
use tidings_core::shorten;

use crate::Leased;

/// `Ok` acks the delivery.
pub type Handled = Result<(), Failed>;

/// Why a handler did not ack. `?` turns any error into a [`Failed::retry`].
#[derive(Debug)]
pub struct Failed {
    pub(super) next: Next,
    pub(super) reason: String,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Next {
    Retry,
    Reject,
    Halt,
}

impl Failed {
    /// Try again after the queue's next wait, if an attempt is left.
    pub fn retry(reason: impl Display) -> Self {
        Self::new(Next::Retry, reason)
    }

    /// It will never work: the delivery is dead at once.
    pub fn reject(reason: impl Display) -> Self {
        Self::new(Next::Reject, reason)
    }

    /// The fault is this worker's: the delivery goes back with no attempt spent, and the worker stops.
    pub fn halt(reason: impl Display) -> Self {
        Self::new(Next::Halt, reason)
    }

    fn new(next: Next, reason: impl Display) -> Self {
        Self { next, reason: shorten(&reason.to_string(), ERROR_BYTES_MAX).into_owned() }
    }
}

impl<E: Into<Box<dyn Error>>> From<E> for Failed {
    fn from(error: E) -> Self {
        let error = error.into();
        let causes = std::iter::successors(Some(&*error), |&cause| cause.source());
        Self::retry(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
    }
}

pub struct Handler(Box<dyn Fn(Leased) -> BoxFuture<'static, Handled> + Send + Sync>);

impl Handler {
    pub fn new<F>(handler: impl Fn(Leased) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Handled> + Send + 'static,
    {
        Self(Box::new(move |delivery| Box::pin(handler(delivery))))
    }

    pub async fn call(&self, delivery: Leased) -> Handled {
        let call = AssertUnwindSafe(async { self.0(delivery).await }).catch_unwind();
        call.await.unwrap_or_else(|panic| {
            Err(Failed::retry(format!("the handler panicked: {}", text_of(&*panic))))
        })
    }
}

fn text_of(panic: &(dyn Any + Send)) -> &str {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    formatted.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("no message")
}
