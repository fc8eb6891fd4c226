//! Reads one event record.

use super::{
    FxtReader, MarkedFrames, ReadingState,
    words::{Words, bits},
};
use crate::{
    import::{
        Intake, RawEvent, Rejection,
        item::RawSample,
        json::{Json, add_fields},
        raw_event::RawPhase,
        stacks::{MAX_STACKS, RawFrame, StackIndex},
    },
    model::{Binding, Body, Fields, FlowPoint, FlowStep, Sample, SpanBody, Track, WorkId},
    schema::{
        fxt::{STACK_KEY, event},
        marks::{FrameMark, Marks},
    },
};

impl FxtReader<'_> {
    pub(super) fn event(&mut self, header: u64, mut body: Words) -> Result<(), Rejection> {
        let ReadingState { tables, fields, marks, latest_thread, frames, weight, .. } =
            &mut self.state;
        let intake = &mut *self.intake;
        let marks = marks.take();
        let ns = body.time_ns(tables)?;
        let ids @ (pid, tid) = body.thread(bits(header, 24..32), tables)?;
        let thread = match *latest_thread {
            Some((latest_ids, thread)) if latest_ids == ids => thread,
            _ => intake.names.numbered_thread(pid, tid)?,
        };
        *latest_thread = Some((ids, thread));
        let category = body.string(bits(header, 32..48), tables)?;
        let name = body.string(bits(header, 48..64), tables)?;
        body.arguments(bits(header, 20..24), tables, fields)?;
        let kind = bits(header, 16..20);

        let sample = match &marks {
            Some(marks) if !marks.stack.is_empty() => {
                *weight = marks.weights.last().copied().or(*weight);
                Some(RawSample::marked(marked_stack(marks, frames, intake)?, *weight))
            }
            _ if kind == event::INSTANT && category == Sample::CATEGORY => {
                named_stack(fields, intake)?.map(RawSample::of)
            }
            _ => None,
        };
        if let Some(sample) = sample {
            intake.add_sample(thread, ns, sample, None)?;
            intake.tally.accepted += 1;
            return Ok(());
        }

        if let Some(arguments) = marks.as_ref().and_then(|marks| marks.args.as_deref()) {
            fields.clear();
            add_fields(Json(&Json::repaired(arguments).ok_or("its marks are damaged")?), fields);
        }
        let (phase, track) = match kind {
            event::COMPLETE => {
                let duration_ns = u64::try_from(body.time_ns(tables)? - ns)
                    .map_err(|_| "it ends before it starts")?;
                (RawPhase::Whole(Body::Span(SpanBody::lasting(duration_ns))), Track::Thread)
            }
            event::INSTANT => (RawPhase::Whole(Body::INSTANT), Track::Thread),
            event::COUNTER => (RawPhase::Whole(Body::Counter), Track::Counter),
            event::BEGIN => (RawPhase::Begin, Track::Thread),
            event::END => (RawPhase::End, Track::Thread),
            _ => with_id(kind, intake.scoped(body.word()?))?,
        };
        let name = if kind == event::COUNTER {
            let pid = intake.names.process_of(thread).pid;
            intake.facts.counter_name(pid, &category, &name, body.word()?).into()
        } else {
            name
        };
        let mut event = RawEvent::new(thread, &category, &name, ns, phase);
        (event.track, event.marks, event.annotations.fields) = (track, marks, fields.encoded());
        intake.add(event)?;
        intake.tally.accepted += 1;
        Ok(())
    }
}

/// For the kinds of event that end with an id.
fn with_id(kind: u64, id: u64) -> Result<(RawPhase, Track), Rejection> {
    let on_async = |phase| (phase, Track::Async(Some(WorkId::from_bits(id))));
    let flow = |step| {
        let point = FlowPoint { flow: id, step, binding: Binding::Enclosing };
        (RawPhase::Whole(Body::FlowPoint(point)), Track::Thread)
    };
    Ok(match kind {
        event::ASYNC_BEGIN => on_async(RawPhase::Begin),
        event::ASYNC_INSTANT => on_async(RawPhase::Whole(Body::INSTANT)),
        event::ASYNC_END => on_async(RawPhase::End),
        event::FLOW_BEGIN => flow(FlowStep::Start),
        event::FLOW_STEP => flow(FlowStep::Middle),
        event::FLOW_END => flow(FlowStep::End),
        _ => return Err("it is an event of no known type".into()),
    })
}

fn marked_stack(
    marks: &Marks,
    frames: &mut MarkedFrames,
    intake: &mut Intake,
) -> Result<StackIndex, Rejection> {
    for frame in marks.frames.iter().filter(|frame| (frame.index as usize) < MAX_STACKS) {
        let FrameMark { index, ref function, ref file, line, column, ref binary, current_line } =
            *frame;
        let frame =
            RawFrame { function, file, line, column, binary, current_line, current_column: 0 };
        frames.insert(index, intake.stacks.frame(frame));
    }
    let stack: Option<Vec<_>> =
        marks.stack.iter().rev().map(|index| frames.get(index).copied()).collect();
    intake.stacks.of_frames(stack.ok_or("a sample's stack has a frame that is missing")?)
}

/// The first release wrote only the names of a sample's functions.
fn named_stack(fields: &Fields, intake: &mut Intake) -> Result<Option<StackIndex>, Rejection> {
    let argument = Fields::find(fields.encoded(), STACK_KEY);
    let Some(functions) = argument.and_then(|value| value.as_str()) else { return Ok(None) };
    let outermost_first = functions.lines().rev().map(RawFrame::named);
    let frames: Vec<_> = outermost_first.map(|frame| intake.stacks.frame(frame)).collect();
    intake.stacks.of_frames(frames).map(Some)
}
