//! The flavour for the Performance panel, which draws nothing but spans and instants on threads.
//!
//! Async lanes and counters become made-up threads. A trace with a browser in it also gets the
//! [view of a page](super::page_view).

use std::io;

use super::{
    bars::Bars,
    event_writer::{EventWriter, Head, JsonPhase},
    memory_dump,
    page_view::PageView,
    profiles::Profiles,
    reserved_names::{escape, escape_label},
};
use crate::{
    formats::drawing::{
        self, Arrow, ArrowEnd, Canvas, DrawingStyle, Drawn, Place, SourceMarks, ThreadIds,
    },
    model::{Body, Event, Label, Parts, Trace},
    schema::{
        json::PAGE_MARKERS,
        marks::{Marks, ThreadRole},
    },
};

pub(super) fn write(parts: Parts, out: &mut EventWriter) -> io::Result<Drawn> {
    let mut writer = DevTools::new(out, Profiles::default());
    let drawn = drawing::draw(parts, &mut writer)?;
    writer.finish(drawn.trace.ended_ns)?;
    Ok(drawn)
}

pub(super) struct DevTools<'a, 'b> {
    pub out: &'a mut EventWriter<'b>,
    pub sources: SourceMarks,
    bars: Bars,
    profiles: Profiles,
    page_view: Option<PageView>,
}

impl<'a, 'b> DevTools<'a, 'b> {
    pub fn new(out: &'a mut EventWriter<'b>, profiles: Profiles) -> Self {
        Self {
            out,
            sources: SourceMarks::default(),
            bars: Bars::default(),
            profiles,
            page_view: None,
        }
    }

    pub fn finish(&mut self, ended_ns: u64) -> io::Result<()> {
        if let Some(page_view) = &mut self.page_view {
            page_view.finish(self.out)?;
        }
        self.profiles.finish(self.out)?;
        self.bars.finish(ended_ns, self.out)?;
        self.out.flush()
    }
}

impl Canvas for DevTools<'_, '_> {
    const STYLE: DrawingStyle = DrawingStyle::DevTools;

    fn begin(&mut self, first: &Trace) {
        self.out.choose_origin(first);
        self.page_view = first.has_browser.then(PageView::default);
    }

    fn process(&mut self, pid: u32, label: &Label) -> io::Result<()> {
        let Some(page_view) = &mut self.page_view else {
            return self.out.process(pid, &escape_label(label));
        };
        page_view.note_process(pid, label);
        self.out.process(pid, label)
    }

    fn thread(
        &mut self,
        pid: u32,
        tid: u32,
        label: &Label,
        role: Option<ThreadRole>,
    ) -> io::Result<()> {
        let Some(page_view) = &mut self.page_view else {
            return self.out.thread(pid, tid, &escape_label(label), role);
        };
        page_view.note_thread(pid, tid, label);
        self.out.thread(pid, tid, label, role)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.profiles.flush(self.out)?;
        self.out.flush()
    }

    fn forget_unused(&mut self) -> io::Result<()> {
        self.bars.forget_unused(self.out)
    }

    #[inline]
    fn event(&mut self, event: &Event, place: &Place, ids: &mut ThreadIds) -> io::Result<()> {
        self.out.note_whether_from_browser(event);
        if let Some(page_view) = &mut self.page_view
            && page_view.add(event, place, self.out)?
        {
            return Ok(());
        }
        if let Some(json) = event.json_original() {
            // It would make the panel hide every name that it does not know.
            if PAGE_MARKERS.contains(&event.name) {
                return Ok(());
            }
            let can_be_redrawn =
                matches!(event.body, Body::Span(_) | Body::Instant { .. } | Body::Counter);
            if !can_be_redrawn {
                return self.out.original(json);
            }
        }
        let name = escape(event.name);
        let marks = self.sources.marks_of(event, place);
        let head = Head { name: &name, ..Head::of(event, place, marks.as_deref()) };
        let phase = match event.body {
            Body::Span(span) => JsonPhase::Complete { duration_ns: span.duration_ns },
            Body::Instant { .. } => JsonPhase::Instant(event.track),
            Body::ClockSync => JsonPhase::ClockSync,
            Body::Counter => return self.bars.counter(event, ids, self.out),
            Body::Sample(sample) => return self.profiles.add(event, &sample, place, self.out),
            Body::MemoryDump(dump) => {
                let Some(dump) = dump.unpack() else { return Ok(()) };
                return memory_dump::write(&dump, head, self.out);
            }
            Body::Unmodelled { phase } => {
                return self.out.unmodelled(Head { name: event.name, ..head }, phase);
            }
            Body::FlowPoint(_) | Body::OriginalOnly => return Ok(()),
        };
        self.out.with_fields(head, phase, event)
    }

    /// The panel binds an end to the span that has exactly its start, thread and category.
    fn arrow(&mut self, arrow: &Arrow) -> io::Result<bool> {
        let Arrow { id, ref from, ref to, .. } = *arrow;
        let name = &escape(&arrow.name);
        let (from, to) = if to.start_ns < from.start_ns { (to, from) } else { (from, to) };
        let mut write = |end: &ArrowEnd, category, phase, marks: Option<Marks>| {
            let head = Head::new(name, category, (end.place.pid, end.place.tid), end.start_ns);
            self.out.bare(Head { marks: marks.as_ref(), ..head }, phase)
        };
        write(from, &from.site.category, JsonPhase::FlowStart { id }, arrow.marks_of(from))?;
        write(to, &from.site.category, JsonPhase::FlowEnd { id }, arrow.marks_of(to))?;
        // An end must share its start's category. Where its span has another, a second start
        // does the binding: the panel links whatever has the same id.
        if from.site.category != to.site.category {
            let repeated = Marks { arrow: true, ..Marks::default() };
            write(to, &to.site.category, JsonPhase::FlowStart { id }, Some(repeated))?;
        }
        Ok(true)
    }
}
