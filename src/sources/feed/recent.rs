//! A map that keeps what was put in it lately, and so stays small.

use foldhash::HashMap;

/// It keeps at least `GENERATION` entries, and at most twice that.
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
            self.old = std::mem::take(&mut self.new);
        }
        self.old.remove(&key);
        self.new.insert(key, value);
    }

    pub fn get(&self, key: u64) -> Option<&T> {
        self.new.get(&key).or_else(|| self.old.get(&key))
    }

    pub fn remove(&mut self, key: u64) -> Option<T> {
        self.new.remove(&key).or_else(|| self.old.remove(&key))
    }
}
