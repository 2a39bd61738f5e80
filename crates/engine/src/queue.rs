//! A worker's two calls: pull and settle.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tidings_core::address::Address;
use tidings_core::claim::{Claim, Pull, Settle};
use tidings_core::delivery::{Event, Verdict};
use tidings_core::token::Token;
use tokio::sync::oneshot;

use crate::command::{BYTES_FOR_EACH_CHANGE, Command};
use crate::commit::{Commit, Leased};
use crate::committer::Request;
use crate::waiting_room::Waiter;
use crate::{Engine, Error, Result};

impl Engine {
    /// Leases ready deliveries, oldest timestamp first.
    pub async fn pull(&self, queue: &str, pull: Pull) -> Result<Vec<Leased>> {
        self.claim(address_of(queue)?, pull.try_into()?).await
    }

    /// `queue` is any destination that is pulled, as an address.
    pub(crate) async fn claim(&self, queue: Address, claim: Claim) -> Result<Vec<Leased>> {
        let _seat = self.shared.seats.clone().try_acquire_owned().map_err(|_| Error::Busy)?;
        let deadline = Instant::now() + Duration::from(claim.wait);
        let (caller, answer) = oneshot::channel();
        let waiter = Waiter { queue, claim, deadline, caller, _seat };
        self.requests.send(Request::Pull(waiter)).map_err(|_| Error::Stopped)?;
        answer.await.map_err(|_| Error::Stopped)?
    }

    /// Returns the tokens that no longer stand for a lease. Their answers changed nothing.
    pub async fn settle(&self, queue: &str, settle: Settle) -> Result<Vec<Token>> {
        self.submit(Answers {
            queues: [address_of(queue)?].into(),
            verdicts: settle.into_verdicts()?.into(),
        })
        .await
    }
}

fn address_of(queue: &str) -> Result<Address> {
    let address = Address::queue(queue);
    address.check("queue")?;
    Ok(address)
}

#[derive(Clone)]
pub struct Answers {
    /// A token of any other is stale.
    pub queues: Arc<[Address]>,
    pub verdicts: Arc<[(Token, Verdict)]>,
}

impl Command for Answers {
    type Answer = Vec<Token>;

    fn weight_bytes(&self) -> usize {
        self.verdicts.len() * BYTES_FOR_EACH_CHANGE
    }

    fn announce(&self, commit: &mut Commit) {
        self.verdicts.iter().for_each(|(token, _)| commit.set.want_delivery(token.delivery));
    }

    fn run(&self, commit: &mut Commit) -> Result<Vec<Token>> {
        let mut stale = Vec::new();
        let mut later = Vec::new();
        for &(token, ref verdict) in self.verdicts.iter() {
            let delivery = commit.set.delivery(token.delivery)?.filter(|one| {
                self.queues.iter().any(|queue| one.to.destination() == queue.as_str())
            });
            match delivery.map(|delivery| (delivery.rank, delivery.needs_ack)) {
                // Acks come first: one stands even if something ahead of it in its run failed.
                Some((_, false)) if matches!(verdict, Verdict::Ack(_)) => {
                    let applied = commit
                        .apply(token.delivery, Event::Settle { nonce: token.nonce, verdict })?;
                    stale.extend((!applied).then_some(token));
                }
                Some((rank, _)) => later.push((rank, token, verdict)),
                None => stale.push(token),
            }
        }
        // In lane order, so that what is behind a failure goes stale however it was listed, and the
        // sender gets its acks in that order.
        later.sort_by_key(|(rank, _, verdict)| (!matches!(verdict, Verdict::Ack(_)), *rank));
        commit.want_runs(&later.iter().map(|(_, token, _)| token.delivery).collect::<Vec<_>>())?;
        let acked = later.iter().filter(|(_, _, verdict)| matches!(verdict, Verdict::Ack(_)));
        commit.want_acks(acked.map(|(_, token, _)| token.delivery))?;
        for (_, token, verdict) in later {
            let applied = commit
                .apply_to_run(token.delivery, Event::Settle { nonce: token.nonce, verdict })?;
            stale.extend((!applied).then_some(token));
        }
        Ok(stale)
    }
}
