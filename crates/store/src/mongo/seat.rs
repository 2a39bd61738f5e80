//! Lets each node give out numbers that no other does, with no round trip for most commits.
//!
//! A node takes a seat, and with it a share of every millisecond's numbers. It reserves that share
//! some seconds ahead. Whoever takes the seat next starts where the reservation ends, so no clock
//! and no frozen node can make a number repeat.

use std::time::SystemTime;

use futures_util::TryStreamExt;
use mongodb::Collection;
use mongodb::bson::doc;
use serde::{Deserialize, Serialize};
use tidings_core::number::{AT_ONCE_MAX, Number, WRITERS_MAX};
use tidings_core::time::{Span, Time};

use super::link::{Link, is_duplicate};
use crate::{Result, StoreError};

const SEATS: &str = "seats";
const RESERVED_AHEAD: Span = Span::seconds(10);

pub struct Seat {
    pub id: u16,
    /// The millisecond that numbers are taken from, and how many of its share are gone.
    time: Time,
    used: usize,
    reserved_until: Time,
}

#[derive(Serialize, Deserialize)]
struct Reservation {
    #[serde(rename = "_id")]
    seat: u16,
    until: Time,
}

impl Seat {
    /// Takes the first that is free, because each seat that was ever used keeps counts of its own.
    pub fn take(link: &Link) -> Result<Self> {
        for _ in 0..WRITERS_MAX {
            let seats = seats(link);
            let all: Vec<_> =
                link.wait(async move { seats.find(doc! {}).await?.try_collect().await })?;
            let until =
                |id| all.iter().find(|one: &&Reservation| one.seat == id).map(|one| one.until);
            let now = Time::from(SystemTime::now());
            let id =
                (0..WRITERS_MAX).min_by_key(|&id| until(id).max(Some(now))).unwrap_or_default();
            let time = until(id).unwrap_or_default();
            let mut seat = Self { id, time, used: 0, reserved_until: time };
            if seat.reserve(link, time.max(now) + RESERVED_AHEAD)? {
                return Ok(seat);
            }
        }
        Err(StoreError::Conflict)
    }

    pub fn numbers(&mut self, count: usize, now: Time) -> Number {
        let earliest =
            if self.used + count > AT_ONCE_MAX { self.time + Span(1) } else { self.time };
        if now.max(earliest) > self.time {
            (self.time, self.used) = (now.max(earliest), 0);
        }
        self.used += count;
        Number::first_of(self.id, self.time).plus(self.used - count)
    }

    /// Call before a commit. Returns false if another node has the seat now.
    pub fn reserve_what_was_given(&mut self, link: &Link) -> Result<bool> {
        // Also for a node that gives out no numbers, which would otherwise come to share its counts.
        let time = self.time.max(SystemTime::now().into());
        Ok(time < self.reserved_until || self.reserve(link, time + RESERVED_AHEAD)?)
    }

    fn reserve(&mut self, link: &Link, until: Time) -> Result<bool> {
        let (seats, seat) = (seats(link), self.id);
        let as_known = doc! {"_id": i32::from(seat), "until": self.reserved_until.0};
        let is_reserved = link.wait(async move {
            // A reservation that has changed is not matched, and its key then stops the insert.
            match seats.replace_one(as_known, Reservation { seat, until }).upsert(true).await {
                Err(error) if is_duplicate(&error) => Ok(false),
                outcome => outcome.map(|_| true),
            }
        })?;
        if is_reserved {
            self.reserved_until = until;
        }
        Ok(is_reserved)
    }
}

fn seats(link: &Link) -> Collection<Reservation> {
    link.db.collection(SEATS)
}
