//! The one way in for messages.

use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};
use tidings_core::delivery::Delivery;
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
        match self.submit(Accept(vec![Submission::new(message, make_id)?])).await {
            Err(Error::Conflict { id, .. }) => Err(Error::Conflict { id, index: None }),
            accepted => accepted?.pop().ok_or(Error::Fault),
        }
    }

    /// Stores all of the messages or none. Answers in their order.
    pub async fn send_batch(&self, messages: Vec<Message>) -> Result<Vec<Accepted>> {
        self.submit(Accept(Submission::batch(messages, make_id)?)).await
    }
}

fn make_id() -> Arc<str> {
    let mut buffer = uuid::Uuid::encode_buffer();
    Arc::from(&*uuid::Uuid::now_v7().hyphenated().encode_lower(&mut buffer))
}

struct Accept(Vec<Submission>);

impl Command for Accept {
    type Answer = Vec<Accepted>;

    fn weight_bytes(&self) -> usize {
        self.0.iter().map(|one| one.body.len() + one.to.len() * BYTES_FOR_EACH_CHANGE).sum()
    }

    fn announce(&self, commit: &mut Commit) {
        let mut tallied = None;
        for submission in &self.0 {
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

    fn run(&self, commit: &mut Commit) -> Result<Vec<Accepted>> {
        let answers = self.find_duplicates(commit)?;
        for (submission, _) in self.0.iter().zip(&answers).filter(|(_, answer)| !answer.duplicate) {
            store(commit, submission)?;
        }
        Ok(answers)
    }
}

impl Accept {
    /// Changes nothing, so that a conflict leaves no part of the batch behind.
    fn find_duplicates(&self, commit: &mut Commit) -> Result<Vec<Accepted>> {
        let mut earlier: HashMap<&str, u64> = HashMap::with_capacity(self.0.len());
        let mut answers = Vec::with_capacity(self.0.len());
        for (index, Submission { id, fingerprint, .. }) in self.0.iter().enumerate() {
            let stored = commit.set.head_by_id(id)?.map(|head| head.fingerprint);
            let original = stored.or(earlier.insert(id, *fingerprint));
            if original.is_some_and(|original| original != *fingerprint) {
                return Err(Error::Conflict { id: id.clone(), index: Some(index) });
            }
            answers.push(Accepted { id: id.clone(), duplicate: original.is_some() });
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
