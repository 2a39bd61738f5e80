//! One transaction of the committer.
//!
//! Every change to a delivery goes through [`Commit::apply`], which keeps its destination's counts,
//! its lane and its inbox in step.

mod cache;
mod erasure;
mod inboxes;
mod jobs;
mod lanes;
mod local;
mod messages;
mod people;
mod retention;
mod serving;
mod timers;
mod working_set;

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use tidings_core::Name;
use tidings_core::address::Address;
use tidings_core::delivery::{Delivery, Event, State, Status, Verdict};
use tidings_core::log::Tallies;
use tidings_core::number::Number;
use tidings_core::policy::Policies;
use tidings_core::record::{Addressed, Key, Record, RecordScan};
use tidings_core::tally::{Pause, Tally};
use tidings_core::time::Time;
use tidings_store::{Result, Store};

pub use self::inboxes::InboxChange;
pub use self::people::Addressee;
pub use self::serving::{Leased, Serving};
use self::working_set::WorkingSet;
use crate::news::News;
use crate::reading;

pub struct Commit<'a> {
    pub set: WorkingSet<'a>,
    pub policies: &'a Policies,
    /// The one time at which everything in this commit happens.
    pub now: Time,
    /// A destination that this writer has not met before then starts paused, until all are resumed.
    pub started_paused: bool,
    /// This writer's tallies, held apart from the other records because every change touches one.
    tallies: IndexMap<Name, Tally, foldhash::fast::RandomState>,
    last_tally: usize,
    had_pending: HashMap<Name, bool>,
    /// The lanes that may need a new head.
    unsettled_lanes: HashSet<Key>,
    /// What the last visit read.
    feed_scans: HashMap<RecordScan, Vec<(Key, Record)>>,
    /// Whether every timer that is due has fired. `None` if this commit has not looked.
    timers_are_done: Option<bool>,
    effects: Effects,
}

/// What follows from a commit, once it is on disk.
#[derive(Default)]
pub struct Effects {
    pub news: News,
    /// Queues that got something new after this commit's pulls were called up.
    pub stirred: HashSet<Address>,
    /// When a timer or a job that this commit has met next needs one.
    pub next_look: Option<Time>,
}

impl<'a> Commit<'a> {
    pub fn begin(store: &'a dyn Store, policies: &'a Policies, now: Time) -> Result<Self> {
        Ok(Self {
            set: WorkingSet::begin(store)?,
            policies,
            now,
            started_paused: false,
            tallies: IndexMap::default(),
            last_tally: 0,
            had_pending: HashMap::default(),
            unsettled_lanes: HashSet::default(),
            feed_scans: HashMap::default(),
            timers_are_done: None,
            effects: Effects::default(),
        })
    }

    pub fn finish(mut self) -> Result<Effects> {
        self.elect_heads()?;
        self.save_tallies()?;
        self.set.commit()?;
        self.effects.news.queues.extend(self.effects.stirred.iter().cloned());
        Ok(self.effects)
    }

    pub fn numbers(&mut self, count: usize) -> Number {
        self.set.numbers(count, self.now)
    }

    fn add_delivery(&mut self, mut delivery: Delivery) -> Result<()> {
        let number = delivery.number;
        delivery.transition(Event::Tick, self.policies.of(&delivery.to), self.now);
        let now = self.now;
        self.tally(delivery.to.destination())?.note_number(number, now);
        if let Some(recipient) = delivery.recipient() {
            self.set.add_record(Key::addressed(recipient, number), Addressed(number));
        }
        self.set.add_delivery(delivery);
        self.follow_up(number, None)
    }

    /// Returns whether the event applied.
    pub fn apply(&mut self, number: Number, event: Event) -> Result<bool> {
        let mut before = None;
        let applied = self.set.edit_delivery(number, |delivery| {
            before = Some((delivery.state, delivery.attempts));
            delivery.transition(event, self.policies.of(&delivery.to), self.now)
        })?;
        if applied {
            self.follow_up(number, before)?;
            match event {
                Event::Settle { verdict: Verdict::Bounce(_), .. } => {
                    self.note_bounce(number, true)?
                }
                Event::Replay => self.note_bounce(number, false)?,
                _ => {}
            }
        }
        Ok(applied)
    }

    /// Brings all that depends on a delivery's state in step with it.
    fn follow_up(&mut self, number: Number, earlier: Option<(State, u32)>) -> Result<()> {
        let before = earlier.map(|(state, _)| state);
        let delivery = reading::referred(self.set.delivery(number)?)?;
        let (to, message, state) = (delivery.to.clone(), delivery.message, delivery.state);
        let needs_ack = delivery.needs_ack && matches!(state, State::Delivered | State::Placed(_));
        let timer = delivery.timer();
        if let Some(lane) = delivery.lane_key() {
            self.tell_lane(lane, number, before)?;
        }
        let index = self.find_tally(to.destination())?;
        self.tallies[index].observe(before, state);
        self.tallies[index].flow.observe(
            earlier,
            reading::referred(self.set.delivery(number)?)?,
            self.now,
        );
        timer.into_iter().for_each(|at| self.look_again_at(at));
        if state.status() != Status::Pending {
            self.effects.news.ended.push(message);
        }
        match state {
            State::Recalled(_) | State::Erased(_) => self.take_back(&to, message, before),
            _ if needs_ack => self.store_ack(number),
            _ if !state.is_ready() => Ok(()),
            _ if to.is_local() => self.deliver_locally(number),
            _ => {
                self.stir(to.destination().into());
                Ok(())
            }
        }
    }

    pub fn stir(&mut self, queue: Address) {
        self.effects.stirred.insert(queue);
    }

    /// The queues that have something new for a pull, since the last call.
    pub fn take_stirred(&mut self) -> Result<HashSet<Address>> {
        self.elect_heads()?;
        self.effects.news.queues.extend(self.effects.stirred.iter().cloned());
        Ok(std::mem::take(&mut self.effects.stirred))
    }

    fn look_again_at(&mut self, time: Time) {
        self.effects.next_look =
            Some(self.effects.next_look.map_or(time, |earlier| earlier.min(time)));
    }

    pub fn is_paused(&mut self, destination: &str) -> Result<bool> {
        Ok(self.set.record::<Pause>(&Key::pause(destination))?.is_some())
    }

    /// This writer's tally of a destination.
    pub fn tally(&mut self, destination: &str) -> Result<&mut Tally> {
        let index = self.find_tally(destination)?;
        Ok(&mut self.tallies[index])
    }

    #[inline]
    fn find_tally(&mut self, destination: &str) -> Result<usize> {
        if self.tallies.get_index(self.last_tally).is_none_or(|(last, _)| last != destination) {
            self.last_tally = match self.tallies.get_index_of(destination) {
                Some(index) => index,
                None => self.load_tally(destination)?,
            };
        }
        Ok(self.last_tally)
    }

    fn load_tally(&mut self, destination: &str) -> Result<usize> {
        let stored = self.set.record::<Tally>(&self.set.tally_key(destination))?.cloned();
        if stored.is_none()
            && self.started_paused
            && self.set.any_record(&Key::pause_of_all())?.is_some()
        {
            self.set.put_record(Key::pause(destination), Pause)?;
        }
        Ok(self.tallies.insert_full(destination.into(), stored.unwrap_or_default()).0)
    }

    fn save_tallies(&mut self) -> Result<()> {
        for (destination, tally) in self.tallies.drain(..) {
            self.set.put_record(self.set.tally_key(&destination), tally)?;
        }
        Ok(())
    }

    /// Every destination's counts, over all writers.
    pub fn all_tallies(&mut self) -> Result<Tallies> {
        self.save_tallies()?;
        reading::tallies(self.set.flushed()?)
    }
}
