//! The one way in for messages.

use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};
use tidings_core::delivery::Delivery;
use tidings_core::invalid::Invalid;
use tidings_core::lane::Lane;
use tidings_core::message::Message;
use tidings_core::record::Key;
use tidings_core::stored::StoredMessage;
use tidings_core::submission::{Accepted, Submission};
use tidings_core::time::Timestamp;

use crate::command::{BYTES_FOR_EACH_CHANGE, Command};
use crate::commit::Commit;
use crate::{Engine, Error, Result};

impl Engine {
    /// Returns once the message is on disk.
    pub async fn send(&self, message: Message) -> Result<Accepted> {
        self.accept_each(Arc::new([self.submission(message)?])).await?.pop().ok_or(Error::Fault)?
    }

    /// Stores all of the messages or none. Answers in their order.
    pub async fn send_batch(&self, messages: Vec<Message>) -> Result<Vec<Accepted>> {
        let submissions = Submission::batch(messages, |message| self.submission(message))?.into();
        let answers = self.submit(Accept { submissions, is_whole: true }).await?;
        answers
            .into_iter()
            .enumerate()
            .map(|(index, answer)| answer.map_err(|error| error.in_batch(index)))
            .collect()
    }

    /// Stores those that can be stored. Answers for each, in their order.
    pub(crate) async fn accept_each(
        &self,
        submissions: Arc<[Submission]>,
    ) -> Result<Vec<Result<Accepted>>> {
        self.submit(Accept { submissions, is_whole: false }).await
    }

    pub(crate) fn submission(&self, message: Message) -> Result<Submission, Invalid> {
        Submission::completed(message, make_id, |message| self.shared.options.complete(message))
    }
}

pub fn make_id() -> Arc<str> {
    let mut buffer = uuid::Uuid::encode_buffer();
    Arc::from(&*uuid::Uuid::now_v7().hyphenated().encode_lower(&mut buffer))
}

struct Accept {
    submissions: Arc<[Submission]>,
    /// If one is refused, none is stored.
    is_whole: bool,
}

impl Command for Accept {
    type Answer = Vec<Result<Accepted>>;

    fn weight_bytes(&self) -> usize {
        self.submissions
            .iter()
            .map(|one| one.body.len() + one.to.len() * BYTES_FOR_EACH_CHANGE)
            .sum()
    }

    fn announce(&self, commit: &mut Commit) {
        let mut tallied = None;
        for submission in self.submissions.iter() {
            commit.set.want_id(&submission.id);
            for to in &submission.to {
                let destination = to.destination();
                if tallied.replace(destination) != Some(destination) {
                    commit.set.want_record(commit.set.tally_key(destination));
                }
                if let Some(key) = commit.policies.of(to).lane_of(submission, to) {
                    commit.set.want_record(Key::lane(destination, &key));
                }
                commit.want_address(to);
            }
        }
    }

    fn run(&self, commit: &mut Commit) -> Result<Self::Answer> {
        let answers = self.judge(commit)?;
        if self.is_whole && answers.iter().any(Result::is_err) {
            return Ok(answers);
        }
        for (submission, answer) in self.submissions.iter().zip(&answers) {
            if answer.as_ref().is_ok_and(|accepted| !accepted.duplicate) {
                store(commit, submission)?;
            }
        }
        Ok(answers)
    }
}

impl Accept {
    /// Changes nothing, so that a refusal leaves no part of a batch behind.
    fn judge(&self, commit: &mut Commit) -> Result<Vec<Result<Accepted>>> {
        let mut earlier: HashMap<&str, u64> = HashMap::with_capacity(self.submissions.len());
        let mut answers = Vec::with_capacity(self.submissions.len());
        for Submission { id, fingerprint, objection, .. } in self.submissions.iter() {
            let stored = commit.set.head_by_id(id)?.map(|head| head.fingerprint);
            answers.push(match (stored.or_else(|| earlier.get(&**id).copied()), objection) {
                (Some(original), _) if original == *fingerprint => {
                    Ok(Accepted { id: id.clone(), duplicate: true })
                }
                (Some(_), _) => Err(Error::Conflict { id: id.clone(), index: None }),
                (None, Some(objection)) => Err(Error::Invalid(*objection.clone())),
                (None, None) => {
                    earlier.insert(id, *fingerprint);
                    Ok(Accepted { id: id.clone(), duplicate: false })
                }
            });
        }
        Ok(answers)
    }
}

fn store(commit: &mut Commit, submission: &Submission) -> Result<()> {
    let (number, now) = (commit.numbers(submission.to.len()), commit.now);
    let timestamp = match submission.timestamp {
        Some(timestamp) => timestamp,
        None => default_timestamp(commit, submission)?,
    };
    commit.set.add_message(StoredMessage::new(submission, number, timestamp));
    for (index, to) in submission.to.iter().enumerate() {
        let mut delivery =
            Delivery::new(submission, number, index, timestamp, commit.policies.of(to), now);
        if let Some(key) = delivery.lane_key() {
            let lane = commit.set.edit_record::<Lane>(&key)?;
            lane.admit(&mut delivery, submission.timestamp.is_none());
        }
        commit.add_delivery(delivery)?;
    }
    Ok(())
}

/// The time of accept, but not below the last default of a destination or lane that it goes to.
fn default_timestamp(commit: &mut Commit, submission: &Submission) -> Result<Timestamp> {
    let mut timestamp = Timestamp(commit.now.0);
    for to in submission.to.iter().filter(|to| !to.is_local()) {
        timestamp =
            timestamp.max(commit.tally(to.destination())?.timestamp_floor().unwrap_or(timestamp));
        if let Some(key) = commit.policies.of(to).lane_of(submission, to)
            && let Some(lane) = commit.set.record::<Lane>(&Key::lane(to.destination(), &key))?
        {
            timestamp = timestamp.max(lane.last_default_timestamp());
        }
    }
    for to in submission.to.iter().filter(|to| !to.is_local()) {
        commit.tally(to.destination())?.note_default_timestamp(timestamp);
    }
    Ok(timestamp)
}
