//! Takes records out of one thread ring. Nothing in the ring is trusted: it is copied first,
//! and only the copy is checked and used.

use super::{
    shared_records::SharedRecords, thread_numbering::ThreadNumbering, thread_spans::ThreadSpans,
    timebase::Timebase,
};
use crate::{
    collector::Sink,
    event::record::{Leaf, RecordError, UntrustedRecord},
    model::LossCause,
    probe::{ring::Ring, segment::Segment},
};

/// Small enough to stay in the first-level cache, and to give the writer room back early.
const BATCH_WORDS: usize = 2048;

pub(super) struct RingReader {
    index: usize,
    tail: u64,
    head: u64,
    /// The head at the drain before. Records below it are due whatever their stamp says, so
    /// that a wrong one cannot block the ring.
    previous_head: u64,
    /// The head may have been moved backwards, so records from before this could be old ones.
    garbage_until_ticks: u64,
    spans: ThreadSpans,
}

struct Corrupt;

impl RingReader {
    /// Reads a ring from its birth.
    pub fn new(index: usize, numbering: &ThreadNumbering) -> Self {
        let spans = ThreadSpans::new(numbering.clone());
        Self { index, tail: 0, head: 0, previous_head: 0, garbage_until_ticks: 0, spans }
    }

    /// Reads only what is written from now on.
    pub fn at_head(segment: &Segment, index: usize, numbering: &ThreadNumbering) -> Self {
        let mut reader = Self::new(index, numbering);
        reader.look(segment);
        reader.skip_to_head(segment);
        reader
    }

    fn skip_to_head(&mut self, segment: &Segment) {
        self.tail = self.head;
        let (tid, name) = segment.label(self.index).read();
        self.spans.announce(tid.into(), name.as_str());
        segment.ring(self.index).release(self.tail);
    }

    pub fn spans(&self) -> &ThreadSpans {
        &self.spans
    }

    pub fn has_news(&self, segment: &Segment) -> bool {
        let ring = segment.ring(self.index);
        ring.published() != self.tail || !ring.is_released_to(self.tail)
    }

    /// Notes how far the next drain may go.
    pub fn look(&mut self, segment: &Segment) {
        let ring = segment.ring(self.index);
        self.previous_head = std::mem::replace(&mut self.head, ring.published());
    }

    /// Returns whether the ring was filling fast.
    pub fn drain(
        &mut self,
        segment: &Segment,
        timebase: &Timebase,
        scratch: &mut Vec<u64>,
        shared: &mut SharedRecords,
        cause_of_bad_records: LossCause,
        sink: &mut Sink,
    ) -> bool {
        let ring = &segment.ring(self.index);
        let backlog = self.head.wrapping_sub(self.tail);
        let mut read = |sink: &mut Sink| self.read(ring, timebase, scratch, shared, sink);
        let outcome = match backlog as usize {
            0 => Ok(()),
            words if words > ring.capacity() => Err(Corrupt),
            1..BATCH_WORDS => read(sink),
            _ => sink.in_bulk(read),
        };
        if outcome.is_err() {
            sink.lose(None, cause_of_bad_records, 1);
            self.spans.abandon(timebase.now_ns(), shared, sink);
            self.skip_to_head(segment);
            self.garbage_until_ticks = timebase.now_ticks();
        } else if !ring.is_released_to(self.tail) {
            // A stray write has moved the tail, and the writer may think that the ring is full.
            ring.release(self.tail);
        }
        backlog > ring.capacity() as u64 / 8
    }

    fn read(
        &mut self,
        ring: &Ring,
        timebase: &Timebase,
        scratch: &mut Vec<u64>,
        shared: &mut SharedRecords,
        sink: &mut Sink,
    ) -> Result<(), Corrupt> {
        let mut batch = BATCH_WORDS;
        while self.tail != self.head {
            let unread = self.head.wrapping_sub(self.tail) as usize;
            ring.copy(self.tail, batch.min(unread), scratch);
            let mut rest = &scratch[..];
            let needed = loop {
                // Spares other records the call, which is not inlined.
                if Leaf::parse(rest).is_some() {
                    let due_ticks = self.garbage_until_ticks..=timebase.now_ticks();
                    let leaves = self.spans.apply_leaves(rest, due_ticks, timebase, sink);
                    self.tail = self.tail.wrapping_add(leaves as u64);
                    rest = &rest[leaves..];
                }
                let record = match UntrustedRecord::parse(rest) {
                    Ok(record) => record,
                    Err(RecordError::Needs(words)) => break words,
                    Err(RecordError::Malformed) => return Err(Corrupt),
                };
                if record.ticks > timebase.now_ticks() && self.tail >= self.previous_head {
                    ring.release(self.tail);
                    return Ok(());
                }
                let mut words = record.words;
                if record.ticks < self.garbage_until_ticks {
                    // It is passed over.
                } else if let Some((ticks @ [.., closed], more)) =
                    record.single_entry(&rest[words..])
                    && closed <= timebase.now_ticks()
                {
                    self.spans
                        .apply_single_entry(&record, ticks, timebase, shared, sink)
                        .ok_or(Corrupt)?;
                    words += more;
                } else {
                    let ns = timebase.to_ns(record.ticks);
                    self.spans.apply(&record, self.tail, ns, shared, sink).ok_or(Corrupt)?;
                }
                self.tail = self.tail.wrapping_add(words as u64);
                rest = &rest[words..];
            };
            ring.release(self.tail);
            if !rest.is_empty() && needed as u64 > self.head.wrapping_sub(self.tail) {
                return Err(Corrupt);
            }
            batch = needed.max(BATCH_WORDS);
        }
        Ok(())
    }
}
