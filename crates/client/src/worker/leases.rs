//! Keeps a worker's leases alive, and sends its answers in batches.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tidings_core::limits::SETTLE_TOKENS_MAX;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout};

use super::Shift;
use crate::backoff::Backoff;
use crate::{Backend, Error, Failure, Result, Settle, Span, Token};

const ANSWERS_MAX: usize = 1_000;
/// How long a worker that is stopping waits for a server to take its answers.
const LAST_SETTLE_WAIT: Duration = Duration::from_secs(10);

pub enum Answer {
    Ack(Token),
    Retry(Failure),
    Reject(Failure),
    Release(Token),
}

pub fn channel() -> (mpsc::Sender<Answer>, mpsc::Receiver<Answer>) {
    mpsc::channel(ANSWERS_MAX)
}

pub struct Leases {
    pub length: Span,
    /// When each runs out.
    held: Mutex<HashMap<Token, Instant>>,
}

impl Leases {
    pub fn new(length: Span) -> Self {
        Self { length, held: Mutex::default() }
    }

    pub fn add(&self, tokens: impl Iterator<Item = Token>) {
        let until = Instant::now() + self.length.into();
        self.held.lock().extend(tokens.map(|token| (token, until)));
    }

    /// If not, another worker may have the delivery by now.
    pub fn holds(&self, token: Token) -> bool {
        self.held.lock().get(&token).is_some_and(|&until| Instant::now() < until)
    }

    /// Moves answers into a request. Their leases are renewed no more.
    fn close(&self, answers: impl Iterator<Item = Answer>, settle: &mut Settle) {
        let mut held = self.held.lock();
        for answer in answers {
            let (Answer::Ack(token)
            | Answer::Release(token)
            | Answer::Retry(Failure { token, .. })
            | Answer::Reject(Failure { token, .. })) = answer;
            held.remove(&token);
            match answer {
                Answer::Ack(token) => settle.ack.get_or_insert_default().push(token),
                Answer::Retry(failure) => settle.retry.get_or_insert_default().push(failure),
                Answer::Reject(failure) => settle.reject.get_or_insert_default().push(failure),
                Answer::Release(token) => settle.release.get_or_insert_default().push(token),
            }
        }
    }
}

/// Runs until nothing can answer any more. What is answered during one call goes into the next.
pub async fn settle_and_renew<B: Backend>(
    shift: Arc<Shift<B>>,
    mut answered: mpsc::Receiver<Answer>,
) {
    let renewal_wait = Duration::from(shift.leases.length) / 3;
    let mut renew_at = Instant::now() + renewal_wait;
    let mut answers = Vec::new();
    loop {
        tokio::select! {
            count = answered.recv_many(&mut answers, ANSWERS_MAX) => if count == 0 { return },
            () = sleep_until(renew_at) => {}
        }
        let mut outcome = Ok(());
        if !answers.is_empty() {
            let mut settle = Settle::default();
            shift.leases.close(answers.drain(..), &mut settle);
            outcome = insist(&shift, &settle).await.map(drop);
        }
        if outcome.is_ok() && Instant::now() >= renew_at {
            renew_at = Instant::now() + renewal_wait;
            outcome = renew(&shift).await.or_else(|error| match error {
                Error::Unsettled => Ok(()),
                error => Err(error),
            });
        }
        match outcome {
            Ok(()) => {}
            // Handlers may still be running, and the server back by the time they answer.
            Err(error @ Error::Unsettled) => shift.fail(error),
            Err(error) => return shift.fail(error),
        }
    }
}

async fn renew<B: Backend>(shift: &Shift<B>) -> Result<()> {
    let tokens: Vec<Token> = shift.leases.held.lock().keys().copied().collect();
    for tokens in tokens.chunks(SETTLE_TOKENS_MAX) {
        let until = Instant::now() + shift.leases.length.into();
        let settle = Settle { extend: Some(tokens.to_vec()), ..Settle::default() };
        let stale = insist(shift, &settle).await?;
        let mut held = shift.leases.held.lock();
        held.extend(tokens.iter().map(|&token| (token, until)));
        for token in &stale {
            held.remove(token);
        }
    }
    Ok(())
}

/// Repeats a settle through an outage, which is safe. Returns the stale tokens.
async fn insist<B: Backend>(shift: &Shift<B>, settle: &Settle) -> Result<Vec<Token>> {
    let settled = async {
        let mut backoff = Backoff::default();
        loop {
            match shift.backend.settle(&shift.queue, settle).await {
                Err(error) if error.is_transient() => backoff.wait_after(&error).await,
                outcome => return outcome,
            }
        }
    };
    let mut settled = std::pin::pin!(settled);
    match shift.stopping.run_until_cancelled(&mut settled).await {
        Some(outcome) => outcome,
        None => timeout(LAST_SETTLE_WAIT, settled).await.unwrap_or(Err(Error::Unsettled)),
    }
}
