//! What a worker asks for, and which deliveries it gets.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Name;
use crate::delivery::{Delivery, Hold, State, Verdict};
use crate::invalid::{Invalid, check_count, check_name, check_range};
use crate::limits::{
    ANSWER_BYTES_MAX, ERROR_BYTES_MAX, IDS_MAX, LEASE_MAX, PULL_MAX, SETTLE_TOKENS_MAX, WAIT_MAX,
};
use crate::policy::Policy;
use crate::text::shorten;
use crate::time::{Span, Time};
use crate::token::Token;

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with any of max, wait, lease and types")]
pub struct Pull {
    /// How many deliveries at most, up to 1,000. Default: 100.
    pub max: Option<usize>,
    /// How long to wait for the first one, up to 5 minutes. Default: not at all.
    pub wait: Option<Span>,
    /// How long the worker has to answer, up to 12 hours. Default: 30 seconds.
    pub lease: Option<Span>,
    /// Only messages of these types. Default: all.
    pub types: Option<Vec<String>>,
}

/// A valid pull, with its defaults filled in.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Claim {
    pub max: usize,
    pub wait: Span,
    pub lease: Span,
    /// Sorted. Empty for all.
    pub types: Vec<Name>,
}

impl TryFrom<Pull> for Claim {
    type Error = Invalid;

    fn try_from(pull: Pull) -> Result<Self, Invalid> {
        let mut types: Vec<Name> = pull.types.into_iter().flatten().map(Name::from).collect();
        check_count("types", types.len(), IDS_MAX)?;
        types.iter().try_for_each(|kind| check_name("types", kind))?;
        // Protobuf's names for them would match nothing, in silence.
        let is_enum_name = |kind: &&Name| {
            ["TEXT_MESSAGE", "BINARY_MESSAGE", "CUSTOM_EVENT", "IMAGE_MESSAGE"]
                .contains(&kind.as_str())
        };
        if let Some(kind) = types.iter().find(is_enum_name) {
            return Err(Invalid::new(
                "types",
                format!("write text, binary, event or image, not {kind}"),
            ));
        }
        types.sort();
        types.dedup();
        Ok(Self {
            max: check_range("max", pull.max.unwrap_or(100), 1..=PULL_MAX)?,
            wait: check_wait(pull.wait)?,
            lease: check_range(
                "lease",
                pull.lease.unwrap_or(Span::seconds(30)),
                Span(1)..=LEASE_MAX,
            )?,
            types,
        })
    }
}

pub fn check_wait(wait: Option<Span>) -> Result<Span, Invalid> {
    check_range("wait", wait.unwrap_or_default(), Span::ZERO..=WAIT_MAX)
}

impl Claim {
    /// Chooses from `candidates`, which are in rank order: ready deliveries, and behind each
    /// lane's head an unbroken stretch of that lane. Returns their positions.
    pub fn choose(&self, candidates: &[&Delivery], policy: &Policy, now: Time) -> Vec<usize> {
        let mut chosen = Vec::new();
        let mut bytes = 0;
        // For each lane met so far, whether this pull's run of it is unbroken.
        let mut runs: HashMap<&str, bool> = HashMap::new();
        let mut behind_open_window = false;
        for (position, delivery) in candidates.iter().enumerate() {
            let State::Waiting { hold, is_head } = delivery.state else { continue };
            let lane = delivery.lane.as_deref();
            let is_next = match lane {
                Some(lane) => is_head || runs.get(lane) == Some(&true),
                None => !behind_open_window,
            };
            behind_open_window |= lane.is_none() && matches!(hold, Some(Hold::ReorderWindow(_)));
            let is_suspect = delivery.is_suspect(policy);
            let is_taken = is_next
                && hold.is_none()
                && !delivery.is_past_ttl(now)
                && (self.types.is_empty() || self.types.binary_search(&delivery.kind).is_ok())
                && (!is_suspect || chosen.is_empty());
            if let Some(lane) = lane {
                runs.insert(lane, is_taken);
            }
            if is_taken {
                chosen.push(position);
                bytes += delivery.body_bytes as usize;
                if is_suspect || chosen.len() == self.max || bytes >= ANSWER_BYTES_MAX {
                    break;
                }
            }
        }
        chosen
    }
}

/// Splits a pull into what must be handled in order: one run for each lane, and one for each
/// delivery that is in none.
pub fn into_runs<T>(pulled: Vec<T>, lane_of: impl Fn(&T) -> Option<&str>) -> Vec<Vec<T>> {
    let mut runs: Vec<Vec<T>> = Vec::new();
    let mut positions: HashMap<Name, usize> = HashMap::new();
    for delivery in pulled {
        let end = runs.len();
        let position =
            lane_of(&delivery).map_or(end, |lane| *positions.entry(lane.into()).or_insert(end));
        match runs.get_mut(position) {
            Some(run) => run.push(delivery),
            None => runs.push(vec![delivery]),
        }
    }
    runs
}

/// A worker's answers.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(
    deny_unknown_fields,
    expecting = "an object with any of ack, retry, reject, extend and release"
)]
pub struct Settle {
    /// Done.
    pub ack: Option<Vec<Token>>,
    /// Failed: try again after the queue's next wait.
    pub retry: Option<Vec<Failure>>,
    /// Failed for good: straight to dead.
    pub reject: Option<Vec<Failure>>,
    /// Still working: renew the lease for as long again.
    pub extend: Option<Vec<Token>>,
    /// Not started: give it back, and spend no attempt.
    pub release: Option<Vec<Token>>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with token, and error if there is one")]
pub struct Failure {
    pub token: Token,
    /// Shown in the send log.
    pub error: Option<String>,
}

impl Failure {
    fn into_parts(self) -> (Token, String) {
        let error = self.error.as_deref().unwrap_or("the worker gave no reason");
        (self.token, shorten(error, ERROR_BYTES_MAX).into_owned())
    }
}

impl Settle {
    pub fn into_verdicts(self) -> Result<Vec<(Token, Verdict)>, Invalid> {
        let failures =
            |list: Option<Vec<Failure>>| list.into_iter().flatten().map(Failure::into_parts);
        let acks = self.ack.into_iter().flatten().map(|token| (token, Verdict::Ack(None)));
        let retries = failures(self.retry)
            .map(|(token, error)| (token, Verdict::Retry { error, after: Span::ZERO }));
        let rejects = failures(self.reject).map(|(token, error)| (token, Verdict::Reject(error)));
        let extensions = self.extend.into_iter().flatten().map(|token| (token, Verdict::Extend));
        let releases = self.release.into_iter().flatten().map(|token| (token, Verdict::Return));
        let verdicts: Vec<_> =
            acks.chain(retries).chain(rejects).chain(extensions).chain(releases).collect();
        check_count("tokens", verdicts.len(), SETTLE_TOKENS_MAX).map(|()| verdicts)
    }
}
