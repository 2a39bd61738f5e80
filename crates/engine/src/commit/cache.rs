//! Loads things in batches: the first that is needed brings all that were announced.

use std::hash::Hash;

use indexmap::IndexMap;
use tidings_store::Result;

pub struct Cache<K, V> {
    pub known: IndexMap<K, V, foldhash::fast::RandomState>,
    wanted: Vec<K>,
    /// What was found last. The same or the next is the likeliest to follow, and needs no hash.
    last: usize,
}

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self { known: IndexMap::default(), wanted: Vec::new(), last: 0 }
    }
}

impl<K: Hash + Eq + Clone, V: Default> Cache<K, V> {
    pub fn want(&mut self, key: K) {
        if self.wanted.last() != Some(&key) {
            self.wanted.push(key);
        }
    }

    /// The key's index in `known`. After an error, the cache is no longer to be trusted.
    #[inline]
    pub fn find<Loaded: IntoIterator<Item = V>>(
        &mut self,
        key: &K,
        load: impl FnOnce(&[K]) -> Result<Loaded>,
    ) -> Result<usize> {
        self.last = match self.index_of(key) {
            Some(index) => index,
            None => self.load(key, load)?,
        };
        Ok(self.last)
    }

    #[inline]
    pub fn index_of(&self, key: &K) -> Option<usize> {
        let is_at =
            |index: &usize| self.known.get_index(*index).is_some_and(|(known, _)| known == key);
        let likely = [self.last, self.last + 1, self.known.len().wrapping_sub(1)];
        likely.into_iter().find(is_at).or_else(|| self.known.get_index_of(key))
    }

    #[cold]
    fn load<Loaded: IntoIterator<Item = V>>(
        &mut self,
        key: &K,
        load: impl FnOnce(&[K]) -> Result<Loaded>,
    ) -> Result<usize> {
        let first_new = self.known.len();
        self.known.reserve(self.wanted.len() + 1);
        let mut missing = Vec::with_capacity(self.wanted.len() + 1);
        for key in std::iter::once(key.clone()).chain(self.wanted.drain(..)) {
            self.known.entry(key).or_insert_with_key(|key| {
                missing.push(key.clone());
                V::default()
            });
        }
        for (slot, value) in self.known[first_new..].values_mut().zip(load(&missing)?) {
            *slot = value;
        }
        Ok(first_new)
    }
}
