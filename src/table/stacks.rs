//! The stacks of samples, as one tree in which each call is kept once.

use std::sync::Arc;

use foldhash::HashMap;

use crate::{
    event::packed,
    model::{Frame, FrameId, Sample},
};

#[derive(Default)]
pub(super) struct TableStacks {
    pub frames: Vec<Arc<Frame>>,
    frame_indexes: HashMap<FrameId, u32>,
    calls: Vec<StackCall>,
    call_indexes: HashMap<(Option<u32>, FrameId), u32>,
}

struct StackCall {
    caller: Option<u32>,
    frame: u32,
}

impl TableStacks {
    pub fn call_count(&self) -> usize {
        self.calls.len()
    }

    /// Adds to `payload` all that a row needs to stand for the sample.
    pub fn encode(&mut self, sample: &Sample, payload: &mut Vec<u8>) {
        let mut caller = None;
        for frame in sample.frames.iter().rev() {
            let index = self.call_indexes.entry((caller, frame.id)).or_insert_with(|| {
                let frame = *self.frame_indexes.entry(frame.id).or_insert_with(|| {
                    self.frames.push(frame.clone());
                    self.frames.len() as u32 - 1
                });
                self.calls.push(StackCall { caller, frame });
                self.calls.len() as u32 - 1
            });
            caller = Some(*index);
        }
        packed::append(&(sample.weight, sample.state, caller), payload);
    }

    pub fn decode<'a>(&self, payload: &[u8], frames: &'a mut Vec<Arc<Frame>>) -> Sample<'a> {
        let (weight, state, mut next): (_, _, Option<u32>) =
            postcard::from_bytes(payload).expect("`encode` has written it");
        frames.clear();
        while let Some(call) = next.map(|index| &self.calls[index as usize]) {
            frames.push(self.frames[call.frame as usize].clone());
            next = call.caller;
        }
        Sample { weight, state, frames }
    }
}
