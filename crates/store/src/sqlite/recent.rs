//! The newest messages, which are the likeliest to be pulled, so that the writer need not read them back.

use std::collections::VecDeque;

use tidings_core::number::Number;
use tidings_core::stored::StoredMessage;

use crate::Changes;

const BYTES_MAX: usize = 6 << 20;

#[derive(Default)]
pub struct Recent {
    /// In order of number.
    messages: VecDeque<StoredMessage>,
    bytes: usize,
}

fn weight(message: &StoredMessage) -> usize {
    size_of::<StoredMessage>() + message.size_bytes()
}

impl Recent {
    pub fn follow(&mut self, changes: &Changes) {
        let oldest = self.messages.front().map_or(Number::MAX, |oldest| oldest.head.number);
        let replaced = changes.replaced_messages.iter().map(|message| &message.head);
        if replaced
            .chain(changes.removed_messages.iter().copied())
            .any(|head| head.number >= oldest)
        {
            *self = Self::default();
        }
        if changes.replaced_messages.is_empty() {
            changes.new_messages.iter().for_each(|message| self.add(message));
        }
    }

    fn add(&mut self, message: &StoredMessage) {
        self.bytes += weight(message);
        self.messages.push_back(message.clone());
        while self.bytes > BYTES_MAX
            && let Some(oldest) = self.messages.pop_front()
        {
            self.bytes -= weight(&oldest);
        }
    }

    /// `None` unless every one of them is here.
    pub fn all(&self, numbers: &[Number]) -> Option<Vec<Option<StoredMessage>>> {
        let mut next = 0;
        let index_of = |number: &Number| {
            // A pull mostly takes them in a row.
            let is_next = self.messages.get(next).is_some_and(|one| one.head.number == *number);
            let index = if is_next {
                next
            } else {
                self.messages.binary_search_by_key(number, |one| one.head.number).ok()?
            };
            next = index + 1;
            Some(index)
        };
        let indexes: Vec<usize> = numbers.iter().map(index_of).collect::<Option<_>>()?;
        Some(indexes.into_iter().map(|index| Some(self.messages[index].clone())).collect())
    }
}
