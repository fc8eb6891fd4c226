//! The standard flavour: each kind of event in the phase that the format has for it.

use std::io;

use super::{
    event_writer::{EventWriter, Head, JsonPhase},
    memory_dump,
    page_marker::{self, PageMarker},
    profiles::Profiles,
};
use crate::{
    bounded::Aging,
    formats::drawing::{
        self, Arrow, ArrowEnd, ArrowOrigin, Canvas, DrawingStyle, Drawn, Place, SourceMarks,
        ThreadIds,
    },
    model::{Body, Event, Label, Parts, Trace},
    schema::marks::ThreadRole,
};

pub(super) fn write(parts: Parts, out: &mut EventWriter) -> io::Result<Drawn> {
    let mut writer = Standard {
        out,
        counters: Aging::default(),
        profiles: Profiles::default(),
        sources: SourceMarks::default(),
        marker: None,
    };
    let drawn = drawing::draw(parts, &mut writer)?;
    writer.profiles.finish(writer.out)?;
    if let Some(marker) = &writer.marker {
        marker.finish(None, writer.out)?;
    }
    out.flush().map(|()| drawn)
}

struct Standard<'a, 'b> {
    out: &'a mut EventWriter<'b>,
    /// The first category seen with each counter's name.
    counters: Aging<String, String>,
    profiles: Profiles,
    sources: SourceMarks,
    /// It is set once an attached browser's marker has turned out to need replacing.
    marker: Option<PageMarker>,
}

impl Standard<'_, '_> {
    /// Viewers tell counters apart by name and id alone, so a namesake's category becomes its id.
    fn counter_id<'e>(&mut self, event: &Event<'e>) -> Option<&'e str> {
        let category = &event.site.category;
        if let Some(first) = self.counters.get(event.name) {
            return (first != category).then_some(category);
        }
        self.counters.get_or_insert_with(event.name.into(), || category.clone());
        None
    }
}

impl Canvas for Standard<'_, '_> {
    const STYLE: DrawingStyle = DrawingStyle::Json;

    fn begin(&mut self, first: &Trace) {
        self.out.choose_origin(first);
    }

    fn process(&mut self, pid: u32, label: &Label) -> io::Result<()> {
        self.out.process(pid, label)
    }

    fn thread(
        &mut self,
        pid: u32,
        tid: u32,
        label: &Label,
        role: Option<ThreadRole>,
    ) -> io::Result<()> {
        self.out.thread(pid, tid, label, role)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.profiles.flush(self.out)?;
        self.out.flush()
    }

    fn forget_unused(&mut self) -> io::Result<()> {
        self.counters.forget_unused();
        Ok(())
    }

    #[inline]
    fn event(&mut self, event: &Event, place: &Place, _: &mut ThreadIds) -> io::Result<()> {
        self.out.note_whether_from_browser(event);
        if let Some(marker) = &mut self.marker {
            marker.add(event, true);
        }
        if let Some(json) = event.json_original() {
            if page_marker::is_empty(event) {
                self.marker.get_or_insert_default();
            }
            return match &mut self.marker {
                Some(marker) => marker.pass_on(event, self.out, |out| out.original(json)),
                None => self.out.original(json),
            };
        }
        let marks = self.sources.marks_of(event, place);
        let head = Head::of(event, place, marks.as_deref());
        let phase = match (event.body, place.lane) {
            (Body::Span(span), None) => JsonPhase::Complete { duration_ns: span.duration_ns },
            (Body::Span(_) | Body::Instant { .. }, Some(lane)) => {
                return self.out.async_event(head, lane.async_id, event);
            }
            (Body::Counter, _) if event.can_be_plotted() => {
                JsonPhase::Counter { id: self.counter_id(event) }
            }
            (Body::Counter | Body::Instant { .. }, _) => JsonPhase::Instant(event.track),
            (Body::ClockSync, _) => JsonPhase::ClockSync,
            (Body::Sample(sample), _) => return self.profiles.add(event, &sample, place, self.out),
            (Body::MemoryDump(dump), _) => {
                return dump
                    .unpack()
                    .map_or(Ok(()), |dump| memory_dump::write(&dump, head, self.out));
            }
            (Body::Unmodelled { phase }, _) => return self.out.unmodelled(head, phase),
            (Body::FlowPoint(_) | Body::OriginalOnly, _) => return Ok(()),
        };
        self.out.with_fields(head, phase, event)
    }

    /// `s` and `f` bind only to spans on threads. Between imported async spans, the arrow joins an
    /// instant in each.
    fn arrow(&mut self, arrow: &Arrow) -> io::Result<bool> {
        let Arrow { id, ref name, origin, ref from, ref to } = *arrow;
        let at = |end: &ArrowEnd| {
            Head::new(name, &from.site.category, (end.place.pid, end.place.tid), end.at_ns)
        };
        match (from.place.lane, to.place.lane) {
            (None, None) => {
                let marks = arrow.marks_of(from);
                self.out.bare(
                    Head { marks: marks.as_ref(), ..at(from) },
                    JsonPhase::FlowStart { id },
                )?;
                self.out
                    .bare(Head { marks: marks.as_ref(), ..at(to) }, JsonPhase::FlowEnd { id })?;
            }
            (Some(from_lane), Some(to_lane)) if origin != ArrowOrigin::Recorded => {
                for (end, lane, way) in [(from, from_lane, "out"), (to, to_lane, "in")] {
                    // Perfetto numbers the flows of `s` and `f` from zero, in the same table.
                    let bind_id = 1 << 48 | id;
                    let members = &format!(r#""bind_id":"{bind_id:#x}","flow_{way}":true"#);
                    let marks = arrow.marks_of(end);
                    let category = &end.site.category;
                    let head = Head { category, members, marks: marks.as_ref(), ..at(end) };
                    self.out.bare(head, JsonPhase::AsyncInstant { id: lane.async_id })?;
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}
