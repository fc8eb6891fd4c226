//! Checks JSON and finds an object's members, faster than the libraries do on such short values.
//! `benches/tokenisers` measures that.
//!
//! Each function takes the place where something begins, and gives the place after it. None checks
//! for UTF-8.

use std::ops::Range;

pub(super) const MAX_DEPTH: usize = 100;

/// For each byte, whether a string may hold it as it is. One look-up is faster than three tests.
static STANDS_FOR_ITSELF: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0;
    while byte < table.len() {
        table[byte] = !matches!(byte as u8, b'"' | b'\\' | 0..b' ');
        byte += 1;
    }
    table
};

/// Calls `visit` with where each key and value is.
#[inline]
pub(crate) fn object(
    json: &[u8],
    mut visit: impl FnMut(Range<usize>, Range<usize>),
) -> Option<usize> {
    list(json, 0, b"{}", |at| {
        let (key, value) = member(json, at, 1)?;
        visit(key, value.clone());
        Some(value.end)
    })
}

#[inline(always)]
fn member(json: &[u8], at: usize, depth: usize) -> Option<(Range<usize>, Range<usize>)> {
    let key = at..string(json, at)?;
    let start = spaces(json, expect(json, spaces(json, key.end), b':')?);
    Some((key, start..value(json, start, depth)?))
}

#[inline(always)]
fn list(
    json: &[u8],
    at: usize,
    &[open, close]: &[u8; 2],
    mut item: impl FnMut(usize) -> Option<usize>,
) -> Option<usize> {
    let mut at = spaces(json, expect(json, at, open)?);
    if *json.get(at)? != close {
        loop {
            at = spaces(json, item(at)?);
            let Some(next) = expect(json, at, b',') else { break };
            at = spaces(json, next);
        }
    }
    expect(json, at, close)
}

#[inline(always)]
fn value(json: &[u8], at: usize, depth: usize) -> Option<usize> {
    match json.get(at)? {
        b'"' => string(json, at),
        b'-' | b'0'..=b'9' => number(json, at),
        _ => other_value(json, at, depth),
    }
}

fn other_value(json: &[u8], at: usize, depth: usize) -> Option<usize> {
    match json[at] {
        b'{' | b'[' if depth == MAX_DEPTH => None,
        b'{' => list(json, at, b"{}", |at| Some(member(json, at, depth + 1)?.1.end)),
        b'[' => list(json, at, b"[]", |at| value(json, at, depth + 1)),
        _ => ["true", "false", "null"]
            .iter()
            .find(|word| json[at..].starts_with(word.as_bytes()))
            .map(|word| at + word.len()),
    }
}

#[inline(always)]
fn string(json: &[u8], at: usize) -> Option<usize> {
    let mut at = expect(json, at, b'"')?;
    loop {
        while STANDS_FOR_ITSELF[usize::from(*json.get(at)?)] {
            at += 1;
        }
        at += match &json[at..] {
            [b'"', ..] => return Some(at + 1),
            [b'\\', b'u', rest @ ..] if rest.get(..4)?.iter().all(u8::is_ascii_hexdigit) => 6,
            [b'\\', escape, ..] if br#""\/bfnrt"#.contains(escape) => 2,
            _ => return None,
        };
    }
}

#[inline(always)]
fn number(json: &[u8], at: usize) -> Option<usize> {
    let at = expect(json, at, b'-').unwrap_or(at);
    let at = expect(json, at, b'0').or_else(|| digits(json, at))?;
    let at = expect(json, at, b'.').map_or(Some(at), |at| digits(json, at))?;
    match json[at..] {
        [b'e' | b'E', b'+' | b'-', ..] => digits(json, at + 2),
        [b'e' | b'E', ..] => digits(json, at + 1),
        _ => Some(at),
    }
}

/// There must be at least one, and something after them to show that they are all there.
#[inline(always)]
fn digits(json: &[u8], start: usize) -> Option<usize> {
    let mut end = start;
    while json.get(end)?.is_ascii_digit() {
        end += 1;
    }
    (end > start).then_some(end)
}

#[inline(always)]
fn expect(json: &[u8], at: usize, byte: u8) -> Option<usize> {
    (json.get(at) == Some(&byte)).then_some(at + 1)
}

#[inline(always)]
fn spaces(json: &[u8], mut at: usize) -> usize {
    while let Some(b' ' | b'\n' | b'\r' | b'\t') = json.get(at) {
        at += 1;
    }
    at
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(5000))]
        #[test]
        fn it_agrees_with_serde_json(
            json in r#"\{"a":([\[\]{},: ]|"k":|"(\\?[a"n]|\\u00e[9g]|\t)?"|-?[01]{1,2}(\.1?)?(e-?1?)?|true|nul){1,5}\}"#,
        ) {
            let is_valid = serde_json::from_str::<serde::de::IgnoredAny>(&json).is_ok();
            prop_assert_eq!(super::object(json.as_bytes(), |_, _| ()) == Some(json.len()), is_valid);
        }
    }
}
