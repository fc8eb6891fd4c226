//! The name by which producers and sources know a session.

/// A collector never gives the same one twice.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct SessionId(pub(super) u64);

impl SessionId {
    pub(super) fn next(self) -> Self {
        Self(self.0 + 1)
    }
}
