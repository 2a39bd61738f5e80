//! Pulls that wait for a message.
//!
//! They wait inside the committer, so a message wakes one of them and not all.

use std::time::Instant;

use foldhash::HashMap;
use indexmap::IndexSet;
use tidings_core::address::Address;
use tidings_core::claim::Claim;
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use crate::commit::{Leased, Serving};
use crate::{Result, SLOW_POLL};

pub const SEATS: usize = 20_000;
const QUEUES_FOR_EACH_COMMIT: usize = 256;

pub struct Waiter {
    pub queue: Address,
    pub claim: Claim,
    pub deadline: Instant,
    pub caller: oneshot::Sender<Result<Vec<Leased>>>,
    pub _seat: OwnedSemaphorePermit,
}

impl Waiter {
    pub fn answer(self, answer: Result<Vec<Leased>>) {
        let _ = self.caller.send(answer);
    }
}

pub struct WaitingRoom {
    /// For each queue, longest waiting first.
    waiters: HashMap<Address, Vec<Waiter>>,
    /// The queues that may have something for their waiters, in the order to look at them.
    stirred: IndexSet<Address, foldhash::fast::RandomState>,
    /// No waiter's deadline is earlier.
    next_deadline: Instant,
    next_slow_poll: Instant,
}

impl Default for WaitingRoom {
    fn default() -> Self {
        let soon = Instant::now() + SLOW_POLL;
        Self {
            waiters: HashMap::default(),
            stirred: IndexSet::default(),
            next_deadline: soon,
            next_slow_poll: soon,
        }
    }
}

impl WaitingRoom {
    pub fn enter(&mut self, waiter: Waiter) {
        self.stirred.insert(waiter.queue.clone());
        self.seat(waiter);
    }

    fn seat(&mut self, waiter: Waiter) {
        self.next_deadline = self.next_deadline.min(waiter.deadline);
        self.waiters.entry(waiter.queue.clone()).or_default().push(waiter);
    }

    pub fn stir(&mut self, queue: &Address) {
        if self.waiters.contains_key(queue) {
            self.stirred.insert(queue.clone());
        }
    }

    pub fn next_look(&self) -> Instant {
        if self.stirred.is_empty() {
            self.next_deadline.min(self.next_slow_poll)
        } else {
            Instant::now()
        }
    }

    /// Takes out the waiters that the next commit should try to serve.
    pub fn call_up(&mut self) -> Vec<Waiter> {
        let now = Instant::now();
        if now >= self.next_slow_poll {
            self.stirred.extend(self.waiters.keys().cloned());
            self.next_slow_poll = now + SLOW_POLL;
        }
        let queues = self.stirred.drain(..self.stirred.len().min(QUEUES_FOR_EACH_COMMIT));
        let waiters = queues.filter_map(|queue| self.waiters.remove(&queue)).flatten();
        waiters.filter(|waiter| !waiter.caller.is_closed()).collect()
    }

    /// Answers the waiters that got something, and takes the others back.
    pub fn hand_out(&mut self, waiters: Vec<Waiter>, servings: Vec<Serving>) {
        let now = Instant::now();
        for (waiter, serving) in waiters.into_iter().zip(servings) {
            match serving {
                Serving::Served(leased) => waiter.answer(Ok(leased)),
                Serving::TryAgain => self.enter(waiter),
                Serving::Nothing if now >= waiter.deadline => waiter.answer(Ok(Vec::new())),
                Serving::Nothing => self.seat(waiter),
            }
        }
    }

    /// Answers those whose wait is over. A stirred queue's waiters get their look first.
    pub fn send_away(&mut self, everyone: bool) {
        let now = Instant::now();
        if !everyone && now < self.next_deadline {
            return;
        }
        self.next_deadline = now + SLOW_POLL;
        self.waiters.retain(|queue, waiters| {
            if !self.stirred.contains(queue) {
                let over = waiters.extract_if(.., |waiter| everyone || now >= waiter.deadline);
                over.for_each(|waiter| waiter.answer(Ok(Vec::new())));
            }
            let deadlines = waiters.iter().map(|waiter| waiter.deadline);
            self.next_deadline = deadlines.fold(self.next_deadline, Instant::min);
            !waiters.is_empty()
        });
    }
}
