//! Says what an input looks like, when that is not Trace Event JSON.

const MAGIC: [(&[u8], &str); 13] = [
    (b"\x10\x00\x04FxT\x16\x00", "a Fuchsia trace (FXT), which ui.perfetto.dev opens"),
    (b"PK\x03\x04", "a zip archive; unpack it first"),
    (b"\xfd7zXZ\x00", "xz data; pipe it through `xz -dc`"),
    (b"BZh", "bzip2 data; pipe it through `bzip2 -dc`"),
    (b"\x04\x22\x4d\x18", "LZ4 data; pipe it through `lz4 -dc`"),
    (b"7z\xbc\xaf", "a 7-Zip archive; unpack it first"),
    (b"PERFILE2", "a perf.data file"),
    (b"\x7fELF", "an executable"),
    (b"\x89PNG", "a PNG image"),
    (b"\xff\xd8\xff", "a JPEG image"),
    (b"%PDF", "a PDF document"),
    (b"SQLite format 3", "an SQLite database"),
    (b"# tracer:", "ftrace text"),
];

/// By a member that only they have.
const DOCUMENTS: [(&str, &str); 6] = [
    ("resourceSpans", "OpenTelemetry spans, which the server takes at /v1/traces"),
    ("nodes", "a V8 CPU or heap profile"),
    ("profiles", "a speedscope profile"),
    ("threads", "a Firefox profile"),
    ("log", "an HTTP archive (HAR)"),
    ("traceId", "Zipkin or Jaeger spans"),
];

fn looks_like(what: &str) -> String {
    format!("it is not Trace Event JSON: it looks like {what}")
}

/// `head` is the start of the input.
pub(super) fn other_than_json(head: &[u8]) -> Option<String> {
    let text = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(head).trim_ascii_start();
    let is_binary = head.iter().any(|byte| matches!(byte, 0..=8 | 14..=26));
    let magic = MAGIC.iter().find(|(magic, _)| head.starts_with(magic));
    Some(looks_like(match text.first() {
        _ if let Some((_, what)) = magic => what,
        _ if is_binary && is_proto(head) => "a Perfetto trace (proto), which ui.perfetto.dev opens",
        _ if head.get(257..262) == Some(b"ustar") => "a tar archive; unpack it first",
        Some(b'{' | b'[') | None => return None,
        _ if is_binary => "binary data",
        Some(b'<') => "HTML or XML",
        Some(_) => {
            let line = text.split(|&byte| byte == b'\n').next().unwrap_or(text);
            let line = String::from_utf8_lossy(&line[..line.len().min(40)]);
            return Some(looks_like(&format!("text, which begins {:?}", line.trim_end())));
        }
    }))
}

/// Whether it is packets in field 1. That tag is also a line feed, and a length may be a bracket.
fn is_proto(mut head: &[u8]) -> bool {
    while let [tag, rest @ ..] = head {
        head = rest;
        match prost::encoding::decode_varint(&mut head) {
            _ if *tag != b'\n' => return false,
            Ok(len) => head = head.get(len as usize..).unwrap_or_default(),
            Err(_) => break,
        }
    }
    true
}

/// For JSON whose first object has these keys, and is no event.
pub(super) fn other_json(keys: &[String]) -> String {
    match DOCUMENTS.iter().find(|(member, _)| keys.iter().any(|key| key == member)) {
        Some((_, what)) => looks_like(what),
        None if keys.is_empty() => looks_like("other JSON, or text"),
        None => {
            let keys = &keys[..keys.len().min(6)];
            looks_like(&format!(
                "other JSON, with the members {keys:?} but no \"traceEvents\" or \"ph\""
            ))
        }
    }
}
