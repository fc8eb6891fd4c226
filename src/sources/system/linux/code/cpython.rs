//! Tells CPython's builds apart. A free-threaded one may be installed under the usual name.

use object::{Object, ObjectSection};

/// From 3.13 on, the interpreter's state begins with a header for debuggers: a mark, the version,
/// and whether it is free-threaded.
pub(super) fn is_free_threaded<'data>(elf: &impl Object<'data>) -> bool {
    let state = elf.section_by_name(".PyRuntime").and_then(|section| section.data().ok());
    let (words, _) = state.unwrap_or_default().as_chunks::<8>();
    matches!(words, [mark, _, flag, ..] if mark == b"xdebugpy" && *flag != [0; 8])
}
