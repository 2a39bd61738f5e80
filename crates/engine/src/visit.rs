//! Brings an inbox up to date before a call reads or changes it.

use std::sync::Arc;

use tidings_core::Name;
use tidings_core::address::Address;
use tidings_core::feed::Visit;
use tidings_core::record::{Kept, Key, Record};
use tidings_core::time::Time;
use tidings_store::Snapshot;

use crate::command::{BYTES_FOR_EACH_CHANGE, Command};
use crate::commit::Commit;
use crate::{Engine, Result};

pub fn checked(recipient: &str) -> Result<Name> {
    Address::inbox(recipient).check("recipient")?;
    Ok(recipient.into())
}

impl Engine {
    /// Reads an inbox. One with nothing to collect or remove costs no commit.
    pub(crate) async fn visit_to_read<T: Send + 'static>(
        &self,
        recipient: &str,
        read: impl Fn(&mut dyn Snapshot, &Visit) -> Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        let (name, now, read) = (checked(recipient)?, self.now(), Arc::new(read));
        let (first_name, first_read) = (name.clone(), read.clone());
        let if_up_to_date = self.read(move |snapshot| {
            let visit = load(snapshot, &first_name, now)?;
            let is_behind = visit.catch_up(&snapshot.scan_records(&visit.scans())?).is_some();
            (!is_behind).then(|| first_read(snapshot, &visit)).transpose()
        });
        if let Some(answer) = if_up_to_date.await? {
            return Ok(answer);
        }
        self.catch_up(recipient).await?;
        // No second check: a steady flow of broadcasts would keep the inbox behind for ever.
        self.read(move |snapshot| {
            let visit = load(snapshot, &name, now)?;
            read(snapshot, &visit)
        })
        .await
    }

    pub(crate) async fn catch_up(&self, recipient: &str) -> Result<()> {
        self.visit_to_change(recipient, 1, |_, _| Ok(())).await
    }

    /// Runs `change`, which touches about so many items, in the commit that finishes catching up.
    pub(crate) async fn visit_to_change<T: Send + 'static>(
        &self,
        recipient: &str,
        items: usize,
        change: impl Fn(&mut Commit, &str) -> Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        let (recipient, change) = (checked(recipient)?, Arc::new(change));
        loop {
            let visiting = Visiting { recipient: recipient.clone(), items, change: change.clone() };
            if let Some(answer) = self.submit(visiting).await? {
                return Ok(answer);
            }
        }
    }
}

pub fn load<'a>(snapshot: &mut dyn Snapshot, recipient: &'a str, now: Time) -> Result<Visit<'a>> {
    fn pick<T: Kept + Default>(records: &[Option<Record>]) -> T {
        records.iter().flatten().find_map(T::of).cloned().unwrap_or_default()
    }

    let records = snapshot.records(&keys(recipient))?;
    Ok(Visit {
        recipient,
        inbox: pick(&records),
        profile: pick(&records),
        feed: pick(&records),
        now,
    })
}

fn keys(recipient: &str) -> [Key; 3] {
    [Key::feed(), Key::inbox(recipient), Key::profile(recipient)]
}

struct Visiting<Change> {
    recipient: Name,
    items: usize,
    change: Arc<Change>,
}

impl<T: Send, Change> Command for Visiting<Change>
where
    Change: Fn(&mut Commit, &str) -> Result<T> + Send + Sync + 'static,
{
    /// `None` while there is more to catch up on.
    type Answer = Option<T>;

    fn weight_bytes(&self) -> usize {
        // A visit may collect a few items besides.
        (self.items + 8) * BYTES_FOR_EACH_CHANGE
    }

    fn announce(&self, commit: &mut Commit) {
        keys(&self.recipient).into_iter().for_each(|key| commit.set.want_record(key));
    }

    fn run(&self, commit: &mut Commit) -> Result<Option<T>> {
        commit
            .catch_up(&self.recipient)?
            .then(|| (self.change)(commit, &self.recipient))
            .transpose()
    }
}
