//! The format has no samples, so their frames and weights go in marks.

use foldhash::HashMap;

use crate::{
    model::{FrameId, Sample},
    schema::marks::{FrameMark, Marks, WeightMark},
};

/// Beyond this the frames are forgotten, and their indexes are used again.
const MAX_FRAMES: usize = 1 << 16;

#[derive(Default)]
pub(super) struct StackWriter {
    indexes: HashMap<FrameId, u32>,
    last_weight: Option<WeightMark>,
}

impl StackWriter {
    pub fn marks_of(&mut self, sample: &Sample) -> Marks {
        if self.indexes.len() >= MAX_FRAMES {
            self.indexes.clear();
        }
        let mut marks = Marks::default();
        for frame in sample.frames {
            let new_index = self.indexes.len() as u32;
            let index = *self.indexes.entry(frame.id).or_insert(new_index);
            if index == new_index {
                marks.frames.push(FrameMark {
                    index,
                    function: frame.function.clone(),
                    file: frame.file.clone(),
                    line: frame.line,
                    column: frame.column,
                    binary: frame.binary.clone(),
                    current_line: frame.current_line,
                });
            }
            marks.stack.push(index);
        }
        let weight = WeightMark::new(sample.weight, sample.state);
        if self.last_weight.replace(weight) != Some(weight) {
            marks.weights.push(weight);
        }
        marks
    }
}
