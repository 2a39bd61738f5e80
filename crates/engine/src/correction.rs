//! Corrects a message in place, in every inbox that has it.

use std::sync::Arc;

use tidings_core::correction::Correction;
use tidings_core::delivery::State;
use tidings_core::invalid::Invalid;
use tidings_core::job::SLICE;
use tidings_core::number::Number;

use crate::commit::Commit;
use crate::reading::referred;
use crate::{Engine, Error, MessageLog, Result};

impl Engine {
    /// Items keep their place and their state. What is still pending goes out as corrected.
    pub async fn correct(&self, id: &str, correction: Correction) -> Result<MessageLog> {
        let owned = Arc::from(id);
        self.change(SLICE, move |commit| correct(commit, &owned, &correction)).await?;
        self.message(id, None).await
    }
}

fn correct(commit: &mut Commit, id: &Arc<str>, correction: &Correction) -> Result<()> {
    let head = commit.set.head_by_id(id)?.ok_or_else(|| Error::not_found("message", id))?.clone();
    let numbers: Vec<Number> = head.deliveries().collect();
    let deliveries = commit.set.deliveries(&numbers)?;
    if deliveries.iter().all(|one| matches!(one.state, State::Erased(_))) {
        return Err(Invalid::new("id", "this message was erased with its recipient").into());
    }
    let sent_bytes = deliveries[0].body_bytes as usize;
    let stored = referred(commit.set.messages(&[head.number])?.pop().flatten())?;
    commit.set.replace_message(correction.applied_to(&stored, sent_bytes)?);
    Ok(commit.show_again(&numbers)?)
}
