//! The functions that debug information lists for one address.

use blazesym::symbolize::{CodeInfo, Sym};

use super::frames::Place;
use crate::model::{Frame, Role};

/// A function that is under way at an address: the one that was compiled there, or one inlined in it.
#[derive(PartialEq)]
pub(super) struct Call<'a> {
    pub name: &'a str,
    /// The place in its source that is running, or that calls the next function.
    pub code: Option<&'a CodeInfo<'a>>,
}

impl<'a> Call<'a> {
    /// The innermost comes first, and the last is the one that was not inlined.
    pub fn all_in(symbol: &'a Sym<'a>) -> Vec<Self> {
        let inlined = symbol.inlined.iter().rev();
        let inlined = inlined.map(|it| Self { name: &it.name, code: it.code_info.as_ref() });
        inlined.chain([Self { name: &symbol.name, code: symbol.code_info.as_deref() }]).collect()
    }

    /// It lacks the function's first line.
    pub fn place(&self) -> Place {
        let Some(code) = self.code else { return Place::default() };
        let file = code.to_path().to_string_lossy().into_owned();
        Place { file, current_line: code.line.unwrap_or(0), ..Place::default() }
    }

    pub fn is_own(&self) -> bool {
        Frame::new(self.name.into(), self.place().file, 0, String::new()).role()
            == Role::Application
    }
}
