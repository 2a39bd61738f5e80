//! What has become of each message, to check that none is lost or handled twice.

use anyhow::{Context, Result, ensure};

const FOREIGN: &str = "the queue holds a message that is not of this run";

#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Unseen,
    /// It was pulled behind a failure in its lane, and will come again.
    PassedOver,
    Failed,
    Acked,
}

pub struct Ledger {
    fates: Vec<Fate>,
    /// How many messages have each fate.
    counts: [u32; 4],
    pub failed_attempts: u64,
}

impl Ledger {
    pub fn new(messages: u32) -> Self {
        let fates = vec![Fate::Unseen; messages as usize];
        Self { fates, counts: [messages, 0, 0, 0], failed_attempts: 0 }
    }

    pub fn count(&self, fate: Fate) -> u32 {
        self.counts[fate as usize]
    }

    /// Returns the message's number, and its fate until now.
    pub fn note(&mut self, number: Option<u32>, fate: Fate) -> Result<(u32, Fate)> {
        let number = number.context(FOREIGN)?;
        let before = std::mem::replace(self.fates.get_mut(number as usize).context(FOREIGN)?, fate);
        ensure!(before != Fate::Acked, "a message arrived twice");
        self.counts[before as usize] -= 1;
        self.counts[fate as usize] += 1;
        self.failed_attempts += u64::from(fate == Fate::Failed);
        Ok((number, before))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_may_come_again_only_until_it_is_acked() {
        let mut ledger = Ledger::new(1);
        for fate in [Fate::PassedOver, Fate::Failed, Fate::Acked] {
            ledger.note(Some(0), fate).unwrap();
        }
        assert_eq!((ledger.count(Fate::Acked), ledger.count(Fate::Failed)), (1, 0));
        assert!(ledger.note(Some(0), Fate::Acked).is_err());
        assert!(ledger.note(Some(1), Fate::Acked).is_err());
    }
}
