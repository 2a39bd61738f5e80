//! The one way in for messages.

use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};
use tidings_core::Name;
use tidings_core::invalid::Invalid;
use tidings_core::limits::SERVICES_LISTED_MAX;
use tidings_core::message::Message;
use tidings_core::record::{Kept, Key, RecordScan, Space};
use tidings_core::service::Heard;
use tidings_core::submission::{Accepted, Submission};
use tidings_core::time::Time;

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

    /// When each service that has named itself in a message was last heard, by name.
    pub async fn services(&self) -> Result<Vec<(Name, Time)>> {
        let scan = RecordScan::first(Space::Services, "", SERVICES_LISTED_MAX);
        let records =
            self.read(move |snapshot| Ok(snapshot.scan_records(&[scan])?.concat())).await?;
        Ok(records
            .into_iter()
            .filter_map(|(key, record)| Some((key.slot, Heard::of(&record)?.at)))
            .collect())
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
            .map(|one| one.body.len() + one.to.len().max(1) * BYTES_FOR_EACH_CHANGE)
            .sum()
    }

    fn announce(&self, commit: &mut Commit) {
        let mut tallied = None;
        for submission in self.submissions.iter() {
            commit.set.want_id(&submission.id);
            submission.service.iter().for_each(|name| commit.set.want_record(Key::service(name)));
            commit.want_for(submission, &mut tallied);
        }
    }

    fn run(&self, commit: &mut Commit) -> Result<Self::Answer> {
        let answers = self.judge(commit)?;
        if self.is_whole && answers.iter().any(Result::is_err) {
            return Ok(answers);
        }
        let is_new = |(submission, answer): (&Submission, &Result<Accepted>)| {
            !submission.is_heartbeat() && answer.as_ref().is_ok_and(|accepted| !accepted.duplicate)
        };
        if !commit.set.has_room() && self.submissions.iter().zip(&answers).any(is_new) {
            return Err(Error::DiskFull);
        }
        for (submission, answer) in self.submissions.iter().zip(&answers) {
            let Ok(accepted) = answer else { continue };
            commit.note_service(submission)?;
            if !accepted.duplicate && !submission.is_heartbeat() {
                commit.store(submission)?;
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
        for submission in self.submissions.iter() {
            let Submission { id, fingerprint, objection, .. } = submission;
            if submission.is_heartbeat() {
                answers.push(Ok(Accepted { id: id.clone(), duplicate: false }));
                continue;
            }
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
