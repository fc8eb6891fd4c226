//! Counts the samples whose functions have no names, so as to say once why that is.

use std::collections::BTreeMap;

use super::frames::Named;
use crate::model::{Frame, FrameRole, Thread, frame_role::is_python};

/// Almost every program has a few such samples, in libraries that its author does not care about.
const MIN_SAMPLES: u64 = 20;
const MIN_PERCENT: u64 = 10;
const LISTED_NAMES: usize = 3;
const MAX_NAMES: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum NamingGap {
    NoSymbols,
    NoJitMap,
    Has32Bits,
    NoPythonStack,
}

#[derive(Default)]
pub(super) struct NamingGaps {
    sample_count: u64,
    /// The count of samples, by the name of the binary or of the process.
    counts: BTreeMap<NamingGap, BTreeMap<String, u64>>,
}

impl NamingGaps {
    pub fn count(&mut self, frames: &[Named], thread: &Thread) {
        self.sample_count += 1;
        let Some((gap, frame)) = find(frames) else { return };
        // Nobody can rebuild a browser, and V8 names its pages' functions.
        if frame.binary_name().starts_with("chrom") {
            return;
        }
        let name = match &thread.process {
            Some(process) if gap != NamingGap::NoSymbols => process.label.name(),
            _ => frame.binary_name().into(),
        };
        let counts = self.counts.entry(gap).or_default();
        if counts.len() < MAX_NAMES || counts.contains_key(&name) {
            *counts.entry(name).or_default() += 1;
        }
    }

    pub fn notices(&self) -> impl Iterator<Item = String> {
        self.counts.iter().filter_map(|(&gap, counts)| {
            let count: u64 = counts.values().sum();
            let percent = 100 * count / self.sample_count;
            if count < MIN_SAMPLES || percent < MIN_PERCENT {
                return None;
            }
            let mut names: Vec<_> = counts.keys().map(String::as_str).collect();
            names.sort_by_key(|&name| std::cmp::Reverse(counts[name]));
            names.truncate(LISTED_NAMES);
            Some(format!(
                "{percent}% of the samples, in {}, have no names. {}",
                names.join(", "),
                gap.explanation()
            ))
        })
    }
}

/// A sample has a gap if the program's innermost frame has no name, or if the interpreter is all there is.
fn find(frames: &[Named]) -> Option<(NamingGap, &Frame)> {
    let is_of_program = |named: &&Named| {
        named.role == FrameRole::Application
            || matches!(named.gap, Some(NamingGap::NoJitMap | NamingGap::Has32Bits))
    };
    if let Some(named) = frames.iter().find(is_of_program) {
        return Some((named.gap?, &named.frame));
    }
    let has_script =
        frames.iter().any(|named| named.frame.binary.is_empty() && !named.frame.file.is_empty());
    let interpreter = frames.iter().find(|named| is_python(named.frame.binary_name()));
    (!has_script).then_some((NamingGap::NoPythonStack, &*interpreter?.frame))
}

impl NamingGap {
    fn explanation(self) -> &'static str {
        match self {
            Self::NoSymbols => {
                "That code has no symbols: build it without stripping, or install its debug package"
            }
            Self::NoJitMap => {
                "That is a JIT's code, and /tmp/perf-PID.map does not list it. Have cdp-trace start Node or Java, or \
                 start Node with --perf-basic-prof, Java with -XX:+PreserveFramePointer -XX:+StartAttachListener, \
                 and .NET with DOTNET_PerfMapEnabled=1"
            }
            Self::NoPythonStack => {
                "Python's stack had not been read by then, so its functions' times are too low. Finding a new \
                 interpreter takes some tens of milliseconds: sample a longer run, or use `python -X perf`"
            }
            Self::Has32Bits => {
                "That is 32-bit code, whose stacks cannot be followed: build it for 64 bits"
            }
        }
    }
}
