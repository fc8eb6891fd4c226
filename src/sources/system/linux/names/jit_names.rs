//! Takes the function, file and line out of what each runtime writes in its map.

use super::frames::SourcePosition;
use crate::{
    model::Frame,
    schema::json::{script_function, script_path},
};

const PYTHON_PREFIX: &str = "py::";
const V8_KINDS: [&str; 5] = ["JS", "LazyCompile", "Function", "Script", "Eval"];
/// Each says which compiler made the code. All the versions of a function are one function.
const V8_TIER_MARKS: [char; 5] = ['~', '^', '+', '*', '\''];
/// It comes before the tier's mark, in code that was compiled to take over a loop that is running.
const V8_LOOP_MARK: char = 'o';

pub(super) fn is_python_entry(entry: &str) -> bool {
    entry.starts_with(PYTHON_PREFIX)
}

/// An entry of an unknown form is its own name.
pub(super) fn parse(entry: &str) -> (&str, SourcePosition) {
    python(entry)
        .or_else(|| v8(entry))
        .unwrap_or_else(|| (java(entry).unwrap_or(entry), SourcePosition::default()))
}

/// `py::function:file`
fn python(entry: &str) -> Option<(&str, SourcePosition)> {
    let (function, file) = entry.strip_prefix(PYTHON_PREFIX)?.split_once(':')?;
    Some((function, SourcePosition { file: file.into(), ..SourcePosition::default() }))
}

/// `JS:*function file:line:column`. Both the function and the file may have spaces.
fn v8(entry: &str) -> Option<(&str, SourcePosition)> {
    let (_, rest) = entry.split_once(':').filter(|(kind, _)| V8_KINDS.contains(kind))?;
    let rest = rest.strip_prefix(V8_LOOP_MARK).unwrap_or(rest);
    let rest = rest.strip_prefix(V8_TIER_MARKS)?.trim_start_matches(V8_TIER_MARKS);
    let starts = [" file://", " /", " node:"].into_iter().filter_map(|start| rest.find(start));
    let (function, position) = rest.split_at(starts.min().or_else(|| rest.rfind(' '))?);
    let position = position.trim_start();
    let (file, line, column) = split_position(position).unwrap_or((position, 0, 0));
    let file = script_path(file).into();
    let function = script_function(function);
    Some((function, SourcePosition { file, line, column, current_line: 0 }))
}

fn split_position(position: &str) -> Option<(&str, u32, u32)> {
    let (rest, column) = position.rsplit_once(':')?;
    let (file, line) = rest.rsplit_once(':')?;
    Some((file, line.parse().ok()?, column.parse().ok()?))
}

/// `void shop.Cart.add(int)`
fn java(entry: &str) -> Option<&str> {
    if entry == "Interpreter" {
        return Some(Frame::INTERPRETED_JAVA);
    }
    let (result_type, method) = entry.split_once(' ')?;
    let (path, _) = method.strip_suffix(')')?.split_once('(')?;
    (path.contains('.') && !path.contains([' ', ':']) && !result_type.contains(':'))
        .then_some(method)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_runtimes_entries_are_taken_apart() {
        for (entry, function, file, line) in [
            ("JS:*total /my app/cart.js:12:3", "total", "/my app/cart.js", 12),
            ("JS:~get size file:///my%20app/a.mjs:1:9", "get size", "/my app/a.mjs", 1),
            ("JS:^ node:internal/main/run:7:1", "(anonymous)", "node:internal/main/run", 7),
            ("JS:o+looper /app/a.js:1:16", "looper", "/app/a.js", 1),
            ("JS:o*'o /app/a.js:2:9", "o", "/app/a.js", 2),
            ("JS:*on /app/a.js:3:9", "on", "/app/a.js", 3),
            ("Script:~ /app/a.js", "(anonymous)", "/app/a.js", 0),
            ("py::Cart.total:/app/cart.py", "Cart.total", "/app/cart.py", 0),
            ("long shop.Cart.total(int, long)", "shop.Cart.total(int, long)", "", 0),
            ("StubRoutines (1)", "StubRoutines (1)", "", 0),
            ("RegExp:a b.c(d)", "RegExp:a b.c(d)", "", 0),
        ] {
            let (found, place) = parse(entry);
            assert_eq!((found, place.file.as_str(), place.line), (function, file, line));
        }
    }
}
