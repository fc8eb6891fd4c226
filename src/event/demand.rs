//! What the running sessions, taken together, ask of a producer.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{catalog::Catalog, category_filter::CategoryFilter};

/// The category of the call sites that mark delay points.
pub const SYNTHETIC_DELAY: &str = "synthetic_delay";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Demand {
    /// Empty while nothing is recording.
    pub filters: Vec<CategoryFilter>,
    /// Each with its session's number, which keeps its state apart from its namesakes'.
    pub delays: Vec<(u64, Delay)>,
    /// A thread whose ring is full waits for room instead of dropping its event.
    pub lossless: bool,
}

impl Demand {
    pub const NOTHING: Self = Self { filters: Vec::new(), delays: Vec::new(), lossless: false };

    pub fn is_recording(&self) -> bool {
        !self.filters.is_empty()
    }

    pub fn wants(&self, category: &str, catalog: &Catalog) -> bool {
        self.filters.iter().any(|filter| filter.allows(category, catalog))
    }
}

/// A pause at the delay points that have this name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Delay {
    pub name: String,
    pub duration: Duration,
    pub mode: DelayMode,
}

impl Delay {
    /// A mistyped number must not hang the program.
    pub const MAX: Duration = Duration::from_secs(2);
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum DelayMode {
    /// Every time.
    Static,
    /// The first time.
    OneShot,
    /// The first time, the third, and so on.
    Alternating,
}
