//! What an event carries beside its place and its time.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::{event::UNFINISHED, value::Value};
use crate::event::{
    args::{Arg, Args},
    packed,
    site::Site,
};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Annotations<'a> {
    /// Arguments as a probe [encodes](crate::event::args) them. Nobody has checked them, so that
    /// collecting costs no more than a copy.
    Recorded(&'a [u64]),
    Imported(ImportedAnnotations<'a>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ImportedAnnotations<'a> {
    /// Set where the name did not fit in the table of sites.
    pub name: Option<&'a str>,
    /// Encoded by [`Fields`].
    #[serde(serialize_with = "packed::serialise_bytes")]
    pub fields: &'a [u8],
    pub thread_time: Option<ThreadTime>,
    /// The members of its JSON event that the model has no place for, such as `"cname":"bad"`.
    pub json_members: &'a str,
    /// The JSON events that it was made from, with commas between them. They are kept for a
    /// browser, whose events the Performance panel understands only as they were written.
    pub json_original: Option<&'a str>,
}

impl<'a> ImportedAnnotations<'a> {
    #[inline]
    pub fn of_fields(fields: &'a [u8]) -> Self {
        Self { fields, ..Self::default() }
    }

    /// Most events have nothing else, and can be stored in a simpler way.
    #[inline]
    pub fn has_only_fields(&self) -> bool {
        matches!(
            self,
            Self {
                fields: _,
                name: None,
                thread_time: None,
                json_members: "",
                json_original: None
            }
        )
    }
}

/// A reading of the clock that runs only while the event's thread does.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ThreadTime {
    pub start_ns: u64,
    pub duration_ns: Option<u64>,
}

impl<'a> Annotations<'a> {
    pub const NONE: Self = Self::Recorded(&[]);

    /// The name that this one event has in place of its site's.
    #[inline(always)]
    pub fn name(&self) -> Option<&'a str> {
        match self {
            Self::Recorded(words) => match Args(words).next()? {
                Arg::Name(name) => Some(name),
                _ => None,
            },
            Self::Imported(imported) => imported.name,
        }
    }

    #[inline(always)]
    pub(super) fn may_have_fields(&self) -> bool {
        !matches!(self, Self::Recorded([]))
    }

    #[inline]
    pub fn fields(&self, site: &'a Site) -> impl Iterator<Item = (&'a str, Value<'a>)> + use<'a> {
        let (mut recorded, mut imported) = match self {
            Self::Recorded(words) => (Args(words), &[][..]),
            Self::Imported(imported) => (Args(&[]), imported.fields),
        };
        std::iter::from_fn(move || {
            for arg in recorded.by_ref() {
                if let Arg::Field(key, value) = arg {
                    return Some((site.key(key), value.into()));
                }
            }
            take_field(&mut imported)
        })
    }

    /// The ids of the probe's flows that start or end here.
    #[inline]
    pub(super) fn flow_ids(&self) -> impl Iterator<Item = u64> + use<'a> {
        let words = if let Self::Recorded(words) = self { *words } else { &[] };
        Args(words).filter_map(|arg| if let Arg::Flow(id) = arg { Some(id) } else { None })
    }
}

/// An imported event's arguments, as they are being collected.
#[derive(Debug, Default)]
pub(crate) struct Fields(Vec<u8>);

impl Fields {
    #[inline]
    pub fn push(&mut self, key: &str, value: Value) {
        packed::append(&(key, value), &mut self.0);
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn encoded(&self) -> &[u8] {
        &self.0
    }

    /// Takes off a last argument that says that a span never ended. Returns whether there was one.
    pub fn strip_unfinished(encoded: &mut &[u8]) -> bool {
        static SUFFIX: LazyLock<Fields> = LazyLock::new(|| {
            let mut fields = Fields::default();
            fields.push(UNFINISHED.0, UNFINISHED.1);
            fields
        });
        let Some(rest) = encoded.strip_suffix(SUFFIX.encoded()) else { return false };
        // The same bytes could be the end of a longer key or of a text.
        let is_unfinished = Self::decode(encoded).last() == Some(UNFINISHED);
        if is_unfinished {
            *encoded = rest;
        }
        is_unfinished
    }

    /// Leaves out the first `count` arguments.
    #[inline]
    pub fn skip(mut encoded: &[u8], count: usize) -> &[u8] {
        for _ in 0..count {
            if take_field(&mut encoded).is_none() {
                break;
            }
        }
        encoded
    }

    pub fn decode(mut encoded: &[u8]) -> impl Iterator<Item = (&str, Value<'_>)> {
        std::iter::from_fn(move || take_field(&mut encoded))
    }

    /// The value of the first argument that has this key.
    pub fn find<'a>(encoded: &'a [u8], wanted: &str) -> Option<Value<'a>> {
        Self::decode(encoded).find_map(|(key, value)| (key == wanted).then_some(value))
    }
}

#[inline]
fn take_field<'a>(encoded: &mut &'a [u8]) -> Option<(&'a str, Value<'a>)> {
    if encoded.is_empty() {
        return None;
    }
    let (field, rest) = postcard::take_from_bytes(encoded).ok()?;
    *encoded = rest;
    Some(field)
}
