//! Walks through JSON of any size, holding only one value at a time.

use std::{borrow::Cow, fmt, io::Read};

use serde::de::DeserializeOwned;

use crate::{
    import::{Bytes, Tally},
    schema::json,
};

pub(crate) const MAX_VALUE_BYTES: usize = 16 << 20;
const READ_BYTES: usize = 256 << 10;
/// With this much in the buffer, a value is seldom cut by its end.
const MARGIN_BYTES: usize = 8 << 10;
const MAX_KEY_BYTES: usize = 4096;

/// Why the cursor cannot go on from where it is.
#[derive(Debug, PartialEq)]
pub(crate) enum Break {
    InputEnds,
    TooLong,
    NotJson,
}

impl fmt::Display for Break {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::InputEnds => "the input ends inside it",
            Self::TooLong => "it is over the limit of 16 MiB",
            Self::NotJson => "it is not JSON",
        })
    }
}

pub(crate) struct JsonCursor<'a> {
    /// It is gone once it has ended or failed.
    text: Option<Bytes<'a>>,
    /// It is checked for UTF-8 a block at a time, which is much quicker than a value at a time.
    buffer: String,
    /// What has been read after it: the start of a character.
    block: Vec<u8>,
    at: usize,
    /// Where the buffer begins in the input.
    base: u64,
    /// Where reading failed, and why.
    failure: Option<(u64, String)>,
    /// Where the first U+FFFD is.
    bad_text_offset: Option<u64>,
}

impl<'a> JsonCursor<'a> {
    pub fn new(text: Bytes<'a>) -> Self {
        Self::starting_at(0, text)
    }

    /// For a text that begins at this offset of its input.
    pub fn starting_at(base: u64, text: Bytes<'a>) -> Self {
        Self {
            text: Some(text),
            buffer: String::new(),
            block: Vec::new(),
            at: 0,
            base,
            failure: None,
            bad_text_offset: None,
        }
    }

    /// The keys of the first object in `head`, as far as it goes.
    #[cfg(feature = "cli")]
    pub fn first_keys(head: &'a str) -> Vec<String> {
        let mut cursor = Self::new(Box::new(head.as_bytes()));
        let mut keys = Vec::new();
        _ = cursor.enter(b'[');
        _ = cursor.each_member(|cursor, key| {
            keys.push(key.to_owned());
            cursor.skip_value()
        });
        keys
    }

    /// Reports what went wrong with the bytes beneath the JSON.
    pub fn finish(self, tally: &mut Tally) {
        if let Some(offset) = self.bad_text_offset {
            tally.warn_of_bad_text(offset);
        }
        if let Some((offset, error)) = self.failure {
            tally.cut(offset, error);
        }
    }

    pub fn offset(&self) -> u64 {
        self.base + self.at as u64
    }

    /// As much as has been read of what is ahead.
    #[inline]
    pub fn rest(&self) -> &[u8] {
        &self.buffer.as_bytes()[self.at..]
    }

    /// It is empty if the cursor is inside a character.
    #[inline]
    pub fn rest_text(&self) -> &str {
        self.buffer.get(self.at..).unwrap_or_default()
    }

    #[inline]
    pub fn advance(&mut self, bytes: usize) {
        self.at += bytes;
    }

    /// Returns whether it got more.
    pub fn fill(&mut self) -> bool {
        let Some(text) = &mut self.text else { return false };
        let passed = self.buffer.floor_char_boundary(self.at);
        self.buffer.drain(..passed);
        self.base += passed as u64;
        self.at -= passed;
        let had = self.buffer.len();
        let wanted = READ_BYTES.max(had);
        let outcome = text.take(wanted as u64).read_to_end(&mut self.block);
        if !outcome.as_ref().is_ok_and(|&len| len == wanted) {
            self.text = None;
        }
        // The last character may go on in the next block.
        let last_start = self.block.iter().rev().take(4).position(|byte| byte & 0xc0 != 0x80);
        let kept = if self.text.is_some() { last_start.map_or(0, |back| back + 1) } else { 0 };
        let whole = self.block.len() - kept;
        let new_text = &self.block[..whole];
        let new_text =
            str::from_utf8(new_text).map_or_else(|_| String::from_utf8_lossy(new_text), Cow::from);
        if self.bad_text_offset.is_none() {
            let found = memchr::memmem::find(new_text.as_bytes(), "\u{fffd}".as_bytes());
            self.bad_text_offset = found.map(|at| self.base + (had + at) as u64);
        }
        self.buffer.push_str(&new_text);
        self.block.drain(..whole);
        if let Err(error) = outcome {
            self.failure = Some((self.base + self.buffer.len() as u64, error.to_string()));
        }
        self.buffer.len() > had
    }

    #[inline]
    pub fn peek(&mut self) -> Option<u8> {
        if self.buffer.len() - self.at < MARGIN_BYTES {
            self.fill();
        }
        self.rest().first().copied()
    }

    /// Passes over the bytes that `is_skipped` accepts, and gives the one after them.
    pub fn peek_past(&mut self, is_skipped: impl Fn(u8) -> bool) -> Result<u8, Break> {
        loop {
            match self.peek().ok_or(Break::InputEnds)? {
                byte if is_skipped(byte) => self.at += 1,
                byte => return Ok(byte),
            }
        }
    }

    /// Steps inside the next value if it opens with this bracket. Returns whether it does.
    pub fn enter(&mut self, bracket: u8) -> Result<bool, Break> {
        let is_there = self.peek_past(|byte| byte.is_ascii_whitespace())? == bracket;
        self.at += usize::from(is_there);
        Ok(is_there)
    }

    /// Steps out of an array or an object if it is at its end. Returns whether it is.
    fn leave(&mut self, bracket: u8) -> Result<bool, Break> {
        self.peek_past(|byte| byte.is_ascii_whitespace() || byte == b',')?;
        self.enter(bracket)
    }

    /// Inside an object, steps to the next value and gives its key, or else steps out.
    pub fn next_key(&mut self) -> Result<Option<String>, Break> {
        if self.leave(b'}')? {
            return Ok(None);
        }
        let len = self
            .value_len(MAX_KEY_BYTES)
            .map_err(|error| if error == Break::TooLong { Break::NotJson } else { error })?;
        let key = String::from_utf8_lossy(&self.rest()[..len]).trim_matches(['"', '\'']).to_owned();
        self.at += len;
        if self.enter(b':')? { Ok(Some(key)) } else { Err(Break::NotJson) }
    }

    /// `visit` must pass over the value. Anything but an object is passed over whole.
    pub fn each_member(
        &mut self,
        mut visit: impl FnMut(&mut Self, &str) -> Result<(), Break>,
    ) -> Result<(), Break> {
        if !self.enter(b'{')? {
            return self.skip_value();
        }
        while let Some(key) = self.next_key()? {
            visit(self, &key)?;
        }
        Ok(())
    }

    /// `visit` must pass over the element. Anything but an array is passed over whole.
    pub fn each_element(
        &mut self,
        mut visit: impl FnMut(&mut Self) -> Result<(), Break>,
    ) -> Result<(), Break> {
        if !self.enter(b'[')? {
            return self.skip_value();
        }
        while !self.leave(b']')? {
            visit(self)?;
        }
        Ok(())
    }

    /// Passes over a value of any size.
    pub fn skip_value(&mut self) -> Result<(), Break> {
        let mut extent = self.begin_value()?;
        loop {
            if let Some(len) = extent.find_end(self.rest()) {
                self.at += len;
                return Ok(());
            }
            self.at = self.buffer.len();
            if !self.fill() {
                return Err(Break::InputEnds);
            }
        }
    }

    /// Takes a value's text, which nobody has checked.
    pub fn take_text(&mut self) -> Result<&str, Break> {
        let len = self.value_len(MAX_VALUE_BYTES)?;
        self.at += len;
        self.buffer.get(self.at - len..self.at).ok_or(Break::NotJson)
    }

    /// The inner error says why the value, which is passed over, is not a `T`.
    pub fn take<T: DeserializeOwned>(&mut self) -> Result<serde_json::Result<T>, Break> {
        self.take_text().map(json::parse)
    }

    fn begin_value(&mut self) -> Result<Extent, Break> {
        match self.peek_past(|byte| byte.is_ascii_whitespace())? {
            b',' | b':' | b'}' | b']' => Err(Break::NotJson),
            _ => Ok(Extent::default()),
        }
    }

    fn value_len(&mut self, max_bytes: usize) -> Result<usize, Break> {
        let mut extent = self.begin_value()?;
        let mut searched = 0;
        loop {
            let end = extent.find_end(&self.rest()[searched..]).map(|len| searched + len);
            searched = self.rest().len();
            match end {
                Some(len) if len <= max_bytes => return Ok(len),
                _ if searched > max_bytes => return Err(Break::TooLong),
                _ if !self.fill() => return Err(Break::InputEnds),
                _ => {}
            }
        }
    }
}

/// Finds where a value ends by its quotes and brackets alone.
#[derive(Default)]
struct Extent {
    depth: u64,
    quote: Option<u8>,
    is_escaped: bool,
}

impl Extent {
    /// Takes the value's next bytes. If it ends among them, gives how many are its own.
    fn find_end(&mut self, bytes: &[u8]) -> Option<usize> {
        for (at, &byte) in bytes.iter().enumerate() {
            match (self.quote, byte) {
                (Some(_), _) if self.is_escaped => self.is_escaped = false,
                (Some(_), b'\\') => self.is_escaped = true,
                (Some(quote), _) if byte == quote && self.depth == 0 => return Some(at + 1),
                (Some(quote), _) if byte == quote => self.quote = None,
                (Some(_), _) => {}
                (None, b'"' | b'\'') => self.quote = Some(byte),
                (None, b'{' | b'[') => self.depth += 1,
                (None, b'}' | b']') if self.depth == 1 => return Some(at + 1),
                (None, b'}' | b']') if self.depth > 1 => self.depth -= 1,
                (None, b'}' | b']' | b',' | b':' | b' ' | b'\t' | b'\r' | b'\n')
                    if self.depth == 0 =>
                {
                    return Some(at);
                }
                (None, _) => {}
            }
        }
        None
    }
}
