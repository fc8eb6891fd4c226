//! A call site: all that its events have in common, stored once and referred to by id.

use std::num::NonZeroU32;

use super::{
    args::{Arg, Args, Encode, Key},
    value::Value,
};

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

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Site {
    pub category: String,
    /// Empty where each event brings its own name.
    pub name: String,
    pub file: String,
    pub line: u32,
    pub keys: Vec<String>,
}

impl Site {
    /// The text of an argument's key.
    pub fn key<'a>(&'a self, key: Key<'a>) -> &'a str {
        match key {
            Key::Index(index) => self.keys.get(usize::from(index)).map_or("?", String::as_str),
            Key::Inline(key) => key,
        }
    }

    /// A description is a list of arguments: line, category, name, file, and then the keys.
    pub fn append_to(&self, words: &mut Vec<u64>) {
        Arg::Field(Key::Index(0), Value::Unsigned(self.line.into())).append_to(words);
        for text in [&self.category, &self.name, &self.file].into_iter().chain(&self.keys) {
            Arg::Name(text).append_to(words);
        }
    }

    pub fn decode(words: &[u64]) -> Option<Self> {
        let mut args = Args(words);
        let Arg::Field(_, Value::Unsigned(line)) = args.next()? else { return None };
        let mut texts = args.map_while(|arg| match arg {
            Arg::Name(text) => Some(text.to_owned()),
            _ => None,
        });
        Some(Self {
            line: line.try_into().ok()?,
            category: texts.next()?,
            name: texts.next()?,
            file: texts.next()?,
            keys: texts.collect(),
        })
    }
}
