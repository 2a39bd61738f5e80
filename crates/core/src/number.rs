//! The numbers by which messages, deliveries and inbox items are known inside.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::invalid::Invalid;
use crate::time::Time;

/// Never reused, and rising with time: the high bits are a millisecond.
///
/// A message with three addresses takes three numbers in a row, one for each delivery, and is
/// itself known by the first.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct Number(pub u64);

const COUNTER_BITS: u32 = 20;
/// Where several write at once, each has a share of every millisecond's numbers.
pub const WRITERS_MAX: u16 = 512;
/// The size of that share, and so the most numbers that can be had in a row.
pub const AT_ONCE_MAX: usize = (1 << COUNTER_BITS) / WRITERS_MAX as usize;

impl Number {
    /// Stores keep numbers as signed integers.
    pub const MAX: Self = Self(i64::MAX as u64);

    /// No number given out at or after `time` is lower.
    pub fn first_at(time: Time) -> Self {
        Self((time.0.clamp(0, Self::MAX.time().0) as u64) << COUNTER_BITS)
    }

    /// Where a writer's share of a millisecond starts.
    pub fn first_of(writer: u16, time: Time) -> Self {
        Self::first_at(time).plus(usize::from(writer) * AT_ONCE_MAX)
    }

    /// Ahead of the true time of issue after the clock has stepped back, or a share was used up.
    pub fn time(self) -> Time {
        Time((self.0 >> COUNTER_BITS) as i64)
    }

    pub fn plus(self, count: usize) -> Self {
        Self(self.0.saturating_add(count as u64))
    }

    pub fn previous(self) -> Self {
        Self(self.0.saturating_sub(1))
    }

    /// Reads the `next` of an earlier page.
    pub fn from_cursor(cursor: &str) -> Result<Self, Invalid> {
        let problem = "not a cursor; pass the `next` of the page before, unchanged";
        cursor.parse().map_err(|NotANumber| Invalid::new("cursor", problem))
    }
}

/// Fixed-width, so that the text sorts as the number does.
impl fmt::Display for Number {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:016x}", self.0)
    }
}

#[derive(Debug)]
pub struct NotANumber;

impl FromStr for Number {
    type Err = NotANumber;

    fn from_str(text: &str) -> Result<Self, NotANumber> {
        let number = u64::from_str_radix(text, 16).map(Self).ok();
        number.filter(|number| text.len() == 16 && *number <= Self::MAX).ok_or(NotANumber)
    }
}
