//! The lines of a text file that people edit, such as a baseline or a list of budgets.

use std::{fs::File, io, path::Path};

use super::input;

/// A file that was saved in another encoding has one of these.
pub(crate) const MISREAD_CHARACTERS: [char; 3] = [char::REPLACEMENT_CHARACTER, '\0', '\u{feff}'];

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("line {0} is not UTF-8 text; save the file as that")]
pub(crate) struct NotText(pub usize);

pub(crate) struct NumberedLine<'a> {
    pub number: usize,
    /// It keeps its indentation.
    pub text: &'a str,
}

pub(crate) fn read(path: &Path) -> io::Result<String> {
    io::read_to_string(input::decode(File::open(path)?))
}

/// The lines that are not empty, whichever system ended them. Where two files were joined, one may begin with a
/// byte order mark.
pub(crate) fn lines(text: &str) -> impl Iterator<Item = NumberedLine<'_>> {
    let numbered = text.lines().flat_map(|line| line.split('\r')).zip(1..);
    numbered
        .map(|(text, number)| NumberedLine {
            number,
            text: text.trim_start_matches('\u{feff}').trim_end(),
        })
        .filter(|line| !line.text.is_empty())
}

/// The lines that are no comments. A name that was misread would match no span, and a check of its count would
/// pass, so its line is an error.
pub(crate) fn statements(text: &str) -> impl Iterator<Item = Result<NumberedLine<'_>, NotText>> {
    lines(text).filter(|line| !line.text.trim_start().starts_with('#')).map(|line| {
        if line.text.contains(MISREAD_CHARACTERS) { Err(NotText(line.number)) } else { Ok(line) }
    })
}
