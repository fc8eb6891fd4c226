//! The functions that debug information lists for one address.

use blazesym::symbolize::{CodeInfo, Sym};

use super::frames::SourcePosition;
use crate::model::{Frame, FrameRole};

/// A function that is under way at an address: the one that was compiled there, or one inlined in it.
#[derive(PartialEq)]
pub(super) struct ActiveFunction<'a> {
    pub name: &'a str,
    /// The place in its source that is running, or that calls the next function.
    pub code: Option<&'a CodeInfo<'a>>,
}

impl<'a> ActiveFunction<'a> {
    /// The innermost comes first, and the last is the one that was not inlined.
    pub fn all_in(symbol: &'a Sym<'a>) -> Vec<Self> {
        let inlined = symbol.inlined.iter().rev();
        let inlined = inlined.map(|it| Self { name: &it.name, code: it.code_info.as_ref() });
        inlined.chain([Self { name: &symbol.name, code: symbol.code_info.as_deref() }]).collect()
    }

    /// It lacks the function's first line.
    pub fn place(&self) -> SourcePosition {
        let Some(code) = self.code else { return SourcePosition::default() };
        let file = code.to_path().to_string_lossy().into_owned();
        SourcePosition { file, current_line: code.line.unwrap_or(0), ..SourcePosition::default() }
    }

    pub fn is_own(&self) -> bool {
        Frame::new(self.name.into(), self.place().file, 0, String::new()).role()
            == FrameRole::Application
    }
}
