//! Takes the parts of a record from its words.

use std::{borrow::Cow, num::NonZeroU64, ops::Range};

use foldhash::HashMap;

use crate::{
    import::Rejection,
    model::{Fields, Value},
    schema::fxt::{INLINE_STRING, argument},
};

const TOO_SHORT: &str = "its record is too short for what it holds";

#[inline]
pub(super) fn bits(word: u64, range: Range<u32>) -> u64 {
    word >> range.start & u64::MAX >> (64 - range.len())
}

/// What one provider's records refer to.
#[derive(Default)]
pub(super) struct ProviderTables {
    pub strings: HashMap<u64, Box<str>>,
    /// Each is a pid and a tid.
    pub threads: HashMap<u64, (u64, u64)>,
    /// Without it a tick is a nanosecond.
    pub ticks_per_second: Option<NonZeroU64>,
}

/// What is left of a record.
pub(super) struct Words<'a>(pub &'a [u8]);

impl<'a> Words<'a> {
    #[inline(always)]
    pub fn word(&mut self) -> Result<u64, Rejection> {
        let (word, rest) = self.0.split_first_chunk().ok_or(TOO_SHORT)?;
        self.0 = rest;
        Ok(u64::from_le_bytes(*word))
    }

    /// Takes so many bytes, and the padding after them.
    #[inline(always)]
    pub fn bytes(&mut self, len: u64) -> Result<&'a [u8], Rejection> {
        let padded = self.0.split_off(..len.next_multiple_of(8) as usize).ok_or(TOO_SHORT)?;
        Ok(&padded[..len as usize])
    }

    pub fn text(&mut self, len: u64) -> Result<Cow<'a, str>, Rejection> {
        self.bytes(len).map(String::from_utf8_lossy)
    }

    #[inline(always)]
    pub fn string<'t>(
        &mut self,
        reference: u64,
        tables: &'t ProviderTables,
    ) -> Result<Cow<'t, str>, Rejection>
    where
        'a: 't,
    {
        match reference {
            0 => Ok("".into()),
            INLINE_STRING.. => self.text(reference - INLINE_STRING),
            index => Ok((&**tables
                .strings
                .get(&index)
                .ok_or("it refers to a string that is missing")?)
                .into()),
        }
    }

    /// Gives a pid and a tid.
    #[inline(always)]
    pub fn thread(
        &mut self,
        reference: u64,
        tables: &ProviderTables,
    ) -> Result<(u64, u64), Rejection> {
        match reference {
            0 => Ok((self.word()?, self.word()?)),
            index => {
                Ok(*tables.threads.get(&index).ok_or("it refers to a thread that is missing")?)
            }
        }
    }

    #[inline(always)]
    pub fn time_ns(&mut self, tables: &ProviderTables) -> Result<i64, Rejection> {
        const SECOND_NS: u64 = 1_000_000_000;
        let ticks = self.word()?;
        let ns = match tables.ticks_per_second.map(NonZeroU64::get) {
            None | Some(SECOND_NS) => ticks.into(),
            Some(rate) => u128::from(ticks) * u128::from(SECOND_NS) / u128::from(rate),
        };
        Ok(ns.try_into().unwrap_or(i64::MAX))
    }

    /// Replaces the content of `fields`.
    pub fn arguments(
        &mut self,
        count: u64,
        tables: &ProviderTables,
        fields: &mut Fields,
    ) -> Result<(), Rejection> {
        fields.clear();
        for _ in 0..count {
            let header = self.word()?;
            let mut body =
                Words(self.bytes(8 * bits(header, 4..16).checked_sub(1).ok_or(TOO_SHORT)?)?);
            let key = body.string(bits(header, 16..32), tables)?;
            let small = bits(header, 32..64);
            match bits(header, 0..4) {
                argument::NULL => fields.push(&key, Value::Json("null")),
                argument::BOOL => fields.push(&key, Value::Bool(small & 1 == 1)),
                argument::INT32 => fields.push(&key, Value::Signed((small as i32).into())),
                argument::UINT32 => fields.push(&key, Value::Unsigned(small)),
                argument::INT64 => fields.push(&key, Value::Signed(body.word()?.cast_signed())),
                argument::UINT64 | argument::KOID => {
                    fields.push(&key, Value::Unsigned(body.word()?))
                }
                argument::DOUBLE => fields.push(&key, Value::Float(f64::from_bits(body.word()?))),
                argument::POINTER => fields.push(&key, Value::Str(&format!("{:#x}", body.word()?))),
                argument::STRING => {
                    fields.push(&key, Value::Str(&body.string(bits(header, 32..48), tables)?))
                }
                // The format asks readers to pass over the types that they do not know.
                _ => {}
            }
        }
        Ok(())
    }
}
