//! Checks each lane's order. Requests that overlap may be stored either way round, so only what
//! the sender can know is checked.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tidings_core::Name;

/// Well within the minute for which a lane remembers its latest timestamp.
const LATE_MEMORY: Duration = Duration::from_secs(30);

pub struct Order {
    batch_size: u32,
    is_shuffled: bool,
    /// For each batch sent so far, the first batch that was sent after its answer.
    followers: Vec<usize>,
    /// By queue and key.
    lanes: HashMap<(usize, Name), Furthest>,
}

/// How far a lane's acks have come.
struct Furthest {
    number: u32,
    timestamp: i64,
    timestamp_seen: Instant,
}

impl Order {
    pub fn new(batch_size: u32, is_shuffled: bool) -> Self {
        Self { batch_size, is_shuffled, followers: Vec::new(), lanes: HashMap::new() }
    }

    pub fn sending(&mut self, first: u32) {
        let batches = self.followers.len().max(self.batch_of(first) + 1);
        self.followers.resize(batches, usize::MAX);
    }

    pub fn answered(&mut self, first: u32) {
        let batch = self.batch_of(first);
        self.followers[batch] = self.followers.len();
    }

    pub fn acking(
        &mut self,
        lane: (usize, Name),
        number: u32,
        timestamp: i64,
        is_late: bool,
        now: Instant,
    ) -> Result<()> {
        let batch = self.batch_of(number);
        let follower = self.followers.get(batch).copied().unwrap_or(usize::MAX);
        let furthest =
            self.lanes.entry(lane).or_insert(Furthest { number, timestamp, timestamp_seen: now });

        let furthest_batch = (furthest.number / self.batch_size) as usize;
        let was_overtaken =
            furthest.number > number && (furthest_batch == batch || furthest_batch >= follower);
        ensure!(self.is_shuffled || !was_overtaken, "a lane's messages arrived out of order");
        furthest.number = furthest.number.max(number);

        if timestamp >= furthest.timestamp {
            (furthest.timestamp, furthest.timestamp_seen) = (timestamp, now);
        } else {
            ensure!(
                is_late || now - furthest.timestamp_seen > LATE_MEMORY,
                "a lane's timestamps went back, and the message was not marked late"
            );
        }
        Ok(())
    }

    fn batch_of(&self, number: u32) -> usize {
        (number / self.batch_size) as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of three batches of two, the first two overlap. Each ack is a number, a timestamp and `late`.
    fn passes(is_shuffled: bool, acks: [(u32, i64, bool); 2]) -> bool {
        let (mut order, now) = (Order::new(2, is_shuffled), Instant::now());
        order.sending(0);
        order.sending(2);
        order.answered(0);
        order.sending(4);
        acks.into_iter().all(|(number, timestamp, is_late)| {
            order.acking((0, "key".into()), number, timestamp, is_late, now).is_ok()
        })
    }

    #[test]
    fn only_sends_that_overlap_may_swap() {
        assert!(passes(false, [(2, 0, false), (0, 0, false)]));
        assert!(!passes(false, [(1, 0, false), (0, 0, false)]));
        assert!(!passes(false, [(4, 0, false), (0, 0, false)]));
    }

    #[test]
    fn a_timestamp_may_go_back_only_if_it_is_marked_late() {
        assert!(passes(true, [(1, 5, false), (0, 3, true)]));
        assert!(!passes(true, [(0, 5, false), (1, 3, false)]));
    }
}
