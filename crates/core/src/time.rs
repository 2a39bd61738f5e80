//! Instants and lengths of time, to the millisecond.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::limits::SPAN_MAX;
use crate::text::{self, excerpt, plain_schema};

/// An instant on Tidings' clock, in milliseconds since 1970.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub i64);

/// A sender's own time. It only orders messages, so any integer will do.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(transparent)]
pub struct Timestamp(pub i64);

/// A length of time, in milliseconds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub i64);

plain_schema!(Time, [String, Integer], "RFC 3339. Requests may also give integer milliseconds.");
plain_schema!(
    Timestamp,
    [Integer, String],
    "Integer milliseconds. Requests may also give RFC 3339."
);
plain_schema!(Span, [String], "A duration, such as `500ms`, `10m` or `30d`.");

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum BadTime {
    #[error(
        "{0:?} is not a time; write RFC 3339 with an offset, as in \"2027-01-02T08:00:00+08:00\", or integer milliseconds; in a URL, write + as %2B"
    )]
    Instant(String),
    #[error("{0} ms is not between the years 1970 and 9999")]
    OutOfRange(i64),
    #[error("{0} looks like seconds since 1970; give milliseconds")]
    Seconds(i64),
    #[error("{0:?} is not a duration; write one like \"500ms\", \"10m\" or \"30d\"")]
    Span(String),
    #[error("{0:?} is longer than the limit of {SPAN_MAX}")]
    TooLong(String),
}

impl Span {
    pub const ZERO: Self = Self(0);

    pub const fn seconds(count: i64) -> Self {
        Self(count * 1_000)
    }

    pub const fn minutes(count: i64) -> Self {
        Self::seconds(count * 60)
    }

    pub const fn hours(count: i64) -> Self {
        Self::minutes(count * 60)
    }

    pub const fn days(count: i64) -> Self {
        Self::hours(count * 24)
    }
}

impl From<Span> for Duration {
    fn from(span: Span) -> Self {
        Self::from_millis(span.0.try_into().unwrap_or(0))
    }
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        let elapsed = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Self(elapsed.as_millis().try_into().unwrap_or(i64::MAX))
    }
}

impl Add<Span> for Time {
    type Output = Self;

    fn add(self, span: Span) -> Self {
        Self(self.0.saturating_add(span.0))
    }
}

impl Sub for Time {
    type Output = Span;

    fn sub(self, earlier: Self) -> Span {
        Span(self.0.saturating_sub(earlier.0))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let units = [
            (Self::days(1), "d"),
            (Self::hours(1), "h"),
            (Self::minutes(1), "m"),
            (Self::seconds(1), "s"),
        ];
        let (size, unit) = units
            .into_iter()
            .find(|(size, _)| self >= size && self.0 % size.0 == 0)
            .unwrap_or((Self(1), "ms"));
        write!(formatter, "{}{unit}", self.0 / size.0)
    }
}

impl FromStr for Span {
    type Err = BadTime;

    fn from_str(text: &str) -> Result<Self, BadTime> {
        let unreadable = || BadTime::Span(excerpt(text).into());
        // To the parser "10M" is ten months, which whoever typed it may not have meant.
        if text.contains('M') {
            return Err(unreadable());
        }
        let duration = humantime::parse_duration(text).map_err(|_| unreadable())?;
        i64::try_from(duration.as_millis())
            .map(Self)
            .ok()
            .filter(|span| *span <= SPAN_MAX)
            .ok_or_else(|| BadTime::TooLong(excerpt(text).into()))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let instant = jiff::Timestamp::from_millisecond(self.0).unwrap_or(jiff::Timestamp::MAX);
        write!(formatter, "{instant:.3}")
    }
}

impl FromStr for Timestamp {
    type Err = BadTime;

    fn from_str(text: &str) -> Result<Self, BadTime> {
        text.parse()
            .or_else(|_| text.parse().map(jiff::Timestamp::as_millisecond))
            .map(Self)
            .map_err(|_| BadTime::Instant(excerpt(text).into()))
    }
}

impl TryFrom<Timestamp> for Time {
    type Error = BadTime;

    fn try_from(Timestamp(millis): Timestamp) -> Result<Self, BadTime> {
        if (1_000_000_000..100_000_000_000).contains(&millis) {
            return Err(BadTime::Seconds(millis));
        }
        let is_date = millis >= 0 && jiff::Timestamp::from_millisecond(millis).is_ok();
        is_date.then_some(Self(millis)).ok_or(BadTime::OutOfRange(millis))
    }
}

impl FromStr for Time {
    type Err = BadTime;

    fn from_str(text: &str) -> Result<Self, BadTime> {
        text.parse::<Timestamp>()?.try_into()
    }
}

/// Text for people, a number for compact stores.
fn serialize<S: Serializer>(
    text: &impl fmt::Display,
    millis: i64,
    to: S,
) -> Result<S::Ok, S::Error> {
    if to.is_human_readable() { to.collect_str(text) } else { to.serialize_i64(millis) }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serialize(self, self.0, serializer)
    }
}

impl Serialize for Span {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serialize(self, self.0, serializer)
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return i64::deserialize(deserializer).map(Self);
        }
        text::parse(deserializer, "a duration such as \"500ms\", \"10m\" or \"30d\"")
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return i64::deserialize(deserializer).map(Self);
        }
        Timestamp::deserialize(deserializer)?.try_into().map_err(de::Error::custom)
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return i64::deserialize(deserializer).map(Self);
        }
        deserializer.deserialize_any(TimestampVisitor)
    }
}

struct TimestampVisitor;

impl Visitor<'_> for TimestampVisitor {
    type Value = Timestamp;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("integer milliseconds or an RFC 3339 time")
    }

    fn visit_i64<E: de::Error>(self, millis: i64) -> Result<Timestamp, E> {
        Ok(Timestamp(millis))
    }

    fn visit_u64<E: de::Error>(self, millis: u64) -> Result<Timestamp, E> {
        let too_large = |_| E::invalid_value(de::Unexpected::Unsigned(millis), &self);
        millis.try_into().map(Timestamp).map_err(too_large)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Timestamp, E> {
        text.parse().map_err(E::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timestamp_is_milliseconds_or_rfc_3339() {
        let read = |json| serde_json::from_str::<Timestamp>(json).ok();
        assert_eq!(read(r#""2027-01-02T08:00:00+08:00""#), Some(Timestamp(1_798_848_000_000)));
        assert_eq!(read("1798848000000"), Some(Timestamp(1_798_848_000_000)));
        assert_eq!(read("3"), Some(Timestamp(3)));
        assert_eq!(read(r#""2027-01-02T08:00:00""#), None, "no offset, so no one instant");
        assert_eq!(read("1.5"), None);
    }

    #[test]
    fn spans_read_back_as_written() {
        for text in ["0ms", "500ms", "1500ms", "90s", "10m", "36h", "30d"] {
            assert_eq!(text.parse::<Span>().unwrap().to_string(), text);
        }
        for text in ["", "10", "-1s", "soon", "10M", "11y"] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
    }

    #[test]
    fn times_are_written_in_utc() {
        assert_eq!(Time(1_798_848_000_000).to_string(), "2027-01-02T00:00:00.000Z");
    }
}
