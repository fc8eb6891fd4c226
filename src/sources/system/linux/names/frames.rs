//! Makes one frame for each function and line, however many samples have it.

use std::sync::Arc;

use foldhash::HashMap;

use super::gaps::NamingGap;
use crate::model::{Frame, FrameId, FrameRole};

const MAX_FUNCTIONS: usize = 1 << 18;
/// Beyond this, frames come without their current line.
const MAX_LINES: usize = 1 << 16;
const MAX_NAME_BYTES: usize = 1024;

#[derive(Clone)]
pub(super) struct Named {
    pub frame: Arc<Frame>,
    pub role: FrameRole,
    /// Why it has no real name, if it has none.
    pub gap: Option<NamingGap>,
}

/// Its members are those of a [`Frame`].
#[derive(Default)]
pub(crate) struct SourcePosition {
    pub file: String,
    pub line: u32,
    pub column: u32,
    pub current_line: u32,
}

/// What makes two frames those of one function.
#[derive(Default, PartialEq, Eq, Hash)]
struct FunctionKey {
    name: String,
    binary: String,
    file: String,
    /// The line and the column, if other functions in the file may have the same name.
    start: Option<(u32, u32)>,
}

#[derive(Default)]
pub(super) struct NamedFrames {
    functions: HashMap<FunctionKey, Named>,
    /// By the function's frame, and by the current line.
    lines: HashMap<(FrameId, u32), Arc<Frame>>,
}

impl NamedFrames {
    pub fn made_up(&mut self, name: &str) -> Named {
        self.get(name, "", SourcePosition::default())
    }

    /// For code that is in no file and in no JIT's map.
    pub fn unknown(&mut self) -> Named {
        Named { gap: Some(NamingGap::NoJitMap), ..self.made_up(Frame::UNKNOWN) }
    }

    pub fn get(&mut self, name: &str, binary: &str, place: SourcePosition) -> Named {
        let SourcePosition { file, line, column, current_line } = place;
        let name = &name[..name.floor_char_boundary(MAX_NAME_BYTES)];
        // A script may have many functions of one name, and a Rust function many closures. Any
        // other compiled function must be one even where it is inlined, and its start is unknown.
        let has_namesakes = binary.is_empty() || super::rust::is_closure(name);
        let start = has_namesakes.then_some((line, column));
        let mut key = FunctionKey { name: name.into(), binary: binary.into(), file, start };
        if self.functions.len() >= MAX_FUNCTIONS && !self.functions.contains_key(&key) {
            key = FunctionKey { name: Frame::OTHER_FUNCTIONS.into(), ..FunctionKey::default() };
        }
        let function = self.functions.entry(key).or_insert_with_key(|key| {
            let line = if key.file.is_empty() { 0 } else { line };
            let mut frame =
                Frame::new(key.name.clone(), key.file.clone(), line, key.binary.clone());
            if let Some((_, column)) = key.start {
                frame = frame.at_column(column);
            }
            Named { role: frame.role(), frame, gap: None }
        });

        let key = (function.frame.id, current_line);
        let has_room = self.lines.len() < MAX_LINES || self.lines.contains_key(&key);
        if current_line == 0 || function.frame.file.is_empty() || !has_room {
            return function.clone();
        }
        let frame = self.lines.entry(key).or_insert_with(|| function.frame.at_line(current_line));
        Named { frame: frame.clone(), ..*function }
    }
}
