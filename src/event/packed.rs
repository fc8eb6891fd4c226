//! Anything that is off the hot path, as words: a length in bytes, then that many of postcard.

use serde::{Serialize, de::DeserializeOwned};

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
