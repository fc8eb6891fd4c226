//! Counts what each span allocates through a [`CountingAllocator`](super::CountingAllocator), while a session
//! wants that.
//!
//! A thread adds up its allocations, and writes the sum just before its next event. The sum thus lies inside the
//! span or the poll that was innermost meanwhile.

use std::cell::Cell;

use crate::{
    event::{
        allocations::{ALLOCATIONS, BLOCKS_KEY, BYTES_KEY, COUNT},
        record::Kind,
        value::RecordedValue,
    },
    probe::{
        call_site::{CDP_TRACE_CALL_SITES, CallSite, MacroArguments},
        thread_writer::ThreadWriter,
    },
};

#[allow(unsafe_code, reason = "the attribute names a link section")]
#[linkme::distributed_slice(CDP_TRACE_CALL_SITES)]
static SITE: CallSite = CallSite::new(ALLOCATIONS, COUNT, &[BLOCKS_KEY, BYTES_KEY], ("", 0));

#[derive(Clone, Copy, Default)]
struct Count {
    blocks: u64,
    bytes: u64,
}

// Neither has a destructor, so using them allocates nothing.
thread_local! {
    static UNWRITTEN: Cell<Count> = const { Cell::new(Count { blocks: 0, bytes: 0 }) };
    static IS_IN_PROBE: Cell<bool> = const { Cell::new(false) };
}

#[inline]
pub(super) fn add(bytes: usize) {
    if SITE.switch.get_if_decided().is_some() && !IS_IN_PROBE.get() {
        let count = UNWRITTEN.get();
        UNWRITTEN.set(Count { blocks: count.blocks + 1, bytes: count.bytes + bytes as u64 });
    }
}

#[inline(always)]
pub(in crate::probe) fn write(writer: &mut ThreadWriter) {
    #[cold]
    fn write_unwritten(writer: &mut ThreadWriter) {
        let Count { blocks, bytes } = UNWRITTEN.take();
        if let (Some(site), true) = (SITE.switch.get_if_decided(), writer.has_open_spans()) {
            let fields = MacroArguments(
                None,
                [RecordedValue::Unsigned(blocks), RecordedValue::Unsigned(bytes)],
            );
            writer.event(Kind::Instant, site, [], &fields);
        }
    }
    if UNWRITTEN.get().blocks != 0 {
        write_unwritten(writer);
    }
}

/// Until it is dropped, what the thread allocates is the probe's own and counts for no span.
pub(in crate::probe) struct Uncounted(bool);

impl Uncounted {
    #[inline]
    pub fn begin() -> Self {
        Self(IS_IN_PROBE.replace(true))
    }
}

impl Drop for Uncounted {
    #[inline]
    fn drop(&mut self) {
        IS_IN_PROBE.set(self.0);
    }
}
