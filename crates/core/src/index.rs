//! The sorted lists through which deliveries are found.
//!
//! This module says which lists a delivery is in. A store only keeps them sorted.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::delivery::{Delivery, Hold, Rank, State, Status};
use crate::number::Number;
use crate::time::Time;

pub const LIST_KINDS: usize = 7;

/// The order of the variants is part of the stored format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
pub enum List<'a> {
    /// What a pull may take, by rank. Of a lane, only the head is here, so a million deliveries
    /// behind it cost a pull nothing.
    Ready {
        destination: &'a str,
    },
    ReadyOfType {
        destination: &'a str,
        kind: &'a str,
    },
    /// What waits behind a lane's head, by rank.
    Lane {
        destination: &'a str,
        key: &'a str,
    },
    /// By when time alone will next change them.
    Timers,
    /// By rank, which is the order to replay them in.
    Dead {
        destination: &'a str,
    },
    /// By number.
    Log {
        destination: &'a str,
        status: Status,
    },
    /// By number. Only for addresses that are narrower than their destination.
    To {
        destination: &'a str,
        place: &'a str,
    },
}

/// A delivery's place in a list. Entries sort by their fields, in order.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Entry {
    pub major: i64,
    pub minor: Number,
    pub number: Number,
}

/// All that can change about the lists that a delivery is in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Standing {
    pub state: State,
    timer: Option<Time>,
}

/// A bounded read of one list.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Scan<'a> {
    pub list: List<'a>,
    pub range: RangeInclusive<Entry>,
    pub order: Order,
    pub limit: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Order {
    Ascending,
    Descending,
}

impl List<'_> {
    /// Its position in [`Delivery::entries`].
    pub fn kind(self) -> usize {
        match self {
            Self::Ready { .. } => 0,
            Self::ReadyOfType { .. } => 1,
            Self::Lane { .. } => 2,
            Self::Timers => 3,
            Self::Dead { .. } => 4,
            Self::Log { .. } => 5,
            Self::To { .. } => 6,
        }
    }
}

impl Entry {
    pub const MIN: Self = Self { major: i64::MIN, minor: Number(0), number: Number(0) };
    pub const MAX: Self = Self { major: i64::MAX, minor: Number::MAX, number: Number::MAX };

    pub fn by_rank(rank: Rank, number: Number) -> Self {
        Self { major: rank.timestamp.0, minor: rank.arrival, number }
    }

    pub fn by_time(time: Time, number: Number) -> Self {
        Self { major: time.0, minor: Number(0), number }
    }

    pub fn by_number(number: Number) -> Self {
        Self { major: 0, minor: Number(0), number }
    }

    /// The time that [`Entry::by_time`] was given.
    pub fn time(self) -> Time {
        Time(self.major)
    }

    /// The nearest entry beyond this one, to go on with a scan.
    pub fn step(self, order: Order) -> Self {
        match order {
            Order::Ascending => Self { number: self.number.plus(1), ..self },
            Order::Descending => Self { number: self.number.previous(), ..self },
        }
    }
}

impl<'a> Scan<'a> {
    pub fn first(list: List<'a>, limit: usize) -> Self {
        Self { list, range: Entry::MIN..=Entry::MAX, order: Order::Ascending, limit }
    }
}

impl Delivery {
    pub fn standing(&self) -> Standing {
        Standing { state: self.state, timer: self.timer() }
    }

    pub fn rank_entry(&self) -> Entry {
        Entry::by_rank(self.rank, self.number)
    }

    /// Its entry in each kind of list, when it stands so. Each kind has a fixed position in the
    /// array, so that two standings can be compared pair by pair.
    pub fn entries(&self, standing: Standing) -> [Option<(List<'_>, Entry)>; LIST_KINDS] {
        let (destination, place) = self.to.identity();
        let (by_rank, by_number) = (self.rank_entry(), Entry::by_number(self.number));
        let status = standing.state.status();
        let is_listed_ready = match standing.state {
            // With no lane to wait in, it holds its place here while its window is open.
            State::Waiting { hold: Some(Hold::ReorderWindow(_)), .. } => self.lane.is_none(),
            state => state.is_ready(),
        };
        let is_behind = matches!(standing.state, State::Waiting { is_head: false, .. });
        let waiting_in = self.lane.as_deref().filter(|_| is_behind);
        [
            is_listed_ready.then_some((List::Ready { destination }, by_rank)),
            is_listed_ready.then(|| (List::ReadyOfType { destination, kind: &self.kind }, by_rank)),
            waiting_in.map(|key| (List::Lane { destination, key }, by_rank)),
            standing.timer.map(|time| (List::Timers, Entry::by_time(time, self.number))),
            (status == Status::Dead).then_some((List::Dead { destination }, by_rank)),
            Some((List::Log { destination, status }, by_number)),
            place.map(|place| (List::To { destination, place }, by_number)),
        ]
    }
}

/// Several lists, read as one.
#[derive(Debug, PartialEq, Eq)]
pub struct Merged {
    pub entries: Vec<Entry>,
    /// The lists may hold more beyond these.
    pub has_more: bool,
}

/// The more lists, the less is read of each, so that a thousand cost little more than one.
pub fn limit_for_each(lists: usize, limit: usize) -> usize {
    (limit * 4 / lists.max(1)).max(16).min(limit)
}

/// Merges the results of scans that each stopped at `each_limit` entries.
pub fn merge(lists: Vec<Vec<Entry>>, order: Order, each_limit: usize, limit: usize) -> Merged {
    let compare = |one: &Entry, other: &Entry| match order {
        Order::Ascending => one.cmp(other),
        Order::Descending => other.cmp(one),
    };
    // Past the end of a list that was cut short, the merge would have gaps.
    let cut_short = lists.iter().filter(|list| list.len() >= each_limit);
    let horizon = cut_short.filter_map(|list| list.last().copied()).min_by(compare);
    let mut entries = lists.concat();
    entries.retain(|entry| horizon.is_none_or(|horizon| compare(entry, &horizon).is_le()));
    entries.sort_by(compare);
    let has_more = horizon.is_some() || entries.len() > limit;
    entries.truncate(limit);
    Merged { entries, has_more }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entries(numbers: &[u64]) -> Vec<Entry> {
        numbers.iter().map(|&number| Entry::by_number(Number(number))).collect()
    }

    #[test]
    fn a_merge_stops_where_a_list_was_cut_short() {
        let merged =
            merge(vec![entries(&[1, 4]), entries(&[9]), entries(&[2])], Order::Ascending, 2, 10);
        assert_eq!(merged, Merged { entries: entries(&[1, 2, 4]), has_more: true });

        let merged = merge(vec![entries(&[4, 1]), entries(&[9])], Order::Descending, 3, 10);
        assert_eq!(merged, Merged { entries: entries(&[9, 4, 1]), has_more: false });
    }
}
