//! Finds the whole names of Rust's inlined functions, and tells a function's closures apart.
//!
//! With `debug = "line-tables-only"` an inlined function has only the last part of its name, and no
//! first line, so that every async function is `{async_fn#0}`. Its source says what encloses the
//! line that ran. Without the source, its callers' type arguments may have the name.

mod module_path;
mod scopes;
mod type_arguments;

use std::{
    fs,
    io::Read,
    path::{Path, PathBuf},
    time::SystemTime,
};

use foldhash::HashMap;

use self::scopes::{ScopeKind, SourceScope};
pub(super) use self::{scopes::Position, type_arguments::name_without_source};
use crate::sources::system::linux::code::open_regular;

/// How a symbol names a closure, an async block, or the body of an async function.
const CLOSURE: &str = "::{{closure}}";
const MAX_FILE_BYTES: u64 = 4 << 20;
/// Beyond this it starts afresh.
const MAX_FILES: usize = 4096;

pub(super) struct Definition {
    /// As its symbol would have it.
    pub name: String,
    pub start: Position,
}

#[derive(Default)]
pub(super) struct RustSources {
    /// By path, and by the time of the last change.
    files: HashMap<(PathBuf, SystemTime), Option<RustFile>>,
}

struct RustFile {
    module: String,
    scopes: Vec<SourceScope>,
}

/// Whether a function's name, as the debug information or a symbol has it, leaves it in doubt.
pub(super) fn is_ambiguous(name: &str) -> bool {
    is_short(name) || is_closure(name)
}

/// A function's closures all have one name.
pub(super) fn is_closure(name: &str) -> bool {
    name.ends_with(CLOSURE)
}

fn is_short(name: &str) -> bool {
    !name.starts_with('<') && !without_type_arguments(name).contains("::")
}

fn without_type_arguments(short_name: &str) -> &str {
    short_name.split_once('<').map_or(short_name, |(name, _)| name)
}

impl RustSources {
    /// The function of this name that has code at `position`. A file that has changed since the
    /// program was `built` is not read, since its lines may have moved.
    pub fn definition(
        &mut self,
        name: &str,
        path: &Path,
        position: Position,
        built: SystemTime,
    ) -> Option<Definition> {
        let modified = fs::metadata(path).ok()?.modified().ok()?;
        if path.is_relative() || modified > built {
            return None;
        }
        if self.files.len() >= MAX_FILES {
            self.files.clear();
        }
        let file = self.files.entry((path.into(), modified));
        file.or_insert_with(|| RustFile::read(path)).as_ref()?.definition(name, position)
    }
}

impl RustFile {
    fn read(path: &Path) -> Option<Self> {
        Some(Self { scopes: scopes::find(&read_text(path)?)?, module: module_path::of(path)? })
    }

    fn definition(&self, name: &str, position: Position) -> Option<Definition> {
        let around: Vec<_> = self.scopes.iter().filter(|scope| scope.contains(position)).collect();
        let innermost = |kind: &ScopeKind| around.iter().rposition(|scope| scope.kind == *kind);
        let function =
            around.iter().rposition(|scope| matches!(scope.kind, ScopeKind::Function(_)));
        if !is_short(name) {
            let closure_count = name.rsplit("::").take_while(|&part| part == "{{closure}}").count();
            let depth = function.map_or(usize::MAX, |depth| depth + closure_count);
            let start = around.get(depth).or(around.last())?.start;
            return Some(Definition { name: name.into(), start });
        }
        let name = without_type_arguments(name);
        let depth = match name.split_once('#') {
            None => Some(innermost(&ScopeKind::Function(name.into()))?),
            Some(("{async_fn", _)) => Some(innermost(&ScopeKind::AsyncBody)?),
            Some(("{async_block", _)) => innermost(&ScopeKind::AsyncBlock),
            // The code that makes an inner closure is placed at the start of that.
            Some(_) => around
                .iter()
                .rposition(|scope| scope.kind == ScopeKind::Closure && scope.start != position)
                .or_else(|| innermost(&ScopeKind::Closure)),
        };
        match depth {
            Some(depth) => self.define(&around[..=depth]),
            // A macro has made it.
            None => {
                let Definition { name, start } = self.define(&around)?;
                Some(Definition { name: name + CLOSURE, start })
            }
        }
    }

    /// The outermost scope comes first.
    fn define(&self, scopes: &[&SourceScope]) -> Option<Definition> {
        let mut name = self.module.clone();
        for scope in scopes {
            name = match &scope.kind {
                ScopeKind::Namespace(part) | ScopeKind::Function(part) => format!("{name}::{part}"),
                ScopeKind::Impl { self_type, trait_name: None } => format!("{name}::{self_type}"),
                ScopeKind::Impl { self_type, trait_name: Some(trait_name) } => {
                    format!("<{name}::{self_type} as {trait_name}>")
                }
                ScopeKind::AsyncBody | ScopeKind::AsyncBlock | ScopeKind::Closure => name + CLOSURE,
            };
        }
        Some(Definition { name, start: scopes.last()?.start })
    }
}

fn read_text(path: &Path) -> Option<String> {
    let mut text = String::new();
    open_regular(path)?.take(MAX_FILE_BYTES).read_to_string(&mut text).ok()?;
    Some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SOURCE: &str = r#"
fn total(items: &[u64]) -> impl Copy {
    items.iter().map(|item| item + FIRST).filter(|item: &Vec<u8>| a::<B, C>(SECOND)).sum() || PLAIN
}
#[ATTRIBUTE]
pub async unsafe fn pay() {
    // fn commented() {
    let text = "} fn quoted() {";
    spawn(async move { BLOCK; run(move || { each(|_| NESTED) }) });
    info!(MACRO);
}
mod stock {
    #[allow(unused)]
    impl<T: Fn() -> u8> Shelf<T, u8> where T: Copy { fn new() { METHOD } }
    impl Iterator for Aisle { fn next() { TRAIT } }
    trait Count { fn required(); fn provided() { DEFAULT } }
}
"#;

    fn position_of(word: &str) -> Position {
        let (line, column) = SOURCE
            .lines()
            .zip(1..)
            .find_map(|(text, line)| Some((line, text.find(word)?)))
            .unwrap();
        Position { line, column: column as u32 + 1 }
    }

    fn definition(name: &str, word: &str) -> Option<Definition> {
        let file = RustFile { module: "shop".into(), scopes: scopes::find(SOURCE).unwrap() };
        file.definition(name, position_of(word))
    }

    #[test]
    fn a_function_is_named_by_what_encloses_its_code() {
        let nested = "shop::pay::{{closure}}::{{closure}}::{{closure}}::{{closure}}";
        for (short_name, word, name, start) in [
            ("total<u8>", "FIRST", "shop::total", "fn total"),
            ("total", "PLAIN", "shop::total", "fn total"),
            ("{closure#0}", "FIRST", "shop::total::{{closure}}", "|item|"),
            ("{closure#1}<u8>", "SECOND", "shop::total::{{closure}}", "|item:"),
            ("shop::total::{{closure}}", "SECOND", "shop::total::{{closure}}", "|item:"),
            ("{async_block#0}", "BLOCK", "shop::pay::{{closure}}::{{closure}}", "async move"),
            ("{closure#0}", "NESTED", nested, "|_|"),
            (nested, "NESTED", nested, "|_|"),
            ("new<u8>", "METHOD", "shop::stock::Shelf<T,u8>::new", "fn new"),
            ("next", "TRAIT", "<shop::stock::Aisle as Iterator>::next", "fn next"),
            ("provided", "DEFAULT", "shop::stock::Count::provided", "fn provided"),
        ] {
            let found = definition(short_name, word).unwrap();
            assert_eq!(found.name, name);
            assert_eq!(found.start, position_of(start), "{name}");
        }
    }

    #[test]
    fn an_async_function_and_what_its_macros_make_have_their_names() {
        for word in ["MACRO", "ATTRIBUTE"] {
            let name = |short_name| definition(short_name, word).unwrap().name;
            assert_eq!(name("{async_fn#0}"), "shop::pay::{{closure}}");
            assert_eq!(name("{closure#3}"), "shop::pay::{{closure}}::{{closure}}");
        }
    }

    #[test]
    fn a_source_that_disagrees_gives_no_name() {
        assert!(definition("other", "FIRST").is_none());
        assert!(definition("{async_fn#0}", "FIRST").is_none());
    }

    proptest::proptest! {
        #[test]
        fn each_scope_of_any_text_ends_after_it_starts(
            text in r"(fn |f |impl |for |mod |async |move |where |[|<>:,;-]|\{\}|\(\)|\n){0,30}"
        ) {
            for scope in scopes::find(&text).unwrap() {
                proptest::prop_assert!(scope.contains(scope.start));
            }
        }
    }
}
