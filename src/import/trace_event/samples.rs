//! Samples that refer to a document's `stackFrames`, which may come after them.

use std::io;

use serde::{Deserialize, Serialize};

use super::members::{Members, id_text, text};
use crate::{
    bounded::Sorter,
    import::{
        Intake, Rejection,
        item::RawSample,
        json::Json,
        names::ThreadIndex,
        stacks::{CallTree, MAX_STACKS, RawFrame},
    },
    model,
};

#[derive(Default)]
pub(super) struct PendingSamples {
    frames: CallTree,
    waiting: Sorter<1>,
}

#[derive(Serialize, Deserialize)]
struct WaitingSample {
    offset: u64,
    thread: ThreadIndex,
    ns: i64,
    frame: u64,
    count: u32,
}

impl PendingSamples {
    pub fn add_frame(
        &mut self,
        id: &str,
        frame: &Members,
        intake: &mut Intake,
    ) -> Result<(), Rejection> {
        if self.frames.node_count() >= MAX_STACKS {
            return Err(format!(
                "there are more than {MAX_STACKS} stack frames, which is the limit"
            )
            .into());
        }
        self.frames.make_room(2, &mut intake.stacks)?;
        // The category is the nearest thing that such a frame has to a file.
        let file = &text(frame.other("category"));
        let index = intake.stacks.frame(RawFrame { file, ..RawFrame::named(&text(frame.name)) });
        self.frames.define(model::hash(id), Some(index));
        if let Some(parent) = frame.other("parent") {
            self.frames.set_parent(model::hash(id), frame_id(parent));
        }
        Ok(())
    }

    pub fn add(
        &mut self,
        offset: u64,
        sample: &Members,
        thread: ThreadIndex,
    ) -> Result<(), Rejection> {
        let count = match sample.other("weight") {
            Some(weight) => id_text(weight).parse().map_err(|_| "its \"weight\" is not a count")?,
            None => 1,
        };
        let ns = sample.time_ns()?.ok_or("it has no \"ts\"")?;
        let frame = frame_id(sample.other("sf").ok_or("it has no \"sf\"")?);
        self.waiting
            .push([self.waiting.count()], &WaitingSample { offset, thread, ns, frame, count });
        Ok(())
    }

    pub fn flush(&mut self, intake: &mut Intake) -> io::Result<()> {
        let mut waiting = std::mem::take(&mut self.waiting).finish()?;
        while let Some((_, WaitingSample { offset, thread, ns, frame, count })) = waiting.next()? {
            let stack = self.frames.stack(frame, &mut intake.stacks);
            let added = stack.and_then(|stack| {
                intake.add_sample(thread, ns, RawSample { count, ..RawSample::of(stack) }, None)
            });
            if let Err(reason) = added {
                intake.tally.reject(offset, reason);
            }
        }
        Ok(())
    }
}

fn frame_id(id: Json) -> u64 {
    model::hash(&*id_text(id))
}
