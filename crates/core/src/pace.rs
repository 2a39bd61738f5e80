//! How fast a configured destination is sent to.

use std::num::NonZeroU16;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer};

use crate::text::{self, excerpt};
use crate::time::Span;

/// What is pulled ahead should start within this time, so that a cancel or a pause acts at once.
const LOOK_AHEAD: Duration = Duration::from_millis(20);
const AHEAD_MAX: f64 = 1_000.0;
const PROBE_WAIT_MIN: Duration = Duration::from_millis(250);
const PROBE_WAIT_MAX: Duration = Duration::from_secs(10);
/// However long the far side asks for, the other deliveries wait no longer than this.
const THROTTLE_MAX: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pace {
    /// How many attempts may be under way at once.
    pub concurrency: NonZeroU16,
    pub rate: Option<Rate>,
    /// For one attempt.
    pub timeout: Span,
}

/// So many attempts in so much time, spread evenly.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rate {
    interval: Duration,
}

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let interval = text.split_once('/').and_then(|(count, period)| {
            let period = period.trim();
            let period: Span = period.parse().or_else(|_| format!("1{period}").parse()).ok()?;
            Duration::from(period).checked_div(count.trim().parse().ok()?)
        });
        let problem =
            || format!("{:?} is not a rate; write one like \"50/s\" or \"100/10m\"", excerpt(text));
        interval
            .filter(|interval| !interval.is_zero())
            .map(|interval| Self { interval })
            .ok_or_else(problem)
    }
}

impl<'de> Deserialize<'de> for Rate {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        text::parse(deserializer, "a rate such as \"50/s\"")
    }
}

/// The waits between tries to reach something that is down.
#[derive(Debug, Default)]
pub struct Backoff(Option<Duration>);

impl Backoff {
    pub fn next_wait(&mut self) -> Duration {
        *self.0.insert(self.0.map_or(PROBE_WAIT_MIN, |last| PROBE_WAIT_MAX.min(last * 2)))
    }

    pub fn reset(&mut self) {
        self.0 = None;
    }
}

/// Says when the next attempt may start, and how much to pull for it.
///
/// Its times are on a clock that never steps, counted from any fixed moment.
#[derive(Debug)]
pub struct Pacer {
    pace: Pace,
    not_before: Duration,
    backoff: Backoff,
    /// A moving average.
    attempt_seconds: f64,
}

impl Pacer {
    pub fn new(pace: Pace) -> Self {
        Self { pace, not_before: Duration::ZERO, backoff: Backoff::default(), attempt_seconds: 1.0 }
    }

    pub fn is_down(&self) -> bool {
        self.backoff.0.is_some()
    }

    /// While the destination is down, only one probe goes out at a time.
    fn concurrency(&self) -> usize {
        if self.is_down() { 1 } else { self.pace.concurrency.get().into() }
    }

    /// When time alone may next allow a pull or a start.
    pub fn next_look(&self, now: Duration) -> Option<Duration> {
        [self.not_before.saturating_sub(LOOK_AHEAD), self.not_before]
            .into_iter()
            .find(|at| *at > now)
    }

    /// Returns whether an attempt may start now, and if so counts it.
    pub fn try_start(&mut self, under_way: usize, now: Duration) -> bool {
        let may_start = under_way < self.concurrency() && now >= self.not_before;
        if let Some(Rate { interval }) = self.pace.rate.filter(|_| may_start) {
            // Timers are coarse, so a start that came a little late does not put off the next.
            self.not_before =
                self.not_before.max(now.saturating_sub(Duration::from_millis(2))) + interval;
        }
        may_start
    }

    /// How many deliveries to pull, with so many attempts under way and so many waiting for a start.
    pub fn room(&self, under_way: usize, waiting: usize, now: Duration) -> usize {
        let Some(time_left) = (now + LOOK_AHEAD).checked_sub(self.not_before.max(now)) else {
            return 0;
        };
        let starts = self.concurrency() as f64 * LOOK_AHEAD.as_secs_f64() / self.attempt_seconds;
        let ahead = if self.is_down() { 0 } else { starts.min(AHEAD_MAX) as usize };
        let by_rate =
            self.pace.rate.map(|rate| 1 + time_left.div_duration_f64(rate.interval) as usize);
        let room = (self.concurrency() + ahead).saturating_sub(under_way + waiting);
        // Each pull is a commit, so few large ones are better than many small ones.
        let room = if room < ahead / 2 { 0 } else { room };
        by_rate.map_or(room, |allowed| room.min(allowed.saturating_sub(waiting)))
    }

    /// An attempt reached the destination, whatever it said.
    pub fn reached(&mut self, took: Duration) {
        self.backoff.reset();
        self.attempt_seconds += (took.as_secs_f64() - self.attempt_seconds) / 8.0;
    }

    pub fn throttle(&mut self, wait: Span, now: Duration) {
        self.not_before = self.not_before.max(now + THROTTLE_MAX.min(wait.into()));
    }

    pub fn found_down(&mut self, now: Duration) {
        // Attempts that were under way together find the same outage.
        if !self.is_down() || now >= self.not_before {
            self.not_before = self.not_before.max(now + self.backoff.next_wait());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pacer(rate: Option<&str>) -> Pacer {
        let rate = rate.map(|rate| rate.parse().unwrap());
        Pacer::new(Pace { concurrency: 8.try_into().unwrap(), rate, timeout: Span::seconds(1) })
    }

    #[test]
    fn a_rate_holds_from_the_first_second_and_after_a_rest() {
        let mut pacer = pacer(Some("50/s"));
        for first in [0, 60_000] {
            let ticks = (first..first + 1_000).map(Duration::from_millis);
            let started = ticks.filter(|&now| pacer.try_start(0, now)).count();
            assert!((50..=51).contains(&started), "{started}");
        }
    }

    #[test]
    fn rates_are_a_count_over_a_period() {
        assert_eq!("600/m".parse::<Rate>(), "100 / 10s".parse());
        for text in ["50", "0/s", "fast", "5/0s", "-1/s"] {
            assert!(text.parse::<Rate>().is_err(), "{text}");
        }
    }

    #[test]
    fn an_outage_allows_one_probe_at_growing_intervals() {
        let mut pacer = pacer(None);
        let mut now = Duration::ZERO;
        for wait in [250, 500, 1_000, 2_000, 4_000, 8_000, 10_000, 10_000] {
            (0..8).for_each(|_| pacer.found_down(now));
            assert_eq!(pacer.room(0, 0, now), 0);
            assert!(!pacer.try_start(0, now + Duration::from_millis(wait - 1)));
            now += Duration::from_millis(wait);
            assert_eq!(
                (pacer.room(0, 0, now), pacer.try_start(0, now), pacer.try_start(1, now)),
                (1, true, false)
            );
        }
        pacer.reached(Duration::from_secs(1));
        assert_eq!(pacer.room(0, 0, now), 8);
    }
}
