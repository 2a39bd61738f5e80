//! Which deliveries a look into the send log, a replay or a cancel is about.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::Name;
use crate::address::{Address, Route, check_destination};
use crate::delivery::{Delivery, Status};
use crate::index::{Entry, List};
use crate::invalid::{Invalid, check_count, check_range};
use crate::limits::{IDS_MAX, PAGE_MAX};
use crate::number::Number;
use crate::tally::Tally;
use crate::time::{Span, Time};

/// Each destination that was ever used, with its counts.
pub type Tallies = BTreeMap<Name, Tally>;

/// Which deliveries to list.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct LogQuery {
    pub status: Option<Status>,
    /// Such as `inbox` or `queue:chat`.
    pub destination: Option<String>,
    /// A whole address, such as `inbox:alice`.
    pub to: Option<Address>,
    /// Those to this recipient's inbox, and those whose address names them.
    pub recipient: Option<String>,
    /// Accepted at or after this time.
    pub since: Option<Time>,
    /// Accepted before this time.
    pub until: Option<Time>,
    /// Up to 1,000. Default: 50.
    pub limit: Option<usize>,
    /// The `next` of the page before.
    pub cursor: Option<String>,
}

/// Which deliveries to replay or cancel. At least one condition is required, and all must hold.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a filter, as a JSON object")]
pub struct Selection {
    /// `pending` or `dead`. For a cancel the default is both, and for a replay `dead`. A replay of
    /// `pending` ones ends their wait for the next attempt.
    pub status: Option<Status>,
    /// Such as `inbox` or `queue:chat`.
    pub destination: Option<String>,
    pub to: Option<Address>,
    /// Only those to this recipient's inbox, and those whose address names them.
    pub recipient: Option<String>,
    pub message_ids: Option<Vec<String>>,
    /// Only those whose last error has this cause, as `GET /v1/causes` lists it.
    pub cause: Option<String>,
    /// Accepted at or after this time.
    pub since: Option<Time>,
    /// Accepted before this time.
    pub until: Option<Time>,
    /// Count them, and change nothing.
    pub dry_run: Option<bool>,
}

/// A valid set of conditions on deliveries.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Filter {
    statuses: Vec<Status>,
    destination: Option<Name>,
    to: Option<Address>,
    since: Option<Time>,
    until: Option<Time>,
    cause: Option<String>,
    recipient: Option<String>,
}

/// A page, newest first.
#[derive(Debug, Clone, Copy)]
pub struct Paging {
    pub limit: usize,
    /// The highest number that may be on it.
    pub first: Number,
}

pub(crate) fn paging(limit: usize, cursor: Option<&str>) -> Result<Paging, Invalid> {
    let first = cursor.map_or(Ok(Number::MAX), Number::from_cursor)?;
    Ok(Paging { limit: check_range("limit", limit, 1..=PAGE_MAX)?, first })
}

impl LogQuery {
    pub fn paging(&self) -> Result<Paging, Invalid> {
        paging(self.limit.unwrap_or(50), self.cursor.as_deref())
    }

    pub fn filter(&self) -> Result<Filter, Invalid> {
        let Self { status, since, until, .. } = *self;
        let statuses = status.map_or(Status::ALL.to_vec(), |status| vec![status]);
        let (destination, to) = (self.destination.as_deref().map(Name::from), self.to.clone());
        Filter {
            statuses,
            destination,
            to,
            since,
            until,
            cause: None,
            recipient: self.recipient.clone(),
        }
        .checked()
    }
}

impl Selection {
    /// `statuses` are those that the action applies to.
    pub fn filter(&self, statuses: &[Status]) -> Result<Filter, Invalid> {
        let Self { status, since, until, .. } = *self;
        let (destination, to) = (self.destination.as_deref().map(Name::from), self.to.clone());
        check_count("message_ids", self.message_ids.as_ref().map_or(0, Vec::len), IDS_MAX)?;
        if (&destination, &to, &self.message_ids, since, until) == (&None, &None, &None, None, None)
        {
            let problem = "empty; give at least one of `destination`, `to`, `message_ids`, `since` and `until`";
            return Err(Invalid::new("filter", problem));
        }
        let statuses = match status {
            None => statuses.to_vec(),
            Some(status) if statuses.contains(&status) => vec![status],
            Some(_) => {
                let problem = "only pending or dead deliveries can be replayed or cancelled";
                return Err(Invalid::new("status", problem));
            }
        };
        Filter {
            statuses,
            destination,
            to,
            since,
            until,
            cause: self.cause.clone(),
            recipient: self.recipient.clone(),
        }
        .checked()
    }
}

impl Filter {
    fn checked(self) -> Result<Self, Invalid> {
        self.destination.iter().try_for_each(|name| check_destination("destination", name))?;
        self.to.iter().try_for_each(|address| address.check("to"))?;
        self.recipient.iter().try_for_each(|name| Address::inbox(name).check("recipient"))?;
        Ok(self)
    }

    /// The destinations that it names, each with its field.
    pub fn destinations(&self) -> impl Iterator<Item = (&str, &str)> {
        let named = self.destination.as_deref().map(|name| ("destination", name));
        named.into_iter().chain(self.to.as_ref().map(|to| ("to", to.destination())))
    }

    pub fn recipient(&self) -> Option<&str> {
        self.recipient.as_deref()
    }

    pub fn matches(&self, delivery: &Delivery) -> bool {
        self.statuses.contains(&delivery.status())
            && self.covers(delivery.to.destination())
            && self.to.as_ref().is_none_or(|to| to.identity() == delivery.to.identity())
            && self.since.is_none_or(|since| delivery.created_at >= since)
            && self.until.is_none_or(|until| delivery.created_at < until)
            && self.recipient.as_deref().is_none_or(|wanted| {
                delivery.recipient() == Some(wanted)
                    || delivery.to.route() == Route::Inbox { recipient: wanted }
            })
            && self.cause.as_ref().is_none_or(|cause| *cause == delivery.cause())
    }

    fn covers(&self, destination: &str) -> bool {
        self.destination.as_deref().is_none_or(|wanted| wanted == destination)
            && self.to.as_ref().is_none_or(|to| to.destination() == destination)
    }

    /// The lists, sorted by number, that between them hold every match.
    pub fn lists_by_number<'a>(&'a self, tallies: &'a Tallies) -> Vec<List<'a>> {
        if let Some((destination, Some(place))) = self.to.as_ref().map(Address::identity) {
            return vec![List::To { destination, place }];
        }
        self.in_use(tallies)
            .map(|(destination, status)| List::Log { destination, status })
            .collect()
    }

    /// The lists, sorted by rank, that between them hold every match that is dead.
    pub fn dead_lists<'a>(&self, tallies: &'a Tallies) -> Vec<List<'a>> {
        let dead = self.in_use(tallies).filter(|(_, status)| *status == Status::Dead);
        dead.map(|(destination, _)| List::Dead { destination }).collect()
    }

    fn in_use<'a>(&self, tallies: &'a Tallies) -> impl Iterator<Item = (&'a str, Status)> {
        tallies.iter().filter(|(name, _)| self.covers(name)).flat_map(|(name, tally)| {
            let statuses = self.statuses.iter().filter(|status| tally.count(**status) > 0);
            statuses.map(|status| (name.as_str(), *status))
        })
    }

    /// The part of [`Filter::lists_by_number`], up to `last`, in which matches can lie.
    pub fn range(&self, tallies: &Tallies, last: Number) -> RangeInclusive<Entry> {
        let lead = tallies.values().map(|tally| tally.number_lead).max().unwrap_or(Span::ZERO);
        let first = self.since.map_or(Number(0), Number::first_at);
        let last = self.until.map_or(last, |until| Number::first_at(until + lead).min(last));
        Entry::by_number(first)..=Entry::by_number(last)
    }
}
