//! Where an object's members are in its text.

use std::ops::Range;

use crate::import::json::strict;

#[derive(Default)]
pub(super) struct Places {
    pub len: usize,
    // Each of these is where a value is, and is empty if there is none.
    pub ph: Range<usize>,
    pub name: Range<usize>,
    pub cat: Range<usize>,
    pub pid: Range<usize>,
    pub tid: Range<usize>,
    pub ts: Range<usize>,
    pub dur: Range<usize>,
    pub args: Range<usize>,
    /// Which entries of the list that [`Places::find`] was given are this object's other members.
    pub others: Range<usize>,
}

pub(super) struct OtherMember {
    pub key: Range<usize>,
    pub value: Range<usize>,
}

impl Places {
    /// Tokenises the object at the start of `input`, if it is JSON. Many objects can share the list
    /// of other members, so that none needs memory of its own.
    #[inline]
    pub fn find(input: &[u8], others: &mut Vec<OtherMember>) -> Option<Self> {
        let first_other = others.len();
        let mut places = Self::default();
        places.len = strict::object(input, |key, value| match &input[key.clone()] {
            _ if input[value.clone()] == *b"null" => {}
            br#""ph""# => places.ph = value,
            br#""name""# => places.name = value,
            br#""cat""# => places.cat = value,
            br#""pid""# => places.pid = value,
            br#""tid""# => places.tid = value,
            br#""ts""# => places.ts = value,
            br#""dur""# => places.dur = value,
            br#""args""# => places.args = value,
            _ => others.push(OtherMember { key, value }),
        })?;
        places.others = first_other..others.len();
        Some(places)
    }
}
