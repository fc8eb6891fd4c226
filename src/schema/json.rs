//! JSON's values, written straight into a buffer, and read as clients write them.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

use crate::model::{self, Value};

/// The events that make the Performance panel treat a trace as a web page's.
pub(crate) const PAGE_MARKERS: [&str; 3] =
    ["TracingStartedInBrowser", "TracingStartedInPage", "TracingSessionIdForWorker"];
/// The DevTools flavour adds it to a name that the panel would take for one of Chrome's own.
pub(crate) const ZERO_WIDTH_SPACE: char = '\u{200b}';
/// In the DevTools flavour, this and a counter's name label the thread that shows its values.
pub(crate) const COUNTER_LABEL_PREFIX: &str = "counter: ";
/// The name of a node in a profile that stands for a state, and not for a function.
pub(crate) const WAIT_FOR_CPU: &str = "(waiting for a CPU)";

/// DevTools tells functions of one name apart by their script, and finds their source by it. An id
/// follows from the file's path, so that traces and the `Debugger` domain agree without a table.
pub(crate) fn script_id(path: &str) -> u32 {
    // Zero means that there is no script, and clients keep the id in a signed 32-bit number.
    if path.is_empty() { 0 } else { (model::stable_hash(&[path.as_bytes()]) as u32 >> 1).max(1) }
}

/// A frame's path, as a profile has it.
pub(crate) fn script_url(path: &str) -> String {
    if path.starts_with('/') { format!("file://{}", path.replace('%', "%25")) } else { path.into() }
}

/// The path that a `file:` URL stands for. Any other text stays as it is.
pub(crate) fn script_path(url: &str) -> Cow<'_, str> {
    url.strip_prefix("file://")
        .map_or(url.into(), |path| percent_decode_str(path).decode_utf8_lossy())
}

/// V8 gives a function that has no name an empty one. DevTools shows this instead.
pub(crate) fn script_function(name: &str) -> &str {
    if name.is_empty() { "(anonymous)" } else { name }
}

#[inline]
pub(crate) fn integer(out: &mut Vec<u8>, value: impl itoa::Integer) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

/// The format counts in microseconds; three decimals keep every nanosecond. A whole number has
/// none, or readers would take it for a float, which is too coarse for times since 1970.
#[inline]
pub(crate) fn microseconds(out: &mut Vec<u8>, ns: u64) {
    integer(out, ns / 1000);
    let digit = |value: u64| b'0' + (value % 10) as u8;
    let fraction = ns % 1000;
    if fraction != 0 {
        out.extend([b'.', digit(fraction / 100), digit(fraction / 10), digit(fraction)]);
    }
}

pub(crate) fn value(out: &mut Vec<u8>, value: Value) {
    match value {
        Value::Bool(value) => out.extend_from_slice(if value { b"true" } else { b"false" }),
        Value::Signed(value) => integer(out, value),
        Value::Unsigned(value) => integer(out, value),
        Value::Float(value) if value.is_finite() => {
            out.extend_from_slice(zmij::Buffer::new().format_finite(value).as_bytes());
        }
        // JSON has no such numbers. Chromium writes these strings for them.
        Value::Float(f64::INFINITY) => string(out, "Infinity"),
        Value::Float(f64::NEG_INFINITY) => string(out, "-Infinity"),
        Value::Float(_) => string(out, "NaN"),
        Value::Str(text) => string(out, text),
        Value::Json(json) => out.extend_from_slice(json.as_bytes()),
    }
}

/// A value as people are shown it: a string without quotes or escapes, and anything else as JSON.
pub(crate) fn plain_text(shown: Value) -> String {
    if let Value::Str(text) = shown {
        return text.into();
    }
    let mut json = Vec::new();
    value(&mut json, shown);
    String::from_utf8_lossy(&json).into_owned()
}

/// Arguments as one object.
pub(crate) fn arguments<'a>(arguments: impl IntoIterator<Item = (&'a str, Value<'a>)>) -> String {
    let mut json = Vec::new();
    object(&mut json, arguments, value);
    String::from_utf8_lossy(&json).into_owned()
}

/// Escapes as little as it may, and never ends in `\\"`: Perfetto's reader shows most escapes as
/// they are written, drops the arguments after an escaped emoji, and fails on that ending.
#[inline]
pub(crate) fn string(out: &mut Vec<u8>, text: &str) {
    let is_plain = |byte: u8| (byte >= b' ') & (byte != b'"') & (byte != b'\\');
    out.push(b'"');
    // Without an early exit the check is vectorised.
    if text.bytes().fold(true, |plain, byte| plain & is_plain(byte)) {
        out.extend_from_slice(text.as_bytes());
    } else {
        for (at, byte) in text.bytes().enumerate() {
            match byte {
                _ if is_plain(byte) => out.push(byte),
                b'"' => out.extend(br#"\""#),
                b'\\' if at + 1 < text.len() => out.extend(br"\\"),
                b'\n' => out.extend(br"\n"),
                _ => {
                    out.extend(br"\u00");
                    out.extend(
                        [byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)]),
                    );
                }
            }
        }
    }
    out.push(b'"');
}

/// Like serde_json's own writer, but with our [`string`].
pub(crate) fn tree(out: &mut Vec<u8>, value: &serde_json::Value) {
    match value {
        serde_json::Value::String(text) => string(out, text),
        serde_json::Value::Array(items) => list(out, b"[]", items, tree),
        serde_json::Value::Object(members) => object(out, members, tree),
        scalar => out.extend(scalar.to_string().bytes()),
    }
}

#[inline]
pub(crate) fn object<T>(
    out: &mut Vec<u8>,
    members: impl IntoIterator<Item = (impl AsRef<str>, T)>,
    write: impl Fn(&mut Vec<u8>, T),
) {
    list(out, b"{}", members, |out, (key, value)| {
        string(out, key.as_ref());
        out.push(b':');
        write(out, value);
    });
}

#[inline]
fn list<T>(
    out: &mut Vec<u8>,
    &[open, close]: &[u8; 2],
    items: impl IntoIterator<Item = T>,
    write: impl Fn(&mut Vec<u8>, T),
) {
    out.push(open);
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write(out, item);
    }
    out.push(close);
}

/// Like serde_json's own reader, but it takes what JavaScript writes.
pub(crate) fn parse<T: serde::de::DeserializeOwned>(json: &str) -> serde_json::Result<T> {
    serde_json::from_str(json).or_else(|_| serde_json::from_str(&without_lone_surrogates(json)))
}

/// JavaScript escapes half a character when a string was cut inside one, and serde_json refuses
/// that. The half becomes U+FFFD.
fn without_lone_surrogates(json: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix(r"\u")?.get(..4)?, 16).ok();
    let mut repaired = String::new();
    let mut rest = json;
    while let Some(at) = rest.find('\\') {
        let escape = &rest[at..];
        let (len, is_lone) = match (unit(escape), escape.get(6..).and_then(unit)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => (12, false),
            (Some(0xd800..0xe000), _) => (6, true),
            _ => (escape.ceil_char_boundary(2), false),
        };
        repaired.extend([&rest[..at], if is_lone { r"\ufffd" } else { &escape[..len] }]);
        rest = &escape[len..];
    }
    repaired + rest
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn written(write: impl FnOnce(&mut Vec<u8>)) -> String {
        let mut out = Vec::new();
        write(&mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn times_keep_their_nanoseconds() {
        let times = [0, 7, 1_050, 123_456_789].map(|ns| written(|out| microseconds(out, ns)));
        assert_eq!(times, ["0", "0.007", "1.050", "123456.789"]);
    }

    #[test]
    fn floats_that_json_lacks_become_strings() {
        let floats = [0.1, f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
        let floats = floats.map(|float| written(|out| value(out, Value::Float(float))));
        assert_eq!(floats, ["0.1", r#""NaN""#, r#""Infinity""#, r#""-Infinity""#]);
    }

    proptest! {
        #[test]
        fn any_text_survives(characters: Vec<char>, ending in r#"[\\"a]{0,3}"#) {
            let text = characters.iter().collect::<String>() + &ending;
            let original = serde_json::json!([{ &text: text }, 1, null]);
            let json = written(|out| tree(out, &original));
            prop_assert_eq!(serde_json::from_str::<serde_json::Value>(&json).unwrap(), original);
        }
    }
}
