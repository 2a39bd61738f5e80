//! Numbers, times and names, as people read them.

use std::borrow::Borrow;

use serde::Serialize;
use tidings_core::time::{Span, Time};

pub trait ShowNumber {
    fn grouped(&self) -> String;
    fn as_size(&self) -> String;
}

pub trait ShowSpan {
    fn roughly(&self) -> String;
}

pub trait ShowTime {
    fn utc(&self) -> String;
    fn relative_to(&self, now: impl Borrow<Time>) -> String;
}

/// For an enum: its variant's name in the API.
pub trait ShowWord: Serialize {
    fn word(&self) -> String {
        serde_json::to_string(self).unwrap_or_default().trim_matches('"').to_owned()
    }

    fn in_words(&self) -> String {
        self.word().replace('_', " ")
    }
}

impl<T: Serialize> ShowWord for T {}

impl ShowNumber for u64 {
    fn grouped(&self) -> String {
        match self / 1_000 {
            0 => self.to_string(),
            thousands => format!("{},{:03}", thousands.grouped(), self % 1_000),
        }
    }

    fn as_size(&self) -> String {
        let (shift, unit) = if self >> 30 > 0 { (30, "GiB") } else { (20, "MiB") };
        format!("{:.1} {unit}", *self as f64 / f64::from(1 << shift))
    }
}

impl ShowSpan for Span {
    fn roughly(&self) -> String {
        match self.0 / 1_000 {
            seconds @ ..120 => format!("{seconds} s"),
            seconds @ ..7_200 => format!("{} min", seconds / 60),
            seconds @ ..172_800 => format!("{} h", seconds / 3_600),
            seconds => format!("{} d", seconds / 86_400),
        }
    }
}

impl ShowTime for Time {
    fn utc(&self) -> String {
        self.to_string().replace('T', " ").replace('Z', " UTC")
    }

    fn relative_to(&self, now: impl Borrow<Time>) -> String {
        match *now.borrow() - *self {
            Span(-999..=999) => "just now".to_owned(),
            past @ Span(0..) => format!("{} ago", past.roughly()),
            _ => format!("in {}", (*self - *now.borrow()).roughly()),
        }
    }
}

pub fn deliveries(count: u64) -> String {
    format!("{} {}", count.grouped(), if count == 1 { "delivery" } else { "deliveries" })
}

/// In at most three digits, such as `0.25`, `12.5` or `1.2k`.
pub fn compact(value: f64) -> String {
    let (value, suffix) = match value {
        1e6.. => (value / 1e6, "M"),
        1e3.. => (value / 1e3, "k"),
        _ => (value, ""),
    };
    let scale = match value {
        100.0.. => 1.0,
        1.0.. => 10.0,
        _ => 100.0,
    };
    format!("{}{suffix}", (value * scale).round() / scale)
}
