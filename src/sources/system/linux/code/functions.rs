//! Finds the function at an address by a binary's `.eh_frame`, which even a stripped one has.
//!
//! Entries are parsed only when they are asked for. Parsing all of a large binary's at once takes
//! longer than the kernel's rings last.

use std::{ops::Range, sync::Arc};

use framehop::ExplicitModuleSectionInfo;
use gimli::{BaseAddresses, EhFrame, EhFrameHdr, NativeEndian, UnwindSection};
use parking_lot::Mutex;

use crate::bounded::Recent;

/// Only 64-bit files are read.
const ADDRESS_BYTES: u8 = 8;

pub(super) struct FunctionStarts {
    frames: Arc<[u8]>,
    index: Arc<[u8]>,
    bases: BaseAddresses,
    /// By address.
    starts: Mutex<Recent<Option<u64>, { 1 << 14 }>>,
}

impl FunctionStarts {
    /// Gives nothing for a binary without a table of functions.
    pub fn new(sections: &ExplicitModuleSectionInfo<Arc<[u8]>>) -> Option<Self> {
        let bases = BaseAddresses::default()
            .set_eh_frame(sections.eh_frame_svma.as_ref()?.start)
            .set_eh_frame_hdr(sections.eh_frame_hdr_svma.as_ref()?.start);
        let index = sections.eh_frame_hdr.clone()?;
        EhFrameHdr::new(&index, NativeEndian).parse(&bases, ADDRESS_BYTES).ok()?.table()?;
        Some(Self { frames: sections.eh_frame.clone()?, index, bases, starts: Mutex::default() })
    }

    pub fn start_of(&self, address: u64) -> Option<u64> {
        let mut starts = self.starts.lock();
        if let Some(&start) = starts.get(address) {
            return start;
        }
        let start = self.range_of(address).map(|range| range.start);
        starts.insert(address, start);
        start
    }

    pub fn range_of(&self, address: u64) -> Option<Range<u64>> {
        let frames = EhFrame::new(&self.frames, NativeEndian);
        let index =
            EhFrameHdr::new(&self.index, NativeEndian).parse(&self.bases, ADDRESS_BYTES).ok()?;
        let entry =
            index.table()?.fde_for_address(&frames, &self.bases, address, EhFrame::cie_from_offset);
        entry.ok().map(|entry| entry.initial_address()..entry.end_address())
    }
}
