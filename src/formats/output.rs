//! The destination that every writer is given.

use std::io;

/// Where a trace's bytes go.
pub(crate) trait Output {
    /// `bytes` follow those before. If nothing else came, `ending` would make a valid file of it
    /// all. It is empty in the last call.
    fn append(&mut self, bytes: &[u8], ending: &[u8]) -> io::Result<()>;
}

#[cfg(any(test, fuzzing))]
impl Output for Vec<u8> {
    fn append(&mut self, bytes: &[u8], _: &[u8]) -> io::Result<()> {
        self.extend_from_slice(bytes);
        Ok(())
    }
}
