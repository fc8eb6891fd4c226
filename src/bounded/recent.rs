//! A map that forgets its older entries.

use foldhash::HashMap;

/// It keeps at least the last `GENERATION` entries, and at most twice that many.
pub(crate) struct Recent<T, const GENERATION: usize = { 1 << 16 }> {
    new: HashMap<u64, T>,
    old: HashMap<u64, T>,
}

impl<T, const GENERATION: usize> Default for Recent<T, GENERATION> {
    fn default() -> Self {
        Self { new: HashMap::default(), old: HashMap::default() }
    }
}

impl<T, const GENERATION: usize> Recent<T, GENERATION> {
    pub fn insert(&mut self, key: u64, value: T) {
        if self.new.len() >= GENERATION {
            std::mem::swap(&mut self.old, &mut self.new);
            self.new.clear();
        }
        self.old.remove(&key);
        self.new.insert(key, value);
    }

    #[inline]
    pub fn get(&self, key: u64) -> Option<&T> {
        self.new.get(&key).or_else(|| self.old.get(&key))
    }

    pub fn remove(&mut self, key: u64) -> Option<T> {
        self.new.remove(&key).or_else(|| self.old.remove(&key))
    }
}
