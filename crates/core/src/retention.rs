//! Which messages the log lets go of, and the two passes that look for them.

use serde::{Deserialize, Serialize};

use crate::delivery::{Delivery, State, Status};
use crate::number::Number;
use crate::time::{Span, Time};

pub const DEFAULT: Span = Span::days(30);
/// The longest that the first pass waits for one message, and that the second rests for no reason.
const PATIENCE_MAX: Span = Span::hours(1);
/// After a slice of the second pass that found nothing.
const FRUITLESS_PAUSE: Span = Span(100);
/// Between two rounds. Each round writes, and only a store that is idle for a moment shrinks fully.
const REST_MIN: Span = Span::seconds(2);

/// When a message may go, unless an inbox still has it. `None` while a delivery is pending or dead.
pub fn kept_until(deliveries: &[&Delivery], retention: Span) -> Option<Time> {
    let finished_at = |delivery: &&Delivery| match delivery.state {
        _ if matches!(delivery.status(), Status::Pending | Status::Dead) => None,
        // A post is not finished while it can be collected.
        State::Placed(_) if delivery.to.is_shared() => {
            delivery.expires_at().max(Some(delivery.updated_at))
        }
        _ => Some(delivery.updated_at),
    };
    let last = deliveries.iter().map(finished_at).try_fold(Time(0), |last, at| Some(last.max(at?)));
    last.map(|at| at + retention)
}

/// The first pass meets each message once, when it is old enough. The second goes round and round
/// over what the first had to leave, slowly wherever it finds nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Passes {
    pub first: Number,
    pub second: Number,
    second_rests_until: Time,
    /// In this round of the second pass.
    fruitless_slices: u32,
}

impl Passes {
    /// Nearly every message ends a little after it was accepted, so the first pass waits for that.
    pub fn first_waits_for(kept_until: Time, accepted: Number, retention: Span) -> bool {
        kept_until <= accepted.time() + retention + retention.min(PATIENCE_MAX)
    }

    /// A rest that ends more than a day from now was set by a clock that has stepped back since.
    pub fn is_second_due(&self, now: Time) -> bool {
        self.second_rests_until <= now || self.second_rests_until > now + Span::days(1)
    }

    pub fn second_due_at(&self) -> Time {
        self.second_rests_until
    }

    /// `next` is `None` at the end of a round.
    pub fn second_went_on(
        &mut self,
        next: Option<Number>,
        removed: usize,
        retention: Span,
        now: Time,
    ) {
        self.fruitless_slices += u32::from(removed == 0);
        let rest = match next {
            Some(_) if removed > 0 => Span::ZERO,
            Some(_) => FRUITLESS_PAUSE,
            None => {
                // The more stays for good, the rarer the rounds.
                let earned = Span::seconds(std::mem::take(&mut self.fruitless_slices).into());
                retention.clamp(REST_MIN, PATIENCE_MAX).max(earned).min(Span::days(1))
            }
        };
        (self.second, self.second_rests_until) = (next.unwrap_or_default(), now + rest);
    }
}
