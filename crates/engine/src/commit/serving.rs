//! Hands ready deliveries to the pulls that want them.

use indexmap::IndexMap;
use tidings_core::Name;
use tidings_core::address::Address;
use tidings_core::claim::Claim;
use tidings_core::delivery::{Event, Lease, Verdict};
use tidings_core::index::{Entry, List, Order, Scan};
use tidings_core::lane::Lane;
use tidings_core::number::Number;
use tidings_core::record::Key;
use tidings_core::stored::{Damaged, StoredMessage};
use tidings_core::time::Time;
use tidings_core::token::Token;
use tidings_store::Result;

use super::lanes::list_of;
use super::{Addressee, Commit};
use crate::reading::{Union, numbers, read_unions, referred};

/// One commit hands out about this much, and the next follows at once.
pub(super) const DELIVERIES_MAX: usize = 4_000;
pub(super) const BYTES_MAX: usize = 16 << 20;

/// A delivery in a worker's hands.
#[derive(Debug, Clone)]
pub struct Leased {
    pub token: Token,
    pub attempt: u32,
    /// Its lane delivered a later timestamp within the last minute.
    pub late: bool,
    pub message: StoredMessage,
    pub to: Address,
    pub lane: Option<Name>,
    pub accepted_at: Time,
    pub due_at: Time,
    /// `None` if its address was given with no terms.
    pub addressee: Option<Box<Addressee>>,
}

pub enum Serving {
    Served(Vec<Leased>),
    /// Others took what this commit looked at, and there may be more.
    TryAgain,
    Nothing,
}

/// The pulls that ask one queue for the same types, and so share a scan.
struct Demand<'a> {
    queue: &'a Address,
    types: &'a [Name],
    /// Positions among all the pulls.
    pulls: Vec<usize>,
    limit: usize,
    /// In rank order.
    candidates: Vec<Entry>,
}

impl Commit<'_> {
    /// Answers in the order of `pulls`.
    pub fn serve(&mut self, pulls: &[(&Address, &Claim)]) -> Result<Vec<Serving>> {
        let mut servings: Vec<Serving> = pulls.iter().map(|_| Serving::Nothing).collect();
        let mut demands = self.demands(pulls)?;
        if demands.is_empty() {
            return Ok(servings);
        }
        self.find_ready(&mut demands)?;
        let mut room = DELIVERIES_MAX;
        demands.retain(|demand| {
            let has_room = room > 0;
            room = room.saturating_sub(demand.candidates.len());
            if !has_room {
                demand.pulls.iter().for_each(|&pull| servings[pull] = Serving::TryAgain);
            }
            has_room
        });
        self.find_followers(&mut demands)?;

        let mut bytes = 0;
        let mut leases = Vec::new();
        for demand in &demands {
            let mut candidates = self.in_complete_lanes(numbers(&demand.candidates))?;
            let found = candidates.len();
            self.gate(&candidates)?;
            // These pulls want the same, so once one gets nothing the rest would too.
            let mut is_exhausted = false;
            for &pull in &demand.pulls {
                if bytes < BYTES_MAX && !is_exhausted {
                    let tokens =
                        self.lease(demand.queue, pulls[pull].1, &mut candidates, &mut bytes)?;
                    is_exhausted = tokens.is_empty();
                    leases.extend(tokens.into_iter().map(|token| (pull, token)));
                }
                if bytes >= BYTES_MAX || candidates.len() < found {
                    servings[pull] = Serving::TryAgain;
                }
            }
        }
        self.gather_digests(&mut leases)?;
        self.attach_messages(&leases, &mut servings)?;
        Ok(servings)
    }

    fn demands<'p>(&mut self, pulls: &[(&'p Address, &'p Claim)]) -> Result<Vec<Demand<'p>>> {
        let mut demands = IndexMap::<_, _, foldhash::fast::RandomState>::default();
        pulls.iter().for_each(|(queue, _)| self.set.want_record(Key::pause(queue.destination())));
        for (position, &(queue, claim)) in pulls.iter().enumerate() {
            if !self.is_paused(queue.destination())? {
                let types = claim.types.as_slice();
                let new =
                    || Demand { queue, types, pulls: Vec::new(), limit: 0, candidates: Vec::new() };
                let demand = demands.entry((queue, types)).or_insert_with(new);
                demand.pulls.push(position);
                demand.limit = DELIVERIES_MAX.min(demand.limit + claim.max);
            }
        }
        Ok(demands.into_values().collect())
    }

    fn find_ready(&mut self, demands: &mut [Demand]) -> Result<()> {
        let unions = demands.iter().map(|&Demand { queue, types, limit, .. }| {
            let destination = queue.destination();
            let lists = match types {
                [] => vec![List::Ready { destination }],
                types => types.iter().map(|kind| List::ReadyOfType { destination, kind }).collect(),
            };
            Union { lists, range: Entry::MIN..=Entry::MAX, order: Order::Ascending, limit }
        });
        let found = read_unions(self.set.lists()?, &unions.collect::<Vec<_>>())?;
        for (demand, ready) in demands.iter_mut().zip(found) {
            demand.candidates = ready.entries;
        }
        Ok(())
    }

    /// Adds what waits behind each lane's head, so that a pull can take a run.
    fn find_followers(&mut self, demands: &mut [Demand]) -> Result<()> {
        self.want_candidates(demands);
        let mut lanes = Vec::new();
        for (index, demand) in demands.iter().enumerate() {
            let heads = self.heads_with_followers(&demand.candidates)?;
            // A follower that ranks after a full set of ready deliveries would not be taken.
            let last = demand.candidates.get(demand.limit - 1).copied().unwrap_or(Entry::MAX);
            let limit = (demand.limit * 4 / heads.len().max(1)).min(demand.limit);
            let ranges =
                heads.into_iter().map(|(lane, head)| (lane, head.step(Order::Ascending)..=last));
            lanes.extend(
                ranges.filter(|(_, range)| !range.is_empty()).map(|lane| (index, lane, limit)),
            );
        }
        if lanes.is_empty() {
            return Ok(());
        }
        let scans = lanes.iter().map(|(_, (lane, range), limit)| Scan {
            list: list_of(lane),
            range: range.clone(),
            order: Order::Ascending,
            limit: *limit,
        });
        let found = self.set.lists()?.scan(&scans.collect::<Vec<_>>())?;
        let mut followers = vec![Vec::new(); demands.len()];
        for ((index, ..), entries) in lanes.iter().zip(found) {
            followers[*index].extend(entries);
        }
        for (demand, mut followers) in demands.iter_mut().zip(followers) {
            followers.sort_unstable();
            demand.candidates.extend(followers.into_iter().take(demand.limit));
            demand.candidates.sort();
        }
        self.want_candidates(demands);
        Ok(())
    }

    fn want_candidates(&mut self, demands: &[Demand]) {
        let candidates = demands.iter().flat_map(|demand| &demand.candidates);
        candidates.for_each(|entry| self.set.want_delivery(entry.number));
    }

    fn heads_with_followers(&mut self, ready: &[Entry]) -> Result<Vec<(Key, Entry)>> {
        let mut heads = Vec::new();
        for &entry in ready {
            let head = referred(self.set.delivery(entry.number)?)?;
            if let Some(key) = head.lane_key().filter(|_| !head.is_in_digest())
                && self.set.record(&key)?.is_some_and(Lane::has_followers)
            {
                heads.push((key, entry));
            }
        }
        Ok(heads)
    }

    /// While timers lag, a lane that they may still add to is held back.
    fn in_complete_lanes(&mut self, candidates: Vec<Number>) -> Result<Vec<Number>> {
        if self.timers_are_done == Some(true) {
            return Ok(candidates);
        }
        let (mut kept, now) = (Vec::new(), self.now);
        for number in candidates {
            if !self.lane_of(number)?.is_some_and(|lane| lane.may_lack_one_due(now))
                || self.are_timers_done()?
            {
                kept.push(number);
            }
        }
        Ok(kept)
    }

    /// Leases to one pull, and drops from `candidates` what is no longer waiting.
    fn lease(
        &mut self,
        queue: &Address,
        claim: &Claim,
        candidates: &mut Vec<Number>,
        bytes: &mut usize,
    ) -> Result<Vec<Token>> {
        let now = self.now;
        let deliveries = self.set.deliveries(candidates)?;
        let chosen = claim.choose(&deliveries, self.policies.of(queue), now);
        *bytes +=
            chosen.iter().map(|&position| deliveries[position].body_bytes as usize).sum::<usize>();
        let mut is_gone: Vec<bool> =
            deliveries.iter().map(|one| !one.state.is_waiting() || one.is_past_ttl(now)).collect();
        // Timers may lag behind a large backlog, and must not leave the expired in a pull's way.
        for (&number, _) in candidates.iter().zip(&is_gone).filter(|(_, is_gone)| **is_gone) {
            self.apply(number, Event::Tick)?;
        }
        let nonce = fastrand::u32(..);
        let lease = Lease {
            nonce,
            until: now + claim.lease,
            length: claim.lease,
            shared: chosen.len() > 1,
        };
        let mut tokens = Vec::with_capacity(chosen.len());
        for position in chosen {
            self.apply(candidates[position], Event::Lease(lease))?;
            tokens.push(Token { delivery: candidates[position], nonce });
            is_gone[position] = true;
        }
        let mut is_gone = is_gone.into_iter();
        candidates.retain(|_| is_gone.next() == Some(false));
        Ok(tokens)
    }

    /// A message that is damaged goes to the dead list in place of the worker.
    fn attach_messages(
        &mut self,
        leases: &[(usize, Token)],
        servings: &mut [Serving],
    ) -> Result<()> {
        if leases.is_empty() {
            return Ok(());
        }
        let leased: Vec<Number> = leases.iter().map(|(_, token)| token.delivery).collect();
        let wanted: Vec<Number> =
            self.set.deliveries(&leased)?.iter().map(|one| one.message).collect();
        for (&(pull, token), message) in leases.iter().zip(self.set.messages(&wanted)?) {
            let Some(message) = message.filter(|message| message.body().is_ok()) else {
                tracing::error!(delivery = %token.delivery, "{Damaged}");
                let verdict = &Verdict::Reject(Damaged.to_string());
                self.apply_to_run(token.delivery, Event::Settle { nonce: token.nonce, verdict })?;
                continue;
            };
            let delivery = referred(self.set.delivery(token.delivery)?)?;
            if !delivery.state.is_leased() {
                continue;
            }
            let (attempt, timestamp, due_at) =
                (delivery.attempts, delivery.rank.timestamp, delivery.due_at);
            let (to, lane, accepted_at) =
                (delivery.to.clone(), delivery.lane.clone(), delivery.created_at);
            let now = self.now;
            let late =
                self.lane_of(token.delivery)?.is_some_and(|lane| lane.is_late(timestamp, now));
            let addressee = self.addressee(token.delivery)?;
            let leased =
                Leased { token, attempt, late, message, to, lane, accepted_at, due_at, addressee };
            match &mut servings[pull] {
                Serving::Served(all) => all.push(leased),
                serving => *serving = Serving::Served(vec![leased]),
            }
        }
        Ok(())
    }
}
