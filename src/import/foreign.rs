//! Says what an input looks like, when it is in no format that can be read.

use super::ReadError;
#[cfg(ingest)]
use super::input::PlainInput;
#[cfg(ingest)]
use crate::schema::text::is_never_in_text;

/// Kinds of JSON, by a member that only they have.
const DOCUMENTS: [(&str, &str); 7] = [
    ("resourceSpans", "OpenTelemetry spans, which the server takes at /v1/traces"),
    ("snapshot", "a V8 heap snapshot"),
    ("nodes", "a V8 CPU profile"),
    ("profiles", "a speedscope profile"),
    ("threads", "a Firefox profile"),
    ("log", "an HTTP archive (HAR)"),
    ("traceId", "Zipkin or Jaeger spans"),
];
const LISTED_KEYS: usize = 6;

/// For an input that does not begin as JSON does.
#[cfg(ingest)]
pub(super) fn describe(input: &PlainInput) -> ReadError {
    let text = input.head_text();
    let without_nuls = text.replace('\0', "");
    let is_wide_json =
        without_nuls.trim_start_matches(['\u{fffd}', ' ', '\r', '\n']).starts_with(['{', '[']);
    let is_binary = text.bytes().any(is_never_in_text);
    if is_wide_json && text.len() >= without_nuls.len() * 3 / 2 {
        return ReadError::WideText;
    }
    ReadError::LooksLike(match infer::get(&input.head) {
        Some(kind)
            if kind.matcher_type() == infer::MatcherType::Archive && kind.extension() != "pdf" =>
        {
            format!("{} data; unpack it first", kind.extension())
        }
        Some(kind) if is_binary => format!("a file of the type {}", kind.mime_type()),
        _ if input.head.starts_with(b"PERFILE2") => "a perf.data file".into(),
        _ if is_binary => "binary data".into(),
        _ if text.trim_start().starts_with('<') => "HTML or XML".into(),
        _ => {
            let first_line = text.trim_start().lines().next().unwrap_or_default();
            format!("text, which begins {:?}", &first_line[..first_line.floor_char_boundary(40)])
        }
    })
}

/// For JSON whose first object has these keys, and is no event.
pub(super) fn describe_json(keys: &[String]) -> ReadError {
    let known = DOCUMENTS.iter().find(|(member, _)| keys.iter().any(|key| key == member));
    ReadError::LooksLike(match known {
        Some(&(_, what)) => what.into(),
        None if keys.is_empty() => "other JSON, or text".into(),
        None => {
            let keys = &keys[..keys.len().min(LISTED_KEYS)];
            format!("other JSON, with the members {keys:?} but no \"traceEvents\" or \"ph\"")
        }
    })
}
