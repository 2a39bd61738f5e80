//! The messages a peer is sent, and the check that each comes back once.

use anyhow::{Context, Result, ensure};
use clap::{Args, builder::RangedU64ValueParser};

/// A body starts with its sequence number, padded to this many digits.
const DIGITS: usize = 10;

#[derive(Args, Clone, Copy)]
pub struct Load {
    /// How many messages to send.
    #[arg(long, default_value_t = 1_000_000, value_parser = between(1, 100_000_000))]
    pub messages: usize,
    /// The size of each body.
    #[arg(long, default_value_t = 256, value_parser = between(DIGITS as u64, 1_000_000))]
    pub body_bytes: usize,
    /// The most messages sent and not yet confirmed.
    #[arg(long, default_value_t = 2_000, value_parser = between(1, 1_000_000))]
    pub in_flight: usize,
}

fn between(min: u64, max: u64) -> RangedU64ValueParser<usize> {
    (min..=max).into()
}

impl Load {
    pub fn bodies(self) -> impl Iterator<Item = Vec<u8>> {
        // Slicing one pool keeps the random generator from taking the server's CPU.
        let pool: Vec<u8> = (0..1 << 20).map(|_| fastrand::alphanumeric() as u8).collect();
        (0..self.messages).map(move |sequence| {
            let start = fastrand::usize(..=pool.len() - self.body_bytes);
            let mut body = pool[start..start + self.body_bytes].to_vec();
            body[..DIGITS].copy_from_slice(format!("{sequence:0DIGITS$}").as_bytes());
            body
        })
    }
}

/// Which messages have arrived.
pub struct Arrivals {
    seen: Vec<bool>,
    missing: usize,
    body_bytes: usize,
}

impl Arrivals {
    pub fn new(load: Load) -> Self {
        Self {
            seen: vec![false; load.messages],
            missing: load.messages,
            body_bytes: load.body_bytes,
        }
    }

    pub fn record(&mut self, body: &[u8]) -> Result<()> {
        ensure!(body.len() == self.body_bytes, "a body arrived with {} bytes", body.len());
        let sequence: usize =
            str::from_utf8(&body[..DIGITS])?.parse().context("no sequence number")?;
        let seen = self
            .seen
            .get_mut(sequence)
            .with_context(|| format!("message {sequence} was never sent"))?;
        ensure!(!*seen, "message {sequence} arrived twice");
        *seen = true;
        self.missing -= 1;
        Ok(())
    }

    pub fn complete(&self) -> bool {
        self.missing == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_message_must_arrive_exactly_once() {
        let load = Load { messages: 2, body_bytes: 16, in_flight: 1 };
        let bodies: Vec<_> = Load { messages: 3, ..load }.bodies().collect();
        let mut arrivals = Arrivals::new(load);

        arrivals.record(&bodies[1]).unwrap();
        assert!(arrivals.record(&bodies[1]).is_err(), "repeated");
        assert!(arrivals.record(&bodies[2]).is_err(), "never sent");
        assert!(arrivals.record(&bodies[0][..4]).is_err(), "cut short");
        assert!(!arrivals.complete());
        arrivals.record(&bodies[0]).unwrap();
        assert!(arrivals.complete());
    }
}
