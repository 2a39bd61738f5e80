//! What a commit has loaded and changed, so that its commands see each other's effects.

use std::sync::Arc;

use tidings_core::delivery::Delivery;
use tidings_core::index::Standing;
use tidings_core::number::Number;
use tidings_core::record::{Kept, Key, Record};
use tidings_core::stored::{Head, StoredMessage};
use tidings_core::time::Time;
use tidings_store::{Changes, DeliveryChange, RecordChange, Result, Snapshot, Store, Transaction};

use super::cache::Cache;
use crate::reading::referred;

pub struct WorkingSet<'a> {
    transaction: Box<dyn Transaction + 'a>,
    writer: u16,
    /// See [`Changes::is_erasure`].
    pub is_erasure: bool,
    ids: Cache<Arc<str>, Option<Number>>,
    heads: Cache<Number, Option<Head>>,
    deliveries: Cache<Number, Tracked<Delivery, Standing>>,
    records: Cache<Key, Tracked<Record, Time>>,
    new_messages: Vec<StoredMessage>,
    replaced_messages: Vec<StoredMessage>,
    removed_messages: Vec<Head>,
    removed_deliveries: Vec<(Delivery, Standing)>,
    /// Indexes into the caches, of what has changed since the last flush.
    changed_deliveries: Vec<usize>,
    changed_records: Vec<usize>,
}

/// A value, and how the store has it indexed.
struct Tracked<T, Indexed> {
    value: Option<T>,
    indexed: Option<Indexed>,
    is_changed: bool,
}

impl<T, Indexed> Default for Tracked<T, Indexed> {
    fn default() -> Self {
        Self { value: None, indexed: None, is_changed: false }
    }
}

impl<T, Indexed> Tracked<T, Indexed> {
    fn stored(value: Option<T>, index: impl FnOnce(&T) -> Option<Indexed>) -> Self {
        Self { indexed: value.as_ref().and_then(index), value, is_changed: false }
    }

    fn mark_changed(&mut self, index: usize, changed: &mut Vec<usize>) {
        if !std::mem::replace(&mut self.is_changed, true) {
            changed.push(index);
        }
    }

    fn mark_stored(&mut self, index: impl FnOnce(&T) -> Option<Indexed>) {
        (self.indexed, self.is_changed) = (self.value.as_ref().and_then(index), false);
    }
}

fn standing(delivery: &Delivery) -> Option<Standing> {
    Some(delivery.standing())
}

impl<'a> WorkingSet<'a> {
    pub fn begin(store: &'a dyn Store) -> Result<Self> {
        Ok(Self {
            transaction: store.begin()?,
            writer: store.writer(),
            is_erasure: false,
            ids: Cache::default(),
            heads: Cache::default(),
            deliveries: Cache::default(),
            records: Cache::default(),
            new_messages: Vec::new(),
            replaced_messages: Vec::new(),
            removed_messages: Vec::new(),
            removed_deliveries: Vec::new(),
            changed_deliveries: Vec::new(),
            changed_records: Vec::new(),
        })
    }

    pub fn numbers(&mut self, count: usize, now: Time) -> Number {
        self.transaction.numbers(count, now)
    }

    pub fn has_room(&self) -> bool {
        self.transaction.has_room()
    }

    pub fn tally_key(&self, destination: &str) -> Key {
        Key::tally(destination, self.writer)
    }

    pub fn reach_key(&self, message: Number) -> Key {
        Key::reach(message, self.writer)
    }

    pub fn want_id(&mut self, id: &Arc<str>) {
        self.ids.want(id.clone());
    }

    pub fn want_head(&mut self, message: Number) {
        if self.unwritten(message).is_none() {
            self.heads.want(message);
        }
    }

    pub fn want_delivery(&mut self, number: Number) {
        self.deliveries.want(number);
    }

    pub fn want_record(&mut self, key: Key) {
        self.records.want(key);
    }

    pub fn head_by_id(&mut self, id: &Arc<str>) -> Result<Option<&Head>> {
        let index = self.ids.find(id, |ids| {
            let heads =
                self.transaction.heads_by_id(&ids.iter().map(|id| &**id).collect::<Vec<_>>())?;
            let numbers: Vec<_> =
                heads.iter().map(|head| head.as_ref().map(|head| head.number)).collect();
            self.heads
                .known
                .extend(heads.into_iter().flatten().map(|head| (head.number, Some(head))));
            Ok(numbers)
        })?;
        self.ids.known[index].map(|number| self.head(number)).transpose()
    }

    /// Its index among the new messages, which are in order of number.
    fn unwritten(&self, message: Number) -> Option<usize> {
        self.new_messages.binary_search_by_key(&message, |one| one.head.number).ok()
    }

    pub fn head(&mut self, message: Number) -> Result<&Head> {
        if let Some(index) = self.unwritten(message) {
            return Ok(&self.new_messages[index].head);
        }
        let index = self.heads.find(&message, |numbers| self.transaction.heads(numbers))?;
        referred(self.heads.known[index].as_ref())
    }

    pub fn add_message(&mut self, message: StoredMessage) {
        let head = &message.head;
        self.ids.known.insert(head.id.clone(), Some(head.number));
        self.new_messages.push(message);
    }

    /// Replaces a message that was written by an earlier flush.
    pub fn replace_message(&mut self, message: StoredMessage) {
        self.heads.known.insert(message.head.number, Some(message.head.clone()));
        self.replaced_messages.push(message);
    }

    /// For one that an earlier commit wrote. Its id is free from the next flush on.
    pub(super) fn remove_message(&mut self, head: Head) {
        self.heads.known.insert(head.number, None);
        self.removed_messages.push(head);
    }

    pub(super) fn remove_delivery(&mut self, number: Number) -> Result<Option<&Delivery>> {
        let index = self.find_delivery(number)?;
        let tracked = &mut self.deliveries.known[index];
        let removed = tracked.value.take().zip(tracked.indexed.take());
        Ok(removed.map(|removed| &self.removed_deliveries.push_mut(removed).0))
    }

    fn find_delivery(&mut self, number: Number) -> Result<usize> {
        self.deliveries.find(&number, |numbers| {
            let deliveries = self.transaction.deliveries(numbers)?;
            // Whoever loads a delivery is about to change it, and these with it.
            let mut tallied = None;
            for delivery in deliveries.iter().flatten() {
                let destination = delivery.to.destination();
                if tallied.replace(destination) != Some(destination) {
                    self.records.want(Key::tally(destination, self.writer));
                }
                if delivery.needs_ack {
                    self.heads.want(delivery.message);
                }
                delivery.lane_key().into_iter().for_each(|lane| self.records.want(lane));
            }
            Ok(deliveries.into_iter().map(|delivery| Tracked::stored(delivery, standing)))
        })
    }

    pub fn delivery(&mut self, number: Number) -> Result<Option<&Delivery>> {
        let index = self.find_delivery(number)?;
        Ok(self.deliveries.known[index].value.as_ref())
    }

    /// Deliveries that the store's lists refer to.
    pub fn deliveries(&mut self, numbers: &[Number]) -> Result<Vec<&Delivery>> {
        let mut indexes = Vec::with_capacity(numbers.len());
        for (position, number) in numbers.iter().enumerate() {
            if self.deliveries.index_of(number).is_none() {
                numbers[position..].iter().for_each(|&number| self.want_delivery(number));
            }
            indexes.push(self.find_delivery(*number)?);
        }
        indexes
            .into_iter()
            .map(|index| referred(self.deliveries.known[index].value.as_ref()))
            .collect()
    }

    pub(super) fn add_delivery(&mut self, delivery: Delivery) {
        let number = delivery.number;
        let tracked = Tracked { value: Some(delivery), indexed: None, is_changed: true };
        self.changed_deliveries.push(self.deliveries.known.insert_full(number, tracked).0);
    }

    /// `edit` returns whether it changed anything. So does this, and false if there is no such delivery.
    pub(super) fn edit_delivery(
        &mut self,
        number: Number,
        edit: impl FnOnce(&mut Delivery) -> bool,
    ) -> Result<bool> {
        let index = self.find_delivery(number)?;
        let tracked = &mut self.deliveries.known[index];
        let is_changed = tracked.value.as_mut().is_some_and(edit);
        if is_changed {
            tracked.mark_changed(index, &mut self.changed_deliveries);
        }
        Ok(is_changed)
    }

    fn find_record(&mut self, key: &Key) -> Result<usize> {
        self.records.find(key, |keys| {
            let records = self.transaction.records(keys)?;
            Ok(records.into_iter().map(|record| Tracked::stored(record, Record::alarm)))
        })
    }

    pub fn any_record(&mut self, key: &Key) -> Result<Option<&Record>> {
        let index = self.find_record(key)?;
        Ok(self.records.known[index].value.as_ref())
    }

    pub fn record<T: Kept>(&mut self, key: &Key) -> Result<Option<&T>> {
        Ok(self.any_record(key)?.and_then(T::of))
    }

    pub fn record_or_default<T: Kept + Default>(&mut self, key: &Key) -> Result<T> {
        Ok(self.record(key)?.cloned().unwrap_or_default())
    }

    /// Starts from the default if there is no such record yet.
    pub fn edit_record<T: Kept + Default>(&mut self, key: &Key) -> Result<&mut T> {
        let index = self.find_record(key)?;
        edit(&mut self.records.known[index], index, &mut self.changed_records)
    }

    /// A record to change, together with the delivery that it must take note of.
    pub(super) fn edit_record_for<T: Kept + Default>(
        &mut self,
        key: &Key,
        number: Number,
    ) -> Result<(&mut T, &Delivery)> {
        let (index, delivery) = (self.find_record(key)?, self.find_delivery(number)?);
        let record = edit(&mut self.records.known[index], index, &mut self.changed_records)?;
        Ok((record, referred(self.deliveries.known[delivery].value.as_ref())?))
    }

    /// For a key that cannot be in the store yet, and so needs no read.
    pub fn add_record(&mut self, key: Key, record: impl Into<Record>) {
        let tracked = Tracked { value: Some(record.into()), indexed: None, is_changed: true };
        self.changed_records.push(self.records.known.insert_full(key, tracked).0);
    }

    pub fn put_record(&mut self, key: Key, record: impl Into<Record>) -> Result<()> {
        self.set_record(key, Some(record.into()))
    }

    pub fn delete_record(&mut self, key: Key) -> Result<()> {
        self.set_record(key, None)
    }

    fn set_record(&mut self, key: Key, record: Option<Record>) -> Result<()> {
        // Only a stored alarm makes it matter what was there before.
        let index = match key.space.has_alarms() {
            true => self.find_record(&key)?,
            false => {
                let entry = self.records.known.entry(key);
                let index = entry.index();
                entry.or_default();
                index
            }
        };
        let tracked = &mut self.records.known[index];
        tracked.value = record;
        tracked.mark_changed(index, &mut self.changed_records);
        Ok(())
    }

    /// The store with every change so far written to it, for a scan.
    pub fn flushed(&mut self) -> Result<&mut dyn Snapshot> {
        self.flush(self.changed_records.len())
    }

    /// For a scan of lists. Records wait, since most change again before the commit.
    pub fn lists(&mut self) -> Result<&mut dyn Snapshot> {
        self.flush(0)
    }

    pub fn messages(&mut self, numbers: &[Number]) -> Result<Vec<Option<StoredMessage>>> {
        if !self.new_messages.is_empty() || !self.replaced_messages.is_empty() {
            self.lists()?;
        }
        self.transaction.messages(numbers)
    }

    fn flush(&mut self, record_count: usize) -> Result<&mut dyn Snapshot> {
        let deliveries = self.changed_deliveries.iter().map(|&index| &self.deliveries.known[index]);
        let records = self.changed_records[..record_count]
            .iter()
            .filter_map(|&index| self.records.known.get_index(index));
        let changes = Changes {
            is_erasure: self.is_erasure,
            new_messages: self.new_messages.iter().collect(),
            replaced_messages: self.replaced_messages.iter().collect(),
            removed_messages: self.removed_messages.iter().collect(),
            removed_deliveries: self
                .removed_deliveries
                .iter()
                .map(|(one, before)| (one, *before))
                .collect(),
            deliveries: deliveries
                .filter_map(|one| {
                    Some(DeliveryChange { delivery: one.value.as_ref()?, before: one.indexed })
                })
                .collect(),
            records: records
                .map(|(key, one)| RecordChange {
                    key,
                    record: one.value.as_ref(),
                    alarm_before: one.indexed,
                })
                .collect(),
        };
        if !changes.is_empty() {
            self.transaction.write(&changes)?;
        }
        self.new_messages.clear();
        self.replaced_messages.clear();
        self.removed_messages.clear();
        self.removed_deliveries.clear();
        for index in self.changed_deliveries.drain(..) {
            self.deliveries.known[index].mark_stored(standing);
        }
        for index in self.changed_records.drain(..record_count) {
            self.records.known[index].mark_stored(Record::alarm);
        }
        Ok(&mut *self.transaction)
    }

    /// As last written, so a record may have changed since.
    pub fn alarms(&mut self, until: Time, limit: usize) -> Result<Vec<Key>> {
        self.transaction.alarms(until, limit)
    }

    pub fn commit(mut self) -> Result<()> {
        self.flushed()?;
        self.transaction.commit()
    }
}

fn edit<'t, T: Kept + Default>(
    tracked: &'t mut Tracked<Record, Time>,
    index: usize,
    changed: &mut Vec<usize>,
) -> Result<&'t mut T> {
    tracked.mark_changed(index, changed);
    referred(T::of_mut(tracked.value.get_or_insert_with(|| T::default().into())))
}
