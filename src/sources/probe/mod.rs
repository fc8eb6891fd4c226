//! Reads a probe's segment, and pairs its records into finished events.
//!
//! Each drain fixes a moment, and takes from every ring the records stamped up to it. Whatever
//! caused one of those records was published before that moment, so it is in the same drain or
//! an earlier one, whichever thread wrote it. Records that concern several threads can therefore
//! be sorted and applied in order, a drain at a time.

#[cfg(test)]
mod conservation_tests;
mod keyed_spans;
mod late_args;
mod ring_reader;
mod shared_records;
#[cfg(test)]
mod tests;
mod thread_spans;
mod timebase;

use std::sync::Arc;

use self::{
    keyed_spans::KeyedSpans, ring_reader::RingReader, shared_records::SharedRecords,
    timebase::Timebase,
};
use crate::{
    collector::{LossCause, Sink, Source},
    event::{
        demand::Demand,
        memory_dump::{DumpReply, DumpRequest},
        packed,
        site::SiteId,
    },
    probe::{
        names::Entry,
        segment::{DropCause, Segment},
    },
};

const NAMES_FULL: &str = "The program has more call sites and declarations than the probe has room for. \
                          Those that came last are left out.";

/// The way back to a probe. No call may block.
pub(crate) trait ProbeControl: Send {
    fn configure(&mut self, demand: &Demand);
    fn dump_memory(&mut self, request: DumpRequest, reply: DumpReply);
}

pub(crate) struct ProbeSource {
    segment: Arc<Segment>,
    control: Box<dyn ProbeControl>,
    is_recording: bool,
    timebase: Timebase,
    names_read: usize,
    names_are_full: bool,
    total_drops: u64,
    /// By site, then by cause.
    drops: Vec<[u64; DropCause::ALL.len()]>,
    rings: Vec<RingReader>,
    scratch: Vec<u64>,
    shared: SharedRecords,
    keyed: KeyedSpans,
}

impl ProbeSource {
    pub fn new(segment: Arc<Segment>, control: impl ProbeControl + 'static) -> Self {
        Self {
            segment,
            control: Box::new(control),
            is_recording: false,
            timebase: Timebase::new(),
            names_read: 0,
            names_are_full: false,
            total_drops: 0,
            drops: Vec::new(),
            rings: Vec::new(),
            scratch: Vec::new(),
            shared: SharedRecords::default(),
            keyed: KeyedSpans::default(),
        }
    }

    fn read_names(&mut self, sink: &mut Sink) {
        let words = self.segment.names_since(self.names_read);
        self.names_read += words.len();
        let mut rest = &words[..];
        while let Some(entry) = packed::unpack(&mut rest) {
            match entry {
                Entry::Site(site) => sink.add_site(site),
                Entry::ProcessName(name) => sink.set_process_name(name),
                Entry::Category(name, category) => {
                    sink.update_catalog(|catalog| _ = catalog.categories.insert(name, category));
                }
                Entry::AllowedKey(key) => {
                    sink.update_catalog(|catalog| _ = catalog.allowed_keys.insert(key));
                }
                Entry::Full => self.names_are_full = true,
            }
        }
        if self.names_are_full {
            sink.notice(NAMES_FULL);
        }
    }

    fn read_drops(&mut self, sink: &mut Sink) {
        self.drops.resize(sink.sites().len(), Default::default());
        for (index, charged) in self.drops.iter_mut().enumerate() {
            let site = SiteId::from_index(index);
            for (cause, charged) in DropCause::ALL.into_iter().zip(charged) {
                let count = self.segment.drops(site, cause);
                if count > *charged {
                    sink.lose(Some(site), loss_cause(cause), count - *charged);
                    *charged = count;
                }
            }
        }
    }
}

fn loss_cause(cause: DropCause) -> LossCause {
    match cause {
        DropCause::RingFull => LossCause::ThreadRingFull,
        DropCause::NoRing => LossCause::NoThreadRing,
        DropCause::PartOfSpan => LossCause::PartOfSpan,
    }
}

impl Source for ProbeSource {
    fn configure(&mut self, demand: &Demand) {
        if !self.is_recording || !demand.is_recording() {
            // Between sessions the probe does not say when keyed spans close, and the machine
            // may have slept.
            self.keyed = KeyedSpans::default();
            self.shared = SharedRecords::default();
            self.timebase = Timebase::new();
        }
        self.is_recording = demand.is_recording();
        self.control.configure(demand);
    }

    fn drain(&mut self, sink: &mut Sink) -> bool {
        self.timebase.advance();
        let rings = self.segment.rings_used().max(self.rings.len());
        self.rings.resize_with(rings, RingReader::default);
        for (index, reader) in self.rings.iter_mut().enumerate() {
            reader.look(&self.segment.ring(index));
        }
        let total_drops = self.segment.total_drops();
        // After the heads and the total, so that every site they involve is described.
        self.read_names(sink);
        if std::mem::replace(&mut self.total_drops, total_drops) != total_drops {
            self.read_drops(sink);
        }

        let mut busy = false;
        for (index, reader) in self.rings.iter_mut().enumerate() {
            let ring = self.segment.ring(index);
            busy |= reader.drain(&ring, &self.timebase, &mut self.scratch, &mut self.shared, sink);
        }
        self.shared.apply(&mut self.keyed, sink);
        busy
    }

    fn report_open_spans(&mut self, sink: &mut Sink) {
        let now_ns = self.timebase.now_ns();
        for reader in &self.rings {
            reader.spans().report_open(now_ns, &self.keyed, sink);
        }
        self.keyed.report_open(now_ns, sink);
    }

    fn dump_memory(&mut self, request: DumpRequest, reply: DumpReply) {
        self.control.dump_memory(request, reply);
    }
}
