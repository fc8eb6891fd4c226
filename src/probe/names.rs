//! The segment's names: a log of what a producer says about itself, once, outside the rings.

use serde::{Deserialize, Serialize};

use super::segment::Segment;
use crate::event::{catalog::Category, packed, site::Site};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Entry {
    /// Describes the next call site.
    Site(Site),
    ProcessName(String),
    Category(String, Category),
    AllowedKey(String),
    /// Something did not fit, and the log ends here.
    Full,
}

impl Entry {
    /// Returns whether there was room. Callers take turns.
    pub fn publish(&self, segment: &Segment) -> bool {
        const FULL_WORDS: usize = 2;
        let spare = if *self == Self::Full { 0 } else { FULL_WORDS };
        segment.append_names(&packed::pack(self), spare)
    }
}
