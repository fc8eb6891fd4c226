//! The strings and stacks that a sequence has given numbers to.

use super::{is_bad_text, text};
use crate::{
    bounded::Recent,
    import::{
        Rejection,
        stacks::{FrameIndex, ImportedStacks, RawFrame, StackIndex},
    },
    schema::perfetto::{Frame, InternedData, InternedString},
};

/// Of each kind, a sequence keeps at least this many of its latest.
const KEPT_ENTRIES: usize = 1 << 18;

pub(super) struct InternedTable<T>(Recent<T, KEPT_ENTRIES>);

impl<T> Default for InternedTable<T> {
    fn default() -> Self {
        Self(Recent::default())
    }
}

impl<T> InternedTable<T> {
    #[inline]
    pub fn get(&self, iid: u64) -> Result<&T, Rejection> {
        self.0
            .get(iid)
            .ok_or_else(|| format!("it refers to interned data, {iid}, that is missing").into())
    }
}

impl InternedTable<Box<str>> {
    fn add(&mut self, iid: u64, bytes: &[u8]) {
        self.0.insert(iid, text(bytes).into());
    }

    fn add_all(&mut self, strings: &[InternedString]) {
        for string in strings {
            self.add(string.iid(), string.str());
        }
    }

    /// Gives nothing for a text that is missing, or that was not UTF-8.
    #[inline]
    pub fn sound_text(&self, iid: u64) -> Option<&str> {
        self.0.get(iid).map(|text| &**text).filter(|text| !is_bad_text(text))
    }

    fn or_empty(&self, iid: Option<u64>) -> &str {
        iid.and_then(|iid| self.0.get(iid)).map_or("", |text| text)
    }
}

#[derive(Default)]
pub(super) struct Interned {
    pub categories: InternedTable<Box<str>>,
    pub event_names: InternedTable<Box<str>>,
    pub annotation_names: InternedTable<Box<str>>,
    pub annotation_values: InternedTable<Box<str>>,
    /// Each is a file and a line.
    pub locations: InternedTable<(Box<str>, u32)>,
    pub callstacks: InternedTable<StackIndex>,
    function_names: InternedTable<Box<str>>,
    source_paths: InternedTable<Box<str>>,
    path_parts: InternedTable<Box<str>>,
    binaries: InternedTable<Box<str>>,
    frames: InternedTable<FrameIndex>,
}

impl Interned {
    /// Whatever an entry refers to is added before it.
    pub fn add(&mut self, data: InternedData, stacks: &mut ImportedStacks) {
        for entry in &data.event_categories {
            self.categories.add(entry.iid(), entry.name());
        }
        for entry in &data.event_names {
            self.event_names.add(entry.iid(), entry.name());
        }
        for entry in &data.debug_annotation_names {
            self.annotation_names.add(entry.iid(), entry.name());
        }
        self.annotation_values.add_all(&data.debug_annotation_string_values);
        for location in &data.source_locations {
            self.locations.0.insert(
                location.iid(),
                (text(location.file_name()).into(), location.line_number()),
            );
        }

        self.function_names.add_all(&data.function_names);
        self.source_paths.add_all(&data.source_paths);
        self.path_parts.add_all(&data.mapping_paths);
        for mapping in &data.mappings {
            let parts =
                mapping.path_string_ids.iter().map(|&iid| self.path_parts.or_empty(Some(iid)));
            let path = parts.collect::<Vec<_>>().join("/");
            // The parts lack the first slash. A name such as `[vdso]` never had one.
            let root = if path.is_empty() || path.starts_with(['/', '[']) { "" } else { "/" };
            self.binaries.0.insert(mapping.iid(), format!("{root}{path}").into());
        }
        for frame in &data.frames {
            let index = self.frame(frame, stacks);
            self.frames.0.insert(frame.iid(), index);
        }
        for callstack in &data.callstacks {
            let frames = callstack.frame_ids.iter().map(|&iid| self.frames.get(iid).copied());
            // A stack that cannot be built is left undefined, so its samples are counted as lost.
            match frames.collect::<Result<Vec<_>, _>>().and_then(|frames| stacks.of_frames(frames))
            {
                Ok(stack) => self.callstacks.0.insert(callstack.iid(), stack),
                Err(_) => _ = self.callstacks.0.remove(callstack.iid()),
            }
        }
    }

    fn frame(&self, frame: &Frame, stacks: &mut ImportedStacks) -> FrameIndex {
        let binary = self.binaries.or_empty(frame.mapping_id);
        let file = self.source_paths.or_empty(frame.source_path_iid);
        let function = match (self.function_names.or_empty(frame.function_name_id), frame.rel_pc) {
            ("", Some(address)) => {
                &format!("{}+{address:#x}", binary.rsplit('/').next().unwrap_or_default())
            }
            (function, _) => function,
        };
        stacks.frame(RawFrame {
            current_column: 0,
            function,
            file,
            line: frame.line_number(),
            column: frame.cdp_trace_column(),
            binary,
            current_line: frame.cdp_trace_current_line(),
        })
    }
}
