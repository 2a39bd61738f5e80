//! What a recipient does not want, and when.

use jiff::civil;
use jiff::tz::TimeZone;
use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use crate::address::check_destination;
use crate::invalid::{Invalid, check_count, check_name};
use crate::limits::MUTES_MAX;
use crate::text::excerpt;
use crate::time::Time;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields, expecting = "an object with any of muted and quiet_hours")]
pub struct Preferences {
    #[serde(deserialize_with = "empty_if_null")]
    pub muted: Vec<Mute>,
    pub quiet_hours: Option<QuietHours>,
}

/// A part that is missing means all.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields, expecting = "an object with any of category and destination")]
pub struct Mute {
    pub category: Option<String>,
    /// `inbox`, which covers broadcasts and topics too, or a configured destination.
    pub destination: Option<String>,
}

/// Mail waits from `from` until `to`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with from and to")]
pub struct QuietHours {
    /// Such as `22:00`.
    pub from: String,
    pub to: String,
    /// Default: the profile's, or else UTC.
    pub time_zone: Option<String>,
}

impl Preferences {
    pub fn check(&self) -> Result<(), Invalid> {
        check_count("muted", self.muted.len(), MUTES_MAX)?;
        for Mute { category, destination } in &self.muted {
            category.iter().try_for_each(|category| check_name("muted.category", category))?;
            destination.iter().try_for_each(|name| check_destination("muted.destination", name))?;
        }
        let Some(hours) = &self.quiet_hours else { return Ok(()) };
        hours
            .time_zone
            .iter()
            .try_for_each(|zone| time_zone("quiet_hours.time_zone", zone).map(drop))?;
        match hours.times()? {
            (from, to) if from == to => Err(Invalid::new(
                "quiet_hours.to",
                "is the same as `from`; for no quiet hours, leave them out",
            )),
            _ => Ok(()),
        }
    }

    pub fn mutes(&self, category: Option<&str>, destination: &str) -> bool {
        self.muted.iter().any(|mute| {
            mute.category.as_deref().is_none_or(|muted| Some(muted) == category)
                && mute.destination.as_deref().is_none_or(|muted| muted == destination)
        })
    }
}

impl QuietHours {
    fn times(&self) -> Result<(civil::Time, civil::Time), Invalid> {
        Ok((time_of_day("quiet_hours.from", &self.from)?, time_of_day("quiet_hours.to", &self.to)?))
    }

    /// `None` outside of them. They follow the clock on the wall, through changes to and from summer time.
    pub fn end(&self, profile_zone: Option<&str>, now: Time) -> Option<Time> {
        let zone =
            self.time_zone.as_deref().or(profile_zone).and_then(|name| TimeZone::get(name).ok());
        let (zone, (from, to)) = (zone.unwrap_or(TimeZone::UTC), self.times().ok()?);
        let local = zone.to_datetime(jiff::Timestamp::from_millisecond(now.0).ok()?);
        let (has_begun, has_ended) = (local.time() >= from, local.time() >= to);
        let is_quiet = if from < to { has_begun && !has_ended } else { has_begun || !has_ended };
        let day = if has_ended { local.date().tomorrow().ok()? } else { local.date() };
        // The time of the end may come twice that night, or not at all.
        let end = zone.to_ambiguous_timestamp(day.to_datetime(to));
        let ends = [end.compatible(), end.later()].into_iter().flatten();
        ends.map(|end| Time(end.as_millisecond())).find(|end| is_quiet && *end > now)
    }
}

fn time_of_day(field: &str, text: &str) -> Result<civil::Time, Invalid> {
    let read = || {
        civil::Time::strptime("%H:%M", text).or_else(|_| civil::Time::strptime("%H:%M:%S", text))
    };
    let time = if text == "24:00" { Ok(civil::Time::midnight()) } else { read() };
    time.map_err(|_| {
        Invalid::new(
            field,
            format!("{:?} is not a time of day; write one like \"22:00\"", excerpt(text)),
        )
    })
}

pub(crate) fn time_zone(field: &str, name: &str) -> Result<TimeZone, Invalid> {
    let problem = |_| format!("{:?} is not known; write one like \"Asia/Shanghai\"", excerpt(name));
    TimeZone::get(name).map_err(problem).map_err(|problem| Invalid::new(field, problem))
}

/// In JSON, as everywhere, null is the same as missing.
fn empty_if_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Mute>, D::Error> {
    if deserializer.is_human_readable() {
        Option::deserialize(deserializer).map(Option::unwrap_or_default)
    } else {
        Vec::deserialize(deserializer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each case is a moment, and the end of the quiet hours as seen from then, both in UTC.
    fn assert_ends(from: &str, to: &str, cases: &[(&str, Option<&str>)]) {
        let hours = QuietHours { from: from.into(), to: to.into(), time_zone: None };
        let time = |text| {
            Time(format!("2027-{text}Z").parse::<jiff::Timestamp>().unwrap().as_millisecond())
        };
        for &(now, end) in cases {
            assert_eq!(hours.end(Some("Europe/Berlin"), time(now)), end.map(time), "{now}");
        }
    }

    #[test]
    fn quiet_hours_include_their_start_and_not_their_end() {
        let end = Some("01-11T06:00");
        assert_ends(
            "22:00",
            "07:00",
            &[
                ("01-10T20:59", None),
                ("01-10T21:00", end),
                ("01-11T05:59", end),
                ("01-11T06:00", None),
            ],
        );
        assert_ends(
            "13:00",
            "24:00",
            &[("01-10T11:59", None), ("01-10T12:00", Some("01-10T23:00")), ("01-10T23:00", None)],
        );
        assert_ends(
            "12:00",
            "14:00",
            &[("01-10T11:00", Some("01-10T13:00")), ("01-10T13:00", None)],
        );
    }

    #[test]
    fn a_night_with_a_change_of_the_clocks_ends_by_the_new_time() {
        assert_ends(
            "22:00",
            "07:00",
            &[("03-27T21:00", Some("03-28T05:00")), ("10-30T20:00", Some("10-31T06:00"))],
        );
    }

    #[test]
    fn an_end_that_the_clocks_skip_comes_as_if_they_had_not() {
        let end = Some("03-28T01:30");
        assert_ends(
            "22:00",
            "02:30",
            &[("03-27T22:00", end), ("03-28T00:59", end), ("03-28T01:30", None)],
        );
    }

    #[test]
    fn an_end_that_comes_twice_is_the_next_of_the_two() {
        assert_ends(
            "22:00",
            "02:30",
            &[
                ("10-31T00:15", Some("10-31T00:30")),
                ("10-31T00:45", None),
                ("10-31T01:15", Some("10-31T01:30")),
                ("10-31T01:30", None),
            ],
        );
    }
}
