//! How the operator wants a destination's deliveries treated.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::Name;
use crate::address::Address;
use crate::invalid::Invalid;
use crate::mailbox::canonical;
use crate::submission::{Submission, check_lifetime};
use crate::target::Target;
use crate::time::Span;

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// The waits between attempts.
    pub retry: Vec<Span>,
    pub order_by: OrderBy,
    /// Each delivery is held this long, so that an earlier one can overtake it.
    pub reorder_window: Span,
    pub on_dead: OnDead,
    /// For messages that give none.
    pub ttl: Option<Span>,
    /// Its places are mailboxes, so quiet hours, unsubscribing and the suppression list hold for it.
    #[serde(skip)]
    pub is_mail: bool,
}

/// What puts deliveries into the same lane.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OrderBy {
    #[default]
    OrderKey,
    Queue,
    Service,
    Type,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnDead {
    #[default]
    Continue,
    /// A dead delivery holds its lane until it is replayed or cancelled.
    Block,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            retry: [1, 2, 4].map(Span::seconds).to_vec(),
            order_by: OrderBy::default(),
            reorder_window: Span::ZERO,
            on_dead: OnDead::default(),
            ttl: None,
            is_mail: false,
        }
    }
}

impl Policy {
    /// The default waits of a configured destination. Together they cover a day.
    pub fn patient_retry() -> Vec<Span> {
        let minutes = [2, 10, 30, 60, 120, 240, 480, 600].map(Span::minutes);
        [5, 30].map(Span::seconds).into_iter().chain(minutes).collect()
    }

    pub fn check(&self) -> Result<(), Invalid> {
        check_lifetime("ttl", self.ttl)
    }

    /// The wait after that many failed attempts, if another is allowed.
    ///
    /// `chance` adds up to a tenth, so that deliveries which failed together come back apart.
    pub fn wait_after(&self, attempts: u32, chance: u64) -> Option<Span> {
        let Span(wait) = *self.retry.get(attempts.checked_sub(1)? as usize)?;
        Some(Span(wait + (chance % (wait as u64 / 10 + 1)) as i64))
    }

    pub fn lane_of(&self, submission: &Submission, to: &Target) -> Option<Name> {
        match self.order_by {
            // No order key holds a control character, so this lane is the digest's alone.
            _ if to.digest().is_some() => {
                let mailbox = to.identity().1.map(canonical).unwrap_or_default();
                let parts = [
                    to.recipient().unwrap_or_default(),
                    &mailbox,
                    submission.category.as_deref().unwrap_or_default(),
                ];
                Some(parts.join("\u{1f}").into())
            }
            _ if to.is_local() => None,
            OrderBy::OrderKey => submission.order_key.clone(),
            OrderBy::Queue => Some(Name::default()),
            OrderBy::Service => Some(submission.service.clone().unwrap_or_default()),
            OrderBy::Type => Some(submission.kind.clone()),
        }
    }
}

/// Every destination's policy.
#[derive(Debug, Clone)]
pub struct Policies {
    /// By destination.
    named: BTreeMap<Name, Policy>,
    default: Policy,
    for_posts: Policy,
}

impl Default for Policies {
    fn default() -> Self {
        Self::new(BTreeMap::new())
    }
}

impl Policies {
    pub fn new(queues: BTreeMap<String, Policy>) -> Self {
        let named = queues.into_iter().map(|(name, policy)| (Address::queue(&name).into(), policy));
        let for_posts = Policy { ttl: Some(Span::days(30)), ..Policy::default() };
        Self { named: named.collect(), default: Policy::default(), for_posts }
    }

    pub fn set(&mut self, destination: Name, policy: Policy) {
        self.named.insert(destination, policy);
    }

    pub fn of(&self, to: &Address) -> &Policy {
        match to.is_shared() {
            true => &self.for_posts,
            false => self.named.get(to.destination()).unwrap_or(&self.default),
        }
    }

    /// The destinations that exist before anything is sent.
    pub fn destinations(&self) -> impl Iterator<Item = Name> {
        self.named.keys().cloned().chain([crate::address::INBOX.into()])
    }
}
