//! Gathers single sends into batches, and repeats them until Tidings confirms.

use std::time::Duration;

use tidings_core::limits::{BATCH_DELIVERIES_MAX, REQUEST_BYTES_MAX};
use tokio::sync::{mpsc, oneshot};

use crate::backoff::Backoff;
use crate::{Accepted, Backend, Error, Message, Result};

const QUEUED_MAX: usize = 4_096;
/// Well under the limit, so that one batch does not hold up the next for long.
const BATCH_BYTES: usize = REQUEST_BYTES_MAX / 4;

/// Clones share one queue, and its messages are stored in the order in which they joined it.
#[derive(Debug, Clone)]
pub struct Sender {
    queue: mpsc::Sender<Queued>,
    deadline: Duration,
}

type Caller = oneshot::Sender<Result<Accepted>>;

struct Queued {
    message: Message,
    bytes: usize,
    caller: Caller,
}

impl Sender {
    /// Call this inside a Tokio runtime. Its task ends when the last clone is dropped.
    pub fn new(backend: impl Backend) -> Self {
        let (queue, queued) = mpsc::channel(QUEUED_MAX);
        tokio::spawn(send_queued(backend, queued));
        Self { queue, deadline: Duration::from_secs(60) }
    }

    /// How long each [`send`](Self::send) keeps trying. Default: a minute.
    pub fn deadline(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    /// Returns once the message is on disk. If an answer was lost on the way, the message is
    /// reported as a `duplicate` of itself.
    pub async fn send(&self, mut message: Message) -> Result<Accepted> {
        // With an id, a repeat doubles nothing.
        message.id.take_if(|id| id.is_empty());
        let id = message.id.get_or_insert_with(|| uuid::Uuid::now_v7().to_string()).clone();
        let bytes = serde_json::to_vec(&message).map_or(0, |json| json.len());
        let (caller, answer) = oneshot::channel();
        let confirmed = async {
            self.queue.send(Queued { message, bytes, caller }).await.ok()?;
            answer.await.ok()
        };
        let answer = tokio::time::timeout(self.deadline, confirmed).await;
        answer.ok().flatten().unwrap_or(Err(Error::Unconfirmed { id }))
    }
}

/// What arrives while one batch is on its way forms the next.
async fn send_queued(backend: impl Backend, mut queue: mpsc::Receiver<Queued>) {
    let mut waiting = Vec::new();
    while !waiting.is_empty() || queue.recv_many(&mut waiting, QUEUED_MAX).await > 0 {
        let (mut deliveries, mut bytes) = (0, 0);
        let fitting = waiting.iter().take_while(|one| {
            deliveries += one.message.deliveries_max();
            bytes += one.bytes;
            deliveries <= BATCH_DELIVERIES_MAX && bytes <= BATCH_BYTES
        });
        let count = fitting.count().max(1);
        let batch = waiting.drain(..count).map(|one| (one.message, one.caller)).collect();
        send_batch(&backend, batch).await;
    }
}

/// A refused batch is halved until each message at fault stands alone.
async fn send_batch(backend: &impl Backend, batch: Vec<(Message, Caller)>) {
    let mut parts = vec![batch];
    let mut backoff = Backoff::default();
    while let Some(part) = parts.pop() {
        let (messages, mut callers): (Vec<_>, Vec<_>) =
            part.into_iter().filter(|(_, caller)| !caller.is_closed()).unzip();
        if messages.is_empty() {
            continue;
        }
        match backend.send_batch(&messages).await {
            Ok(results) => {
                for (caller, accepted) in callers.into_iter().zip(results) {
                    let _ = caller.send(Ok(accepted));
                }
            }
            Err(error) if error.is_transient() => {
                backoff.wait_after(&error).await;
                parts.push(messages.into_iter().zip(callers).collect());
            }
            Err(Error::Refused(problem)) if matches!(problem.status, 401 | 403) => {
                for caller in callers {
                    let _ = caller.send(Err(Error::Refused(problem.clone())));
                }
            }
            Err(error) if callers.len() == 1 => {
                let _ = callers.remove(0).send(Err(error));
            }
            Err(_) => {
                let mut first: Vec<_> = messages.into_iter().zip(callers).collect();
                let second = first.split_off(first.len() / 2);
                parts.extend([second, first]);
            }
        }
    }
}
