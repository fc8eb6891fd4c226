//! Says what an input looks like, when it is in no format that can be read.

#[cfg(ingest)]
use super::input::Input;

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

fn looks_like(what: &str) -> String {
    format!("it is not a trace that can be read: it looks like {what}")
}

/// For an input that does not begin as JSON does.
#[cfg(ingest)]
pub(super) fn describe(input: &Input) -> String {
    let text = input.head_text();
    let without_nuls = text.replace('\0', "");
    let is_wide_json =
        without_nuls.trim_start_matches(['\u{fffd}', ' ', '\r', '\n']).starts_with(['{', '[']);
    let is_binary = text.bytes().any(|byte| matches!(byte, 0..=8 | 14..=26));
    if text.trim().is_empty() {
        return "it is empty".into();
    }
    if is_wide_json && text.len() >= without_nuls.len() * 3 / 2 {
        return "it looks like UTF-32, or UTF-16 without a byte order mark. Convert it to UTF-8, \
                for instance with iconv"
            .into();
    }
    looks_like(&match infer::get(&input.head) {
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
pub(super) fn describe_json(keys: &[String]) -> String {
    match DOCUMENTS.iter().find(|(member, _)| keys.iter().any(|key| key == member)) {
        Some((_, what)) => looks_like(what),
        None if keys.is_empty() => looks_like("other JSON, or text"),
        None => {
            let keys = &keys[..keys.len().min(LISTED_KEYS)];
            looks_like(&format!(
                "other JSON, with the members {keys:?} but no \"traceEvents\" or \"ph\""
            ))
        }
    }
}
