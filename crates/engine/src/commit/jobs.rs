//! Does one slice of a job.

use tidings_core::delivery::Event;
use tidings_core::inbox::Marking;
use tidings_core::index::{Entry, List, Order, Scan};
use tidings_core::job::{Action, Job, Rest, SLICE, Sweep, Task};
use tidings_core::number::Number;
use tidings_core::record::Key;
use tidings_store::Result;

use super::Commit;
use crate::reading::{Union, numbers, shelved_items};

/// What a slice did.
pub(super) struct Progress {
    pub count: usize,
    pub has_more: bool,
}

impl Commit<'_> {
    /// Does the first slice at once. Only a job that needs more is stored.
    pub fn start_job(&mut self, task: Task) -> Result<Job> {
        let id = self.numbers(1);
        let horizon = match task {
            // Another node's clock, and with it its numbers, may be ahead of this one's.
            Task::Sweep(_) | Task::Erase(_) => self
                .all_tallies()?
                .values()
                .map(|tally| tally.last_number.plus(1))
                .fold(id, Number::max),
            Task::Mark { .. } | Task::Drain { .. } => id,
        };
        let mut job = Job::new(id, horizon, task, self.now);
        self.do_slice(&mut job)?;
        if !job.is_done {
            self.look_again_at(self.now);
            self.set.put_record(Key::job(job.id), job.clone())?;
        }
        Ok(job)
    }

    pub(super) fn continue_job(&mut self, mut job: Job) -> Result<()> {
        self.do_slice(&mut job)?;
        self.effects.news.ended.extend(job.is_done.then_some(job.id));
        self.set.put_record(Key::job(job.id), job)
    }

    fn do_slice(&mut self, job: &mut Job) -> Result<()> {
        let progress = match &mut job.task {
            Task::Sweep(sweep) => self.sweep(sweep, job.horizon)?,
            Task::Mark { recipient, marking, last } => self.mark(recipient, *marking, last)?,
            Task::Erase(erasure) => self.erase(erasure, job.horizon)?,
            Task::Drain { destination } => self.drain(destination)?,
        };
        job.count += progress.count as u64;
        job.slices += 1;
        job.is_done = !progress.has_more;
        job.updated_at = self.now;
        Ok(())
    }

    fn sweep(&mut self, sweep: &mut Sweep, horizon: Number) -> Result<Progress> {
        let (slice, has_more) = self.next_slice(sweep, horizon)?;
        slice.iter().for_each(|&number| self.set.want_delivery(number));
        let mut matches = Vec::new();
        for number in slice.into_iter().filter(|number| *number < horizon) {
            // One that was named by its id may have left the log since.
            matches.extend(
                self.set
                    .delivery(number)?
                    .filter(|one| sweep.filter.matches(one) && sweep.action.would_change(one))
                    .map(|_| number),
            );
        }
        if !sweep.dry_run {
            self.want_profiles(&matches)?;
            for &number in &matches {
                self.apply(number, sweep.action.event())?;
            }
        }
        Ok(Progress { count: matches.len(), has_more })
    }

    fn next_slice(&mut self, sweep: &mut Sweep, horizon: Number) -> Result<(Vec<Number>, bool)> {
        let from = match &mut sweep.rest {
            Rest::Listed(rest) => {
                return Ok((rest.drain(..rest.len().min(SLICE)).collect(), !rest.is_empty()));
            }
            Rest::From(from) => from,
        };
        let tallies = self.all_tallies()?;
        let (lists, range) = match sweep.action {
            // In rank order, so that a worker who pulls between two slices gets a lane in order.
            Action::Replay => (sweep.filter.dead_lists(&tallies), Entry::MIN..=Entry::MAX),
            Action::Cancel | Action::Hasten => {
                (sweep.filter.lists_by_number(&tallies), sweep.filter.range(&tallies, horizon))
            }
        };
        let range = *range.start().max(from)..=*range.end();
        let found = Union { lists, range, order: Order::Ascending, limit: SLICE }
            .read(self.set.flushed()?)?;
        *from = found.entries.last().map_or(*from, |last| last.step(Order::Ascending));
        Ok((numbers(&found.entries), found.has_more))
    }

    fn mark(&mut self, recipient: &str, marking: Marking, last: &mut Number) -> Result<Progress> {
        let inbox = self.inbox(recipient)?;
        let scans = inbox.scans(
            recipient,
            |shelf| marking.apply(shelf) != shelf,
            *last,
            Order::Descending,
            SLICE,
        );
        let items = shelved_items(self.set.flushed()?, &scans)?;
        let items = self.mark_items(recipient, items, marking)?;
        *last = items.last().map_or(*last, |item| item.position.previous());
        Ok(Progress { count: items.len(), has_more: items.len() == SLICE })
    }

    fn drain(&mut self, destination: &str) -> Result<Progress> {
        if self.is_paused(destination)? {
            return Ok(Progress { count: 0, has_more: false });
        }
        let scan = Scan::first(List::Ready { destination }, SLICE);
        let ready = numbers(&self.set.flushed()?.scan(&[scan])?.concat());
        self.want_for_local_delivery(&ready)?;
        for &number in &ready {
            self.apply(number, Event::Tick)?;
            self.deliver_locally(number)?;
        }
        Ok(Progress { count: ready.len(), has_more: ready.len() == SLICE })
    }
}
