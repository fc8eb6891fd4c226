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
mod names_reader;
#[cfg(test)]
mod parent_tests;
#[cfg(feature = "cli")]
pub(crate) mod remote;
mod ring_reader;
mod shared_records;
mod slice;
#[cfg(test)]
mod tests;
mod thread_numbering;
mod thread_spans;
mod timebase;
#[cfg(feature = "cli")]
mod unreadable;

use std::sync::Arc;

pub(super) use self::names_reader::Describer;
pub(crate) use self::thread_numbering::ThreadNumbering;
use self::{
    keyed_spans::KeyedSpans, names_reader::NamesReader, ring_reader::RingReader,
    shared_records::SharedRecords, timebase::Timebase,
};
use crate::{
    bounded::Quota,
    collector::{Sink, Source, SourceInfo},
    event::{
        demand::Demand,
        memory_dump::{DumpReply, DumpRequest},
        site::SiteId,
    },
    model::LossCause,
    probe::segment::{DropCause, Segment},
};

/// The way back to a probe. No call may block.
pub(crate) trait ProbeControl: Send {
    fn configure(&mut self, demand: &Demand);
    /// Whether the probe has acted on the last `configure`.
    fn is_configured(&self) -> bool {
        true
    }
    fn dump_memory(&mut self, request: DumpRequest, reply: DumpReply);
}

/// For tests and fuzzers, which write every event into the rings themselves, wanted or not.
#[cfg(any(test, fuzzing))]
pub(crate) struct NoControl;

#[cfg(any(test, fuzzing))]
impl ProbeControl for NoControl {
    fn configure(&mut self, _: &Demand) {}
    fn dump_memory(&mut self, _: DumpRequest, _: DumpReply) {}
}

pub(crate) struct ProbeSource {
    segment: Arc<Segment>,
    control: Box<dyn ProbeControl>,
    is_recording: bool,
    timebase: Timebase,
    table_bytes: Quota,
    names: NamesReader,
    numbering: ThreadNumbering,
    /// `None` until the first drain, which only notes the counts so far.
    total_drops: Option<u64>,
    /// By site, then by cause.
    drops: Vec<[u64; DropCause::ALL.len()]>,
    rings: Vec<RingReader>,
    spare: RingReader,
    scratch: Vec<u64>,
    shared: SharedRecords,
    keyed: KeyedSpans,
    /// What forgotten spans held, until the next drain can say so.
    forgotten_words: usize,
}

impl ProbeSource {
    pub fn new(
        segment: Arc<Segment>,
        control: impl ProbeControl + 'static,
        table_bytes: Quota,
        numbering: ThreadNumbering,
    ) -> Self {
        // What an earlier daemon left unread, or was told of, is not this one's.
        let at_head = |index| RingReader::at_head(&segment, index, &numbering);
        Self {
            rings: (0..segment.rings_used()).map(at_head).collect(),
            spare: at_head(segment.spare_ring()),
            segment,
            control: Box::new(control),
            is_recording: false,
            timebase: Timebase::new(),
            names: NamesReader::new(&table_bytes),
            table_bytes,
            numbering,
            total_drops: None,
            drops: Vec::new(),
            scratch: Vec::new(),
            shared: SharedRecords::default(),
            keyed: KeyedSpans::default(),
            forgotten_words: 0,
        }
    }

    fn read_drops(&mut self, are_new: bool, sink: &mut Sink) {
        self.drops.resize(sink.sites().len().min(SiteId::MAX), Default::default());
        for (index, charged) in self.drops.iter_mut().enumerate() {
            let site = SiteId::from_index(index);
            for (cause, charged) in DropCause::ALL.into_iter().zip(charged) {
                let count = self.segment.drops(site, cause);
                if count > *charged {
                    if are_new {
                        sink.lose(Some(site), loss_cause(cause), count - *charged);
                    }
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
    fn info(&self) -> SourceInfo {
        SourceInfo {
            describer: Some(Box::new(Describer::new(self.segment.clone(), &self.table_bytes))),
            ..SourceInfo::default()
        }
    }

    fn configure(&mut self, demand: &Demand) {
        if !self.is_recording || !demand.is_recording() {
            // Between sessions the probe does not say when keyed spans close, and the machine
            // may have slept.
            self.forgotten_words += self.keyed.clear();
            self.shared = SharedRecords::default();
            self.timebase = Timebase::new();
        }
        self.is_recording = demand.is_recording();
        self.control.configure(demand);
    }

    fn is_configured(&self) -> bool {
        self.control.is_configured()
    }

    fn has_news(&self) -> bool {
        let segment = &*self.segment;
        self.rings.len() != segment.rings_used()
            || self.total_drops != Some(segment.total_drops())
            || self.names.has_news(segment)
            || self.rings.iter().chain([&self.spare]).any(|reader| reader.has_news(segment))
    }

    fn drain(&mut self, sink: &mut Sink) -> bool {
        sink.let_go(std::mem::take(&mut self.forgotten_words));
        self.timebase.advance();
        let new_rings = self.rings.len()..self.segment.rings_used();
        self.rings.extend(new_rings.map(|index| RingReader::new(index, &self.numbering)));
        for reader in self.rings.iter_mut().chain([&mut self.spare]) {
            reader.look(&self.segment);
        }
        let total_drops = self.segment.total_drops();
        // After the heads and the total, so that every site they involve is described.
        self.names.read_into(&self.segment, sink);
        let before = self.total_drops.replace(total_drops);
        if before.unwrap_or(0) != total_drops {
            self.read_drops(before.is_some(), sink);
        }

        let mut busy = false;
        for reader in self.rings.iter_mut().chain([&mut self.spare]) {
            busy |= reader.drain(
                &self.segment,
                &self.timebase,
                &mut self.scratch,
                &mut self.shared,
                self.names.cause_of_bad_records(),
                sink,
            );
        }
        self.shared.apply(&mut self.keyed, sink);
        busy
    }

    fn report_open_spans(&mut self, sink: &mut Sink) {
        let now_ns = self.timebase.now_ns();
        for reader in &self.rings {
            reader.spans().report_open(now_ns, &mut self.keyed, sink);
        }
        self.keyed.report_open(now_ns, sink);
    }

    fn dump_memory(&mut self, request: DumpRequest, reply: DumpReply) {
        self.control.dump_memory(request, reply);
    }
}
