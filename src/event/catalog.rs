//! What a program has declared about its events.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Category {
    pub description: String,
    pub tags: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Catalog {
    pub categories: BTreeMap<String, Category>,
    /// The keys whose values pass the argument filter.
    pub allowed_keys: BTreeSet<String>,
}

impl Catalog {
    pub const fn new() -> Self {
        Self { categories: BTreeMap::new(), allowed_keys: BTreeSet::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.categories.is_empty() && self.allowed_keys.is_empty()
    }

    /// A category that is declared again takes the later description.
    pub fn extend(&mut self, later: Self) {
        self.categories.extend(later.categories);
        self.allowed_keys.extend(later.allowed_keys);
    }
}
