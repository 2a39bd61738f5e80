//! The one function that moves a delivery from state to state.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Attempt, Delivery, Hold, Lease, Outcome, State, Status};
use crate::limits::{ERROR_BYTES_MAX, HISTORY_MAX, RETRY_AFTER_MAX};
use crate::number::Number;
use crate::policy::{OnDead, Policy};
use crate::text::shorten;
use crate::time::{Span, Time};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Event<'a> {
    /// Time has passed: does whatever has come due.
    Tick,
    /// It became the head of its lane, or stopped being that.
    Head(bool),
    Lease(Lease),
    /// The holder of a lease answers.
    Settle {
        nonce: u32,
        verdict: &'a Verdict,
    },
    /// Something ahead of it in its run failed, so it waits again and spends no attempt. If that
    /// was a lost lease, this one may be to blame as well.
    Release {
        lapsed: bool,
    },
    /// Tidings itself put it into an inbox or into the feed, at this position.
    Place(Number),
    /// It is not wanted, for this reason.
    Skip(&'a str),
    /// The recipient's quiet hours last until then.
    Quiet(Time),
    Replay,
    /// Its wait for the next attempt is cut short.
    Hasten,
    Cancel,
    /// Like [`Event::Cancel`], and also takes back what Tidings itself delivered.
    Recall,
    /// Its recipient is erased.
    Erase,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    /// With the far side's answer, if there is one.
    Ack(Option<String>),
    /// The next attempt comes no sooner than `after`, nor than the policy says.
    Retry {
        error: String,
        after: Span,
    },
    Reject(String),
    /// As `Reject`, because the mailbox does not exist.
    Bounce(String),
    /// The destination could not be reached. That is not the message's fault, and spends no attempt.
    Down(String),
    /// It was not tried.
    Return,
    Extend,
}

impl Delivery {
    /// Returns false, and changes nothing, if the event does not apply to the present state.
    pub fn transition(&mut self, event: Event, policy: &Policy, now: Time) -> bool {
        self.state = match (event, self.state) {
            (Event::Head(is_head), State::Waiting { hold, is_head: was }) if is_head != was => {
                // Not an update that the log shows.
                self.state = State::Waiting { hold, is_head };
                return true;
            }
            (Event::Tick, _) if self.timer().is_some_and(|at| now >= at) => self.tick(policy, now),
            (Event::Lease(lease), State::Waiting { hold: None, .. }) => {
                self.attempts += 1;
                State::Leased(lease)
            }
            (Event::Settle { nonce, verdict }, State::Leased(lease))
                if nonce == lease.nonce && now < lease.until =>
            {
                self.settle(verdict, lease, policy, now)
            }
            (Event::Release { lapsed }, State::Leased(_)) => {
                self.lapses += u32::from(lapsed);
                self.give_back(None, now)
            }
            (Event::Place(position), State::Waiting { hold: None, .. }) => {
                self.attempts += 1;
                self.log(Outcome::Delivered, None, now);
                State::Placed(position)
            }
            (Event::Skip(reason), State::Waiting { .. }) => {
                self.log(Outcome::Skipped, Some(reason), now);
                State::Skipped
            }
            // It leaves its lane, as if it were delayed, so that other people's mail does not wait too.
            (Event::Quiet(until), State::Waiting { hold: None, .. }) => {
                self.log(
                    Outcome::Held,
                    Some(&format!("the recipient's quiet hours last until {until}")),
                    now,
                );
                let deadline = self.expires_at();
                self.due_at = deadline.map_or(until, |deadline| deadline.min(until));
                self.ttl = deadline.map(|deadline| deadline - self.due_at);
                State::Scheduled
            }
            (Event::Erase, State::Erased(_)) => return false,
            (Event::Erase, state) => State::Erased(match state.status() {
                Status::Pending | Status::Dead => Status::Cancelled,
                ended => ended,
            }),
            (Event::Replay, State::Dead { .. }) => {
                (self.attempts, self.lapses, self.due_at) = (0, 0, now);
                self.wait(None, now)
            }
            (Event::Hasten, State::Waiting { hold: Some(Hold::Retry(_)), is_head }) => {
                State::Waiting { hold: None, is_head }
            }
            (Event::Recall, State::Placed(position)) => State::Recalled(position),
            (
                Event::Cancel | Event::Recall,
                State::Scheduled | State::Waiting { .. } | State::Leased(_) | State::Dead { .. },
            ) => State::Cancelled,
            _ => return false,
        };
        if event == Event::Erase {
            // A mail server's words often hold the mailbox.
            self.history.iter_mut().for_each(|one| (one.error, one.answer) = (None, None));
            self.sent_to = None;
        }
        self.updated_at = now;
        true
    }

    fn tick(&mut self, policy: &Policy, now: Time) -> State {
        match self.state {
            State::Scheduled => {
                let window = Some(policy.reorder_window).filter(|window| *window > Span::ZERO);
                self.wait(window.map(|window| Hold::ReorderWindow(now + window)), now)
            }
            State::Leased(lease) => self.lapse(lease, policy, now),
            State::Waiting { is_head, .. } if !self.is_past_ttl(now) => {
                State::Waiting { hold: None, is_head }
            }
            _ => State::Expired,
        }
    }

    fn settle(&mut self, verdict: &Verdict, lease: Lease, policy: &Policy, now: Time) -> State {
        match verdict {
            Verdict::Ack(answer) => {
                self.log(Outcome::Delivered, answer.as_deref(), now);
                State::Delivered
            }
            Verdict::Retry { error, after } => {
                self.log(Outcome::Failed, Some(error), now);
                self.retry(now, *after.min(&RETRY_AFTER_MAX), policy, now)
            }
            Verdict::Reject(error) | Verdict::Bounce(error) => {
                self.log(Outcome::Rejected, Some(error), now);
                self.dead(policy)
            }
            Verdict::Down(error) => {
                // A long outage is one line of the history.
                let before = self.history.pop_if(|last| last.outcome == Outcome::Down);
                self.log(Outcome::Down, Some(error), now);
                // Once probes are far apart they take turns, in case this message is the cause after all.
                let gives_way = before.is_some_and(|last| now - last.at >= Span::seconds(8));
                self.give_back(gives_way.then_some(Hold::Retry(now + Span::seconds(15))), now)
            }
            Verdict::Return => self.give_back(None, now),
            Verdict::Extend => State::Leased(Lease { until: now + lease.length, ..lease }),
        }
    }

    fn give_back(&mut self, hold: Option<Hold>, now: Time) -> State {
        self.attempts -= 1;
        self.wait(hold, now)
    }

    fn lapse(&mut self, lease: Lease, policy: &Policy, now: Time) -> State {
        self.lapses += 1;
        let error = format!(
            "the lease of {} ran out with no answer, as when a worker or Tidings is killed",
            lease.length
        );
        self.log(Outcome::LeaseExpired, Some(&error), lease.until);
        match self.retry(lease.until, Span::ZERO, policy, now) {
            // Another message of the pull may be to blame, so this one gets a try on its own.
            State::Dead { .. } if lease.shared => self.wait(None, now),
            state => state,
        }
    }

    fn retry(&self, failed_at: Time, at_least: Span, policy: &Policy, now: Time) -> State {
        // The deliveries of a digest must come back together.
        let (number, digest) =
            (self.number.0.to_le_bytes(), self.lane.as_ref().filter(|_| self.is_in_digest()));
        let chance =
            xxh3_64_with_seed(digest.map_or(&number, |lane| lane.as_bytes()), self.attempts.into());
        match policy.wait_after(self.attempts, chance) {
            Some(wait) => self.wait(Some(Hold::Retry(failed_at + wait.max(at_least))), now),
            None => self.dead(policy),
        }
    }

    fn wait(&self, hold: Option<Hold>, now: Time) -> State {
        if self.is_past_ttl(now) {
            return State::Expired;
        }
        // A lane chooses its own head.
        State::Waiting {
            hold: hold.filter(|hold| hold.until() > now),
            is_head: self.lane.is_none(),
        }
    }

    fn dead(&self, policy: &Policy) -> State {
        State::Dead { blocks_lane: policy.on_dead == OnDead::Block && self.lane.is_some() }
    }

    fn log(&mut self, outcome: Outcome, text: Option<&str>, at: Time) {
        if self.history.len() == HISTORY_MAX {
            self.history.remove(0);
        }
        let text = text.map(|text| shorten(text, ERROR_BYTES_MAX).into_owned());
        let (answer, error) = if matches!(outcome, Outcome::Delivered | Outcome::Held) {
            (text, None)
        } else {
            (None, text)
        };
        self.history.reserve_exact(1);
        self.history.push(Attempt { attempt: self.attempts, at, outcome, error, answer });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::Message;
    use crate::submission::Submission;
    use crate::time::Timestamp;

    const LEASE: Span = Span::seconds(30);

    fn waiting(message: Message, policy: &Policy) -> Delivery {
        let submission = Submission::new(message, || "id".into()).unwrap();
        let mut delivery = Delivery::new(&submission, Number(1), 0, Timestamp(0), policy, Time(0));
        delivery.transition(Event::Tick, policy, Time(0));
        delivery
    }

    fn lease(delivery: &mut Delivery, policy: &Policy, now: Time, shared: bool) {
        let lease = Lease { nonce: 7, until: now + LEASE, length: LEASE, shared };
        assert!(delivery.transition(Event::Lease(lease), policy, now));
    }

    fn retry(error: &str) -> Verdict {
        Verdict::Retry { error: error.into(), after: Span::ZERO }
    }

    fn answer(verdict: &Verdict) -> Event<'_> {
        Event::Settle { nonce: 7, verdict }
    }

    #[test]
    fn failures_wait_one_two_and_four_seconds_and_then_it_is_dead() {
        let policy = Policy::default();
        let mut delivery = waiting(Message::to("queue:q"), &policy);
        let mut now = Time(0);
        for wait in [1_000, 2_000, 4_000] {
            lease(&mut delivery, &policy, now, false);
            delivery.transition(answer(&retry("no")), &policy, now);
            let next = delivery.timer().unwrap();
            assert!((wait..=wait + wait / 10).contains(&(next - now).0));
            assert!(!delivery.transition(Event::Tick, &policy, Time(next.0 - 1)));
            assert!(delivery.transition(Event::Tick, &policy, next));
            now = next;
        }
        lease(&mut delivery, &policy, now, false);
        delivery.transition(answer(&retry("last")), &policy, now);
        assert_eq!(delivery.state, State::Dead { blocks_lane: false });
        assert_eq!((delivery.attempts, delivery.last_error()), (4, Some("last")));
    }

    #[test]
    fn an_answer_counts_only_within_its_own_lease() {
        let policy = Policy::default();
        let mut delivery = waiting(Message::to("queue:q"), &policy);
        lease(&mut delivery, &policy, Time(0), false);
        let other_lease = Event::Settle { nonce: 8, verdict: &Verdict::Ack(None) };
        assert!(!delivery.transition(other_lease, &policy, Time(1)));
        assert!(!delivery.transition(answer(&Verdict::Ack(None)), &policy, Time(30_000)));
        assert!(delivery.transition(answer(&Verdict::Ack(None)), &policy, Time(29_999)));
    }

    #[test]
    fn a_shared_lease_that_runs_out_never_kills() {
        let policy = Policy { retry: Vec::new(), ..Policy::default() };
        let mut delivery = waiting(Message::to("queue:q"), &policy);
        lease(&mut delivery, &policy, Time(0), true);
        delivery.transition(Event::Tick, &policy, Time(30_000));
        assert!(delivery.state.is_ready() && delivery.is_suspect(&policy));
        lease(&mut delivery, &policy, Time(30_000), false);
        delivery.transition(Event::Tick, &policy, Time(60_000));
        assert_eq!(delivery.state, State::Dead { blocks_lane: false });
    }

    #[test]
    fn ttl_counts_from_when_it_was_due_and_spares_a_leased_delivery() {
        let policy = Policy::default();
        let (delay, ttl) = (Some(Span(100)), Some(Span(50)));
        let mut delivery = waiting(Message { delay, ttl, ..Message::to("queue:q") }, &policy);
        delivery.transition(Event::Tick, &policy, Time(100));
        assert_eq!(delivery.timer(), Some(Time(150)));

        let mut untouched = delivery.clone();
        untouched.transition(Event::Tick, &policy, Time(150));
        assert_eq!(untouched.state, State::Expired);

        lease(&mut delivery, &policy, Time(149), false);
        assert!(!delivery.transition(Event::Tick, &policy, Time(200)));
        assert!(delivery.transition(answer(&Verdict::Ack(None)), &policy, Time(200)));
    }

    #[test]
    fn in_a_long_outage_a_probe_gives_way_to_other_deliveries() {
        let policy = Policy::default();
        let mut delivery = waiting(Message::to("queue:q"), &policy);
        for (now, is_ready) in [(Time(0), true), (Time(4_000), true), (Time(12_000), false)] {
            lease(&mut delivery, &policy, now, false);
            delivery.transition(answer(&Verdict::Down("refused".into())), &policy, now);
            assert_eq!(
                (delivery.state.is_ready(), delivery.attempts, delivery.history.len()),
                (is_ready, 0, 1)
            );
        }
    }

    #[test]
    fn history_and_its_errors_are_bounded() {
        let policy = Policy::default();
        let mut delivery = waiting(Message::to("queue:q"), &policy);
        for _ in 0..HISTORY_MAX * 2 {
            lease(&mut delivery, &policy, Time(0), false);
            delivery.transition(answer(&Verdict::Reject("é".repeat(5_000))), &policy, Time(0));
            delivery.transition(Event::Replay, &policy, Time(0));
        }
        assert_eq!(delivery.history.len(), HISTORY_MAX);
        assert_eq!(delivery.last_error().unwrap().len(), ERROR_BYTES_MAX + '…'.len_utf8());
    }
}
