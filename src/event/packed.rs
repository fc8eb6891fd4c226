//! Anything that is off the hot path, as words: a length in bytes, then that many of postcard.

use postcard::ser_flavors::Flavor;
use serde::{Serialize, Serializer, de::DeserializeOwned};

pub(crate) fn pack(value: &impl Serialize) -> Vec<u64> {
    // Serialising plain data into memory cannot fail.
    let bytes = postcard::to_allocvec(value).unwrap_or_default();
    let mut words = vec![0; 1 + bytes.len().div_ceil(8)];
    words[0] = bytes.len() as u64;
    bytemuck::cast_slice_mut(&mut words[1..])[..bytes.len()].copy_from_slice(&bytes);
    words
}

/// Takes the first value off `words`, unless there is none or it is garbage.
pub(crate) fn unpack<T: DeserializeOwned>(words: &mut &[u64]) -> Option<T> {
    let len = usize::try_from(*words.split_off_first()?).ok()?;
    let body = words.split_off(..len.div_ceil(8))?;
    postcard::from_bytes(&bytemuck::cast_slice(body)[..len]).ok()
}

/// Adds a value to `bytes` as postcard. Its own `to_io` would copy each byte by a call.
#[inline]
pub(crate) fn append(value: &(impl Serialize + ?Sized), bytes: &mut Vec<u8>) {
    // Serialising plain data into memory cannot fail.
    _ = postcard::serialize_with_flavor(value, Appender(bytes));
}

/// For `serialize_with`. Serde would take a slice's bytes one at a time.
#[inline]
pub(crate) fn serialise_bytes<S: Serializer>(
    bytes: &[u8],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

struct Appender<'a>(&'a mut Vec<u8>);

impl Flavor for Appender<'_> {
    type Output = ();

    #[inline(always)]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    /// Most are numbers of a few bytes, for which a call to `memcpy` costs more than a loop.
    #[inline(always)]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        const LONGEST_NUMBER: usize = 10;
        if bytes.len() <= LONGEST_NUMBER {
            for &byte in bytes {
                self.0.push(byte);
            }
        } else {
            self.0.extend_from_slice(bytes);
        }
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}
