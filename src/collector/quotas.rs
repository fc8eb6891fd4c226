//! The limits that a collector keeps to, and a producer's share of them.

use crate::bounded::{Exceeded, Permit, Quota};

/// What a collector may hold. The default has no limits.
#[derive(Clone)]
pub(crate) struct Quotas {
    /// It covers every buffer, and every trace that is still being delivered.
    pub event_bytes: Quota,
    /// It covers what sources keep for their producers: threads, names and open spans.
    pub table_bytes: Quota,
    pub producers: Quota,
    /// It applies to each producer separately.
    pub open_spans: usize,
}

impl Default for Quotas {
    fn default() -> Self {
        Self {
            event_bytes: Quota::default(),
            table_bytes: Quota::default(),
            producers: Quota::default(),
            open_spans: usize::MAX,
        }
    }
}

impl Quotas {
    pub(super) fn admit(&self, table_bytes: Quota) -> Result<Admission, Exceeded> {
        Ok(Admission { table_bytes, _place: self.producers.take(1)? })
    }
}

/// The right to be a producer. The default is for one that the server's owner chose, and that
/// counts against no limit.
#[derive(Default)]
pub(crate) struct Admission {
    /// The memory for all that its source keeps.
    pub table_bytes: Quota,
    _place: Permit,
}
