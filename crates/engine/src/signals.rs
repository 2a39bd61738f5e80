//! Wakes those who wait for a message's deliveries, or for a job, to end.

use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tidings_core::number::Number;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::{Engine, Result, SLOW_POLL};

#[derive(Default)]
pub struct Signals(Mutex<HashMap<Number, watch::Sender<()>>>);

struct Subscription<'a> {
    signals: &'a Signals,
    number: Number,
    receiver: watch::Receiver<()>,
}

impl Signals {
    pub fn raise(&self, numbers: &[Number]) {
        let watched = self.0.lock();
        for sender in numbers.iter().filter_map(|number| watched.get(number)) {
            sender.send_replace(());
        }
    }

    fn subscribe(&self, number: Number) -> Subscription<'_> {
        let receiver = self.0.lock().entry(number).or_default().subscribe();
        Subscription { signals: self, number, receiver }
    }
}

impl Drop for Subscription<'_> {
    fn drop(&mut self) {
        let mut watched = self.signals.0.lock();
        // Let go under the lock, so that of two who leave at once, one sees that it is the last.
        self.receiver = watch::channel(()).1;
        if watched.get(&self.number).is_some_and(watch::Sender::is_closed) {
            watched.remove(&self.number);
        }
    }
}

impl Engine {
    /// Looks again whenever `number` is signalled, until `has_ended` or for as long as `wait`.
    pub(crate) async fn wait_for<T, Look: Future<Output = Result<T>>>(
        &self,
        number: Number,
        wait: Duration,
        look: impl Fn() -> Look,
        has_ended: impl Fn(&T) -> bool,
    ) -> Result<T> {
        let deadline = Instant::now() + wait;
        let mut subscription = self.shared.waiting.signals.subscribe(number);
        loop {
            let found = look().await?;
            if has_ended(&found)
                || Instant::now() >= deadline
                || self.shared.draining.is_cancelled()
            {
                return Ok(found);
            }
            tokio::select! {
                _ = subscription.receiver.changed() => {}
                () = self.shared.draining.cancelled() => {}
                () = tokio::time::sleep_until(deadline.min(Instant::now() + SLOW_POLL)) => {}
            }
        }
    }
}
