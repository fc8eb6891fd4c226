//! The same job done with each tokeniser.
//!
//! Each function checks the object at the start of `input`, pushes where its keys and values are,
//! and returns where it ends. The input is a `str` so that no library has to check the rest of the
//! buffer for UTF-8. Keys with escapes, which would cost the libraries more, are not handled.

use std::{fmt, marker::PhantomData, ops::Range};

use jiter::Jiter;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use sonic_rs::LazyValue;

/// Where each key, with its quotes, and each value is.
pub type Members = Vec<(Range<usize>, Range<usize>)>;

pub fn strict(input: &str, members: &mut Members) -> Option<usize> {
    crate::strict::object(input.as_bytes(), |key, value| members.push((key, value)))
}

pub fn jiter(input: &str, members: &mut Members) -> Option<usize> {
    let mut jiter = Jiter::new(input.as_bytes());
    let mut next_key = jiter.next_object_bytes().ok()?;
    while let Some(key) = next_key {
        let key = key_range(input, key);
        let peek = jiter.peek().ok()?;
        let value_start = jiter.current_index();
        jiter.known_skip(peek).ok()?;
        members.push((key, value_start..jiter.current_index()));
        next_key = jiter.next_key_bytes().ok()?;
    }
    Some(jiter.current_index())
}

/// The iterator copies each key, so its place is found from the end of the previous value.
pub fn sonic_iterator(input: &str, members: &mut Members) -> Option<usize> {
    for member in sonic_rs::to_object_iter(input) {
        let (key, value) = member.ok()?;
        let key_start = find_after(input, members, b'"')?;
        members.push((key_start..key_start + key.len() + 2, range(input, value.raw())));
    }
    object_end(input, members)
}

/// Unlike the iterator, this borrows the keys. It copies string values with escapes, so the
/// generated events have none.
pub fn sonic_visitor(input: &str, members: &mut Members) -> Option<usize> {
    let visitor = MemberVisitor::<LazyValue> { input, members, value: PhantomData };
    sonic_rs::Deserializer::from_str(input).deserialize_map(visitor).ok()?;
    object_end(input, members)
}

pub fn serde_json(input: &str, members: &mut Members) -> Option<usize> {
    let visitor = MemberVisitor::<&RawValue> { input, members, value: PhantomData };
    serde_json::Deserializer::from_str(input).deserialize_map(visitor).ok()?;
    object_end(input, members)
}

/// A value that borrows its text from the input.
trait Raw {
    fn raw(&self) -> &[u8];
}

impl Raw for &RawValue {
    fn raw(&self) -> &[u8] {
        self.get().as_bytes()
    }
}

impl Raw for LazyValue<'_> {
    fn raw(&self) -> &[u8] {
        self.as_raw_str().as_bytes()
    }
}

struct MemberVisitor<'a, V> {
    input: &'a str,
    members: &'a mut Members,
    value: PhantomData<V>,
}

impl<'de, V: Deserialize<'de> + Raw> Visitor<'de> for MemberVisitor<'_, V> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some((key, value)) = map.next_entry::<&str, V>()? {
            let key = key_range(self.input, key.as_bytes());
            self.members.push((key, range(self.input, value.raw())));
        }
        Ok(())
    }
}

fn range(input: &str, part: &[u8]) -> Range<usize> {
    let start = part.as_ptr().addr() - input.as_ptr().addr();
    start..start + part.len()
}

fn key_range(input: &str, key: &[u8]) -> Range<usize> {
    let unquoted = range(input, key);
    unquoted.start - 1..unquoted.end + 1
}

/// For libraries that check the closing brace but do not say where it is.
fn object_end(input: &str, members: &Members) -> Option<usize> {
    Some(find_after(input, members, b'}')? + 1)
}

/// Where `wanted` first occurs after the last of `members`.
fn find_after(input: &str, members: &Members, wanted: u8) -> Option<usize> {
    let start = members.last().map_or(0, |(_, value)| value.end);
    let gap = input.as_bytes()[start..].iter().position(|&byte| byte == wanted)?;
    Some(start + gap)
}
