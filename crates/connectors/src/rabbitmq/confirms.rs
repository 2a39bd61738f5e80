//! Works out what became of each message of a batch.
//!
//! The broker returns an unroutable message, and then acks it. lapin queues the returns, and gives
//! the oldest to whichever confirm completes next, which may be another message's.

use std::collections::HashSet;

/// A message's id and routing key. One message can go to several keys.
pub type Label<'a> = (&'a str, &'a str);

pub struct Confirm<'a> {
    pub is_ack: bool,
    pub carries: Option<Label<'a>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Taken,
    Returned,
    Nacked,
    Unknown,
}

/// `batch` is all that was in flight on the channel. A publish that failed has no confirm.
pub fn fates(batch: &[(Label, Option<Confirm>)]) -> Vec<Fate> {
    let confirms = || batch.iter().map(|(_, confirm)| confirm.as_ref());
    let returned: HashSet<_> = confirms().filter_map(|confirm| confirm?.carries).collect();
    let is_complete = confirms().all(|confirm| confirm.is_some());
    let fate = |(label, confirm): &(Label, Option<Confirm>)| match confirm {
        _ if returned.contains(label) => Fate::Returned,
        Some(Confirm { is_ack: false, .. }) => Fate::Nacked,
        // Its own return cannot be stuck in lapin's queue: that is empty now, or was at its ack.
        Some(Confirm { carries, .. }) if is_complete || carries.is_none() => Fate::Taken,
        _ => Fate::Unknown,
    };
    batch.iter().map(fate).collect()
}

#[cfg(test)]
mod tests {
    use super::Fate::*;
    use super::*;

    const A: Label = ("a", "key");
    const A_ELSEWHERE: Label = ("a", "other");
    const B: Label = ("b", "key");

    fn ack(carries: Option<Label>) -> Option<Confirm> {
        Some(Confirm { is_ack: true, carries })
    }

    #[test]
    fn a_return_counts_against_its_own_message_and_key_whichever_confirm_carries_it() {
        let batch = [(A, ack(Some(A_ELSEWHERE))), (A_ELSEWHERE, ack(None)), (B, ack(None))];
        assert_eq!(fates(&batch), [Taken, Returned, Taken]);
    }

    #[test]
    fn in_a_batch_cut_short_an_ack_counts_only_if_no_return_was_waiting() {
        let batch = [(A, ack(None)), (A_ELSEWHERE, None), (B, ack(Some(A_ELSEWHERE)))];
        assert_eq!(fates(&batch), [Taken, Returned, Unknown]);
    }

    #[test]
    fn a_nack_or_no_confirm_is_never_a_success() {
        let nack = Some(Confirm { is_ack: false, carries: None });
        assert_eq!(fates(&[(A, nack), (B, None)]), [Nacked, Unknown]);
    }
}
