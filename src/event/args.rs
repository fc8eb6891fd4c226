//! An event's arguments as 64-bit words: the same in a thread ring and in a session's buffer.
//!
//! ```text
//! 63          32 31         8 7          4 3      0
//! | text length |    key     | key inline |  type  |  then: [key text] [number | text]
//! ```
//!
//! A key is an index into the call site's keys, or the length of a key that follows inline.
//! Lengths are in bytes, and text is padded to a whole word.

use super::value::RecordedValue;

/// Longer text is cut to this many bytes and ends in an ellipsis.
pub(crate) const MAX_TEXT_BYTES: usize = 64 * 1024;
const ELLIPSIS: &str = "…";

const FALSE: u64 = 1;
const TRUE: u64 = 2;
const SIGNED: u64 = 3;
const UNSIGNED: u64 = 4;
const FLOAT: u64 = 5;
const STR: u64 = 6;
const NAME: u64 = 7;
const FLOW: u64 = 8;
const KEY_INLINE: u64 = 1 << 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Key<'a> {
    Index(u16),
    Inline(&'a str),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Arg<'a> {
    Field(Key<'a>, RecordedValue<'a>),
    /// A name known only at run time. It comes first, and replaces the call site's.
    Name(&'a str),
    /// This span is one of the two that the flow with this id joins.
    Flow(u64),
}

/// Arguments that can say how much room they need before they are written.
pub(crate) trait Encode {
    fn words(&self) -> usize;
    /// Calls `put` exactly [`words`](Self::words) times.
    fn encode(&self, put: &mut impl FnMut(u64));

    fn append_to(&self, words: &mut Vec<u64>) {
        self.encode(&mut |word| words.push(word));
    }
}

impl Encode for Arg<'_> {
    #[inline(always)]
    fn words(&self) -> usize {
        let text_words = |text: &str| encoded_len(text).div_ceil(8);
        1 + match *self {
            Arg::Field(key, value) => {
                let key_words = if let Key::Inline(key) = key { text_words(key) } else { 0 };
                key_words
                    + match value {
                        RecordedValue::Bool(_) => 0,
                        RecordedValue::Str(text) => text_words(text),
                        _ => 1,
                    }
            }
            Arg::Name(name) => text_words(name),
            Arg::Flow(_) => 1,
        }
    }

    #[inline(always)]
    fn encode(&self, put: &mut impl FnMut(u64)) {
        let (tag, number, text) = match *self {
            Arg::Field(_, RecordedValue::Bool(value)) => {
                (if value { TRUE } else { FALSE }, None, None)
            }
            Arg::Field(_, RecordedValue::Signed(value)) => (SIGNED, Some(value as u64), None),
            Arg::Field(_, RecordedValue::Unsigned(value)) => (UNSIGNED, Some(value), None),
            Arg::Field(_, RecordedValue::Float(value)) => (FLOAT, Some(value.to_bits()), None),
            Arg::Field(_, RecordedValue::Str(text)) => (STR, None, Some(text)),
            Arg::Name(name) => (NAME, None, Some(name)),
            Arg::Flow(id) => (FLOW, Some(id), None),
        };
        let len = text.map_or(0, encoded_len);
        let header = tag | (len as u64) << 32;
        match *self {
            Arg::Field(Key::Index(index), _) => put(header | u64::from(index) << 8),
            Arg::Field(Key::Inline(key), _) => {
                put(header | KEY_INLINE | (encoded_len(key) as u64) << 8);
                encode_text(key, put);
            }
            _ => put(header),
        }
        if let Some(number) = number {
            put(number);
        }
        if let Some(text) = text {
            encode_text(text, put);
        }
    }
}

/// Arguments that are encoded already.
impl Encode for [u64] {
    #[inline]
    fn words(&self) -> usize {
        self.len()
    }

    #[inline]
    fn encode(&self, put: &mut impl FnMut(u64)) {
        for &word in self {
            put(word);
        }
    }
}

pub(crate) const NO_ARGS: &[u64] = &[];

#[inline(always)]
fn encoded_len(text: &str) -> usize {
    if text.len() <= MAX_TEXT_BYTES { text.len() } else { kept(text).len() + ELLIPSIS.len() }
}

#[cold]
fn kept(long_text: &str) -> &[u8] {
    &long_text.as_bytes()[..long_text.floor_char_boundary(MAX_TEXT_BYTES - ELLIPSIS.len())]
}

#[inline(always)]
fn encode_text(text: &str, put: &mut impl FnMut(u64)) {
    if text.len() <= MAX_TEXT_BYTES {
        return encode_bytes(text.as_bytes(), put);
    }
    let kept = kept(text);
    let (whole_words, rest) = kept.split_at(kept.len() / 8 * 8);
    let mut tail = [0; 16];
    tail[..rest.len()].copy_from_slice(rest);
    tail[rest.len()..][..ELLIPSIS.len()].copy_from_slice(ELLIPSIS.as_bytes());
    for bytes in [whole_words, &tail[..rest.len() + ELLIPSIS.len()]] {
        encode_bytes(bytes, put);
    }
}

#[inline(always)]
fn encode_bytes(bytes: &[u8], put: &mut impl FnMut(u64)) {
    let (words, rest) = bytes.as_chunks();
    for &word in words {
        put(u64::from_ne_bytes(word));
    }
    // Shifts, because a copy of unknown length would be a call to memcpy.
    match bytes.last_chunk() {
        _ if rest.is_empty() => {}
        Some(&last) => put((u64::from_le_bytes(last) >> (64 - 8 * rest.len())).to_le()),
        None => put(rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)).to_le()),
    }
}

/// Decodes arguments that may be garbage: it stops at the first that makes no sense.
#[derive(Clone, Debug)]
pub(crate) struct Args<'a>(pub &'a [u64]);

impl<'a> Args<'a> {
    #[inline(always)]
    fn word(&mut self) -> Option<u64> {
        self.0.split_off_first().copied()
    }

    fn text(&mut self, len: u64) -> Option<&'a str> {
        let len = usize::try_from(len).ok()?;
        let words = self.0.split_off(..len.div_ceil(8))?;
        Some(str::from_utf8(&bytemuck::cast_slice(words)[..len]).unwrap_or("\u{fffd}"))
    }
}

impl<'a> Iterator for Args<'a> {
    type Item = Arg<'a>;

    /// Most events have no arguments, and are spared the call.
    #[inline(always)]
    fn next(&mut self) -> Option<Arg<'a>> {
        let header = self.word()?;
        self.decode(header)
    }
}

impl<'a> Args<'a> {
    fn decode(&mut self, header: u64) -> Option<Arg<'a>> {
        let (key, len) = (header >> 8 & 0xff_ffff, header >> 32);
        let key = match header & KEY_INLINE {
            0 => Key::Index(key as u16),
            _ => Key::Inline(self.text(key)?),
        };
        Some(match header & 0xf {
            FALSE => Arg::Field(key, RecordedValue::Bool(false)),
            TRUE => Arg::Field(key, RecordedValue::Bool(true)),
            SIGNED => Arg::Field(key, RecordedValue::Signed(self.word()? as i64)),
            UNSIGNED => Arg::Field(key, RecordedValue::Unsigned(self.word()?)),
            FLOAT => Arg::Field(key, RecordedValue::Float(f64::from_bits(self.word()?))),
            STR => Arg::Field(key, RecordedValue::Str(self.text(len)?)),
            NAME => Arg::Name(self.text(len)?),
            FLOW => Arg::Flow(self.word()?),
            _ => return None,
        })
    }
}

/// For a source that makes its events on the server's side.
#[cfg(feature = "embedded")]
pub(crate) fn encode_fields<'a>(
    fields: impl IntoIterator<Item = (&'a str, RecordedValue<'a>)>,
) -> Vec<u64> {
    let mut args = Vec::new();
    for (key, value) in fields {
        Arg::Field(Key::Inline(key), value).append_to(&mut args);
    }
    args
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn encoded(args: &[Arg]) -> Vec<u64> {
        let mut words = Vec::new();
        for arg in args {
            arg.append_to(&mut words);
        }
        assert_eq!(words.len(), args.iter().map(Arg::words).sum::<usize>());
        words
    }

    #[test]
    fn long_text_is_cut_between_characters() {
        for padding in 0..8 {
            let text = "x".repeat(padding) + &"🦀".repeat(MAX_TEXT_BYTES);
            let words = encoded(&[Arg::Name(&text), Arg::Flow(7)]);
            let args: Vec<_> = Args(&words).collect();
            let [Arg::Name(cut), Arg::Flow(7)] = args[..] else { panic!("{args:?}") };
            assert!((MAX_TEXT_BYTES - 3..=MAX_TEXT_BYTES).contains(&cut.len()));
            assert!(text.starts_with(cut.strip_suffix('…').unwrap()));
        }
    }

    proptest! {
        #[test]
        fn arguments_come_back_as_they_went_in(
            key: String, text: String, index: u16, signed: i64, unsigned: u64, flag: bool,
        ) {
            let args = [
                Arg::Name(&text),
                Arg::Field(Key::Inline(&key), RecordedValue::Str(&text)),
                Arg::Field(Key::Index(index), RecordedValue::Signed(signed)),
                Arg::Field(Key::Inline(&key), RecordedValue::Unsigned(unsigned)),
                Arg::Field(Key::Index(index), RecordedValue::Float(signed as f64 / 3.0)),
                Arg::Field(Key::Index(index), RecordedValue::Bool(flag)),
                Arg::Flow(unsigned),
            ];
            let words = encoded(&args);
            prop_assert_eq!(Args(&words).collect::<Vec<_>>(), args);
        }

        #[test]
        fn garbage_yields_no_more_arguments_than_words(words: Vec<u64>, mask: u64) {
            let words: Vec<_> = words.iter().map(|word| word & (mask | 0xff)).collect();
            prop_assert!(Args(&words).count() <= words.len());
        }
    }
}
