//! The ids that a probe's threads have in traces.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::model::ThreadId;

type Translate = dyn FnMut(u32) -> Option<u32> + Send;

/// By default a thread keeps the number that the probe gives for it. All of a probe's rings share one.
#[derive(Clone, Default)]
pub(crate) struct ThreadNumbering(Option<Arc<Mutex<Translate>>>);

impl ThreadNumbering {
    pub fn translated(translate: impl FnMut(u32) -> Option<u32> + Send + 'static) -> Self {
        Self(Some(Arc::new(Mutex::new(translate))))
    }

    pub(super) fn id(&self, tid: u32) -> ThreadId {
        let number = self.0.as_ref().map_or(Some(tid), |translate| translate.lock()(tid));
        number.map_or_else(ThreadId::unnumbered, ThreadId::Number)
    }
}
