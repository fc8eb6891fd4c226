//! A map that can be told to forget the entries that nobody has used for long.

use std::{borrow::Borrow, hash::Hash, mem};

use foldhash::HashMap;

/// An entry is forgotten only after this many others have been used since it last was.
const GENERATION: usize = 1 << 15;

/// Unlike [`Recent`](super::Recent), it keeps an entry for as long as that is in use, and it keeps
/// everything until it is asked not to.
pub(crate) struct Aging<K, V> {
    used: HashMap<K, V>,
    unused: HashMap<K, V>,
}

impl<K, V> Default for Aging<K, V> {
    fn default() -> Self {
        Self { used: HashMap::default(), unused: HashMap::default() }
    }
}

impl<K: Hash + Eq, V> Aging<K, V> {
    /// This counts as a use.
    #[inline]
    pub fn get<Q: Hash + Eq + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        if !self.unused.is_empty()
            && let Some((key, value)) = self.unused.remove_entry(key)
        {
            self.used.insert(key, value);
        }
        self.used.get_mut(key)
    }

    pub fn get_or_insert_with(&mut self, key: K, make: impl FnOnce() -> V) -> &mut V {
        let unused = self.unused.remove(&key);
        self.used.entry(key).or_insert_with(|| unused.unwrap_or_else(make))
    }

    pub fn len(&self) -> usize {
        self.used.len() + self.unused.len()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&K, &mut V)> {
        self.used.iter_mut().chain(&mut self.unused)
    }

    /// Returns what it has forgotten, which is nothing while the map is small.
    pub fn forget_unused(&mut self) -> HashMap<K, V> {
        if self.used.len() < GENERATION {
            return HashMap::default();
        }
        mem::replace(&mut self.unused, mem::take(&mut self.used))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_what_is_in_use_and_stays_bounded() {
        let mut map = Aging::default();
        map.get_or_insert_with(0, || "in use");
        for key in 1..5 * GENERATION {
            map.get_or_insert_with(key, || "used once");
            map.forget_unused();
            assert_eq!(map.get(&0), Some(&mut "in use"));
            assert!(map.len() <= 2 * GENERATION);
        }
        assert_eq!(map.get(&1), None);
    }
}
