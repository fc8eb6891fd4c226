//! The functions that stack samples were most often in.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::model::{Frame, FrameId, Sample, SampleState};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct FunctionRow {
    pub name: String,
    /// Its file and line, or else its binary.
    pub location: String,
    pub self_samples: u64,
    pub total_samples: u64,
    pub self_percent: f64,
    pub total_percent: f64,
    /// Its time on a CPU, without and with the functions that it called.
    #[serde(default)]
    pub self_ns: u64,
    #[serde(default)]
    pub total_ns: u64,
    /// The time that threads waited with it on their stack.
    #[serde(default)]
    pub waiting_ns: u64,
}

#[derive(Clone, Default)]
pub(crate) struct Functions {
    rows: Vec<FunctionRow>,
    /// For each row, the last sample that counted it. Recursion would count it again.
    counted_in: Vec<u64>,
    by_frame: HashMap<FrameId, usize>,
    /// By name and location. Frames from two sources may be one function.
    by_text: HashMap<(String, String), usize>,
    sample_number: u64,
    running_samples: u64,
}

impl Functions {
    pub fn add(&mut self, sample: &Sample) {
        let count = u64::from(sample.weight.count);
        self.sample_number += 1;
        if sample.state == SampleState::Running {
            self.running_samples += count;
        }
        for (depth, frame) in sample.frames.iter().enumerate() {
            let index = self.row_index(frame);
            if std::mem::replace(&mut self.counted_in[index], self.sample_number)
                == self.sample_number
            {
                continue;
            }
            let row = &mut self.rows[index];
            if sample.state == SampleState::Waiting {
                row.waiting_ns = row.waiting_ns.saturating_add(sample.weight.ns);
                continue;
            }
            row.total_samples += count;
            row.total_ns = row.total_ns.saturating_add(sample.weight.ns);
            if depth == 0 {
                row.self_samples += count;
                row.self_ns = row.self_ns.saturating_add(sample.weight.ns);
            }
        }
    }

    fn row_index(&mut self, frame: &Frame) -> usize {
        *self.by_frame.entry(frame.id).or_insert_with(|| {
            let location = match frame.line {
                0 => frame.path().into(),
                line => format!("{}:{line}", frame.path()),
            };
            let text = (frame.function.clone(), location);
            *self.by_text.entry(text).or_insert_with_key(|(name, location)| {
                let name = name.clone();
                let location = location.clone();
                self.rows.push(FunctionRow { name, location, ..FunctionRow::default() });
                self.counted_in.push(0);
                self.rows.len() - 1
            })
        })
    }

    /// The hottest comes first.
    pub fn into_rows(self) -> Vec<FunctionRow> {
        let Self { mut rows, running_samples, .. } = self;
        let heat =
            |row: &FunctionRow| Reverse((row.self_samples, row.total_samples, row.waiting_ns));
        rows.sort_by(|a, b| (heat(a), &a.name, &a.location).cmp(&(heat(b), &b.name, &b.location)));
        let percent =
            |samples| (samples as f64 * 1000.0 / running_samples.max(1) as f64).round() / 10.0;
        for row in &mut rows {
            row.self_percent = percent(row.self_samples);
            row.total_percent = percent(row.total_samples);
        }
        rows
    }
}
