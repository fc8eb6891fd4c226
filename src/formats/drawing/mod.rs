//! Decides where each event is drawn, for any format to write.
//!
//! Viewers show threads, and spans that nest strictly. The model has more than that, so rows and
//! thread ids are made up here, apart from those of the panel's groups of requests.
//! [Marks](crate::schema::marks) let a reader undo it.

mod arrows;
mod canvas;
mod labels;
mod layout;
mod loose_points;
mod place;
mod remarks;
mod rows;
mod source_marks;
mod thread_ids;

use std::io;

use self::{arrows::Arrows, labels::Labels, layout::RowLayout, remarks::Omissions};
pub(super) use self::{
    arrows::{Arrow, ArrowEnd, ArrowOrigin},
    canvas::{Canvas, DrawingStyle},
    place::{DrawnLane, LaneId, Place},
    source_marks::SourceMarks,
    thread_ids::{DrawnThread, ThreadIds},
};
use crate::model::{Body, Event, EventOrder, Parts, ProducerKind, Trace, Track};

pub(super) struct Drawn {
    /// The last part, without its events, and with notices of anything that had to be left out.
    pub trace: Trace,
    pub span_count: u64,
}

/// Walks each part once, copying none of it.
pub(super) fn draw<C: Canvas>(parts: Parts, canvas: &mut C) -> io::Result<Drawn> {
    let mut drawing = Drawing {
        canvas,
        labels: Labels::default(),
        layout: RowLayout::default(),
        arrows: Arrows::default(),
        omissions: Omissions::default(),
        span_count: 0,
        event_index: 0,
    };
    let mut last = None;
    for part in parts {
        if last.is_none() {
            drawing.canvas.begin(&part);
        }
        drawing.part(&part)?;
        if part.server_pid.is_some() {
            drawing.forget_unused()?;
        }
        drawing.canvas.flush()?;
        last = Some(part.without_events());
    }
    drawing.finish(last.unwrap_or_default())
}

struct Drawing<'a, C> {
    canvas: &'a mut C,
    labels: Labels,
    layout: RowLayout,
    arrows: Arrows,
    omissions: Omissions,
    span_count: u64,
    event_index: usize,
}

impl<C: Canvas> Drawing<'_, C> {
    fn part(&mut self, part: &Trace) -> io::Result<()> {
        self.labels.announce(part, self.canvas)?;
        part.try_for_each_event(
            #[inline(always)]
            |event| self.event(event),
        )
    }

    fn forget_unused(&mut self) -> io::Result<()> {
        self.labels.ids.forget_unused();
        self.layout.forget_unused();
        self.arrows.forget_unused();
        self.canvas.forget_unused()
    }

    #[inline(always)]
    fn event(&mut self, event: &Event) -> io::Result<()> {
        self.span_count += u64::from(event.span().is_some());
        if let ProducerKind::Imported(order) = event.producer.kind {
            self.imported_event(event, order)?;
        } else {
            let lane = event.span().and_then(|span| span.lane);
            let place =
                self.place(event, 0, lane.map(|lane| DrawnLane::recorded(event.pid, lane)))?;
            self.canvas.event(event, &place, &mut self.labels.ids)?;
            self.arrows.add_recorded(event, &place);
        }
        while let Some(arrow) = self.arrows.take() {
            if !self.canvas.arrow(&arrow)? {
                self.omissions.count("flow");
            }
        }
        self.event_index += 1;
        Ok(())
    }

    fn imported_event(&mut self, event: &Event, order: EventOrder) -> io::Result<()> {
        let holds_json = C::STYLE != DrawingStyle::Binary;
        let is_written_as_it_came = holds_json && event.json_original().is_some();
        match event.body {
            _ if is_written_as_it_came => {}
            Body::OriginalOnly => return Ok(()),
            Body::Unmodelled { phase } if !holds_json || event.json_members().is_empty() => {
                self.omissions.count(&format!("phase {phase}"));
                return Ok(());
            }
            Body::FlowPoint(point) => {
                let enclosing = match self.layout.span_around(event) {
                    Some((row, outline)) => Some((self.place(event, row, None)?, outline)),
                    None => None,
                };
                self.arrows.add_point(event, point, order, enclosing);
                return Ok(());
            }
            _ => {}
        }
        let (row, lane) = self.layout.add(event, order);
        let place = self.place(event, row, lane)?;
        self.canvas.event(event, &place, &mut self.labels.ids)?;
        self.arrows.add_imported(event, &place);
        Ok(())
    }

    /// Row 0 is the event's own thread. A thread that is made up for it is announced.
    #[inline(always)]
    fn place(&mut self, event: &Event, row: usize, lane: Option<DrawnLane>) -> io::Result<Place> {
        let pid = event.pid;
        let thread = event.thread.id;
        let own_tid = self.labels.ids.tid(pid, DrawnThread::Own(thread));
        let made_up = match (event.track, lane) {
            (_, Some(lane)) if C::STYLE == DrawingStyle::DevTools => {
                Some(DrawnThread::Lane(lane.id))
            }
            (Track::Stacks, _) if C::STYLE != DrawingStyle::Binary => {
                Some(DrawnThread::Stacks(thread))
            }
            (Track::ThreadState, _) => Some(DrawnThread::States(thread)),
            _ if row > 0 => Some(DrawnThread::Overlaps(thread, row)),
            _ => None,
        };
        let tid = match made_up {
            Some(drawn) => self.labels.made_up_tid(pid, drawn, self.canvas)?,
            None => own_tid,
        };
        self.canvas.relocate(
            self.event_index,
            event,
            Place { pid, tid, own_pid: pid, own_tid, lane },
        )
    }

    fn finish(mut self, mut trace: Trace) -> io::Result<Drawn> {
        self.arrows.loose_points().report(&mut trace);
        trace.notices.extend(self.omissions.notice());
        let pid = trace.server_pid.or(self.labels.first_pid()).unwrap_or_default();
        self.part(&remarks::as_trace(&trace, pid, C::STYLE))?;
        self.canvas.flush()?;
        Ok(Drawn { trace, span_count: self.span_count })
    }
}
