//! The cap on connections. At the cap, the oldest one that has shown no key makes way.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout};

use super::Activity;

/// Every connection starts without a key, and gets this long to show one.
const GRACE: Duration = Duration::from_millis(500);
const LOOK_EVERY: Duration = Duration::from_millis(50);

/// By the order of their arrival. One that has since shown a key is dropped when its turn comes.
type Newcomers = Arc<Mutex<BTreeMap<u64, (Instant, Activity)>>>;

pub struct Seats {
    count: usize,
    free: Arc<Semaphore>,
    newcomers: Newcomers,
    arrivals: AtomicU64,
}

pub struct Seat {
    pub activity: Activity,
    arrival: u64,
    newcomers: Newcomers,
    _permit: OwnedSemaphorePermit,
}

impl Seats {
    pub fn new(count: usize) -> Self {
        let count = count.min(Semaphore::MAX_PERMITS);
        let free = Arc::new(Semaphore::new(count));
        Self { count, free, newcomers: Arc::default(), arrivals: AtomicU64::new(0) }
    }

    pub fn taken(&self) -> usize {
        self.count - self.free.available_permits()
    }

    /// Waits for as long as known callers hold all of them.
    pub async fn take(&self) -> Seat {
        let permit = loop {
            if self.free.available_permits() == 0 {
                self.dismiss_a_stranger();
            }
            if let Ok(Ok(permit)) = timeout(LOOK_EVERY, self.free.clone().acquire_owned()).await {
                break permit;
            }
        };
        let (activity, arrival) = (Activity::new(), self.arrivals.fetch_add(1, Ordering::Relaxed));
        self.newcomers.lock().insert(arrival, (Instant::now(), activity.clone()));
        Seat { activity, arrival, newcomers: self.newcomers.clone(), _permit: permit }
    }

    fn dismiss_a_stranger(&self) {
        let mut newcomers = self.newcomers.lock();
        while let Some(oldest) =
            newcomers.first_entry().filter(|one| one.get().0.elapsed() >= GRACE)
        {
            let (_, activity) = oldest.remove();
            if !activity.is_vouched_for() {
                return activity.dismiss();
            }
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.newcomers.lock().remove(&self.arrival);
    }
}
