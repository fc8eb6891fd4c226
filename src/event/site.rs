//! A call site: all that its events have in common, stored once and referred to by id.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::{args::Key, category_filter::METADATA};

/// The name of the instant that [`crate::alert`] leaves. Its one argument is the alert's own name.
pub(crate) const ALERT: &str = "alert";

/// A producer numbers its call sites from 1, in the order in which it describes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SiteId(NonZeroU32);

impl SiteId {
    /// How many call sites one producer may have.
    pub const MAX: usize = (1 << 18) - 1;

    #[inline]
    pub fn new(id: u32) -> Option<Self> {
        NonZeroU32::new(id).map(Self)
    }

    pub const fn from_index(index: usize) -> Self {
        Self(NonZeroU32::MIN.saturating_add(index as u32))
    }

    #[inline]
    pub fn get(self) -> u32 {
        self.0.get()
    }

    #[inline]
    pub fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Site {
    pub category: String,
    /// Empty where each event brings its own name.
    pub name: String,
    pub file: String,
    pub line: u32,
    pub keys: Vec<String>,
}

impl Site {
    /// For events that no line of a program emits.
    pub fn named(category: &str, name: &str) -> Self {
        Self { category: category.into(), name: name.into(), ..Self::default() }
    }

    pub fn is_alert(&self) -> bool {
        self.category == METADATA && self.name == ALERT
    }

    /// The text of an argument's key.
    pub fn key<'a>(&'a self, key: Key<'a>) -> &'a str {
        match key {
            Key::Index(index) => self.keys.get(usize::from(index)).map_or("?", String::as_str),
            Key::Inline(key) => key,
        }
    }
}

/// The name of a site that has no events, and stands for a `DEBUG` span that the layer left out. Its
/// keys are that span's target and name.
const LEFT_OUT_SPAN: &str = "left_out_span";

impl Site {
    pub fn of_left_out_span(target: &str, name: &str) -> Self {
        Self { keys: vec![target.into(), name.into()], ..Self::named(METADATA, LEFT_OUT_SPAN) }
    }

    /// Gives the target and the name, if it stands for such a span.
    pub fn left_out_span(&self) -> Option<&[String; 2]> {
        let is_one = self.category == METADATA && self.name == LEFT_OUT_SPAN;
        if is_one { self.keys.first_chunk() } else { None }
    }
}
