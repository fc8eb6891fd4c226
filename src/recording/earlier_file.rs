//! What is known of a file that has the name which a new trace is to get.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::Path,
};

use flate2::read::MultiGzDecoder;
use memchr::memmem;

use crate::schema::{fxt, perfetto};

const HEAD_BYTES: u64 = 256 << 10;

/// Only a trace may be replaced, or an empty file such as `mktemp` makes.
pub(super) fn check_may_replace(path: &Path) -> io::Result<()> {
    if has_content(path) && !is_trace(path)? {
        let reason = "a file that is no trace has that name; choose another, or remove the file";
        return Err(io::Error::other(reason));
    }
    Ok(())
}

pub(super) fn has_content(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|metadata| metadata.len() > 0)
}

/// Whether it begins as a trace does in one of the formats that we write.
pub(crate) fn is_trace(path: &Path) -> io::Result<bool> {
    // Reading a pipe or a terminal would take what is meant for someone else.
    if !fs::metadata(path)?.is_file() {
        return Ok(false);
    }
    let mut head = Vec::new();
    File::open(path)?.take(HEAD_BYTES).read_to_end(&mut head)?;
    let mut unpacked = Vec::new();
    // It fails at the end of the head, or at once if that is not compressed.
    _ = MultiGzDecoder::new(&head[..]).take(HEAD_BYTES).read_to_end(&mut unpacked);
    let head = if unpacked.is_empty() { head } else { unpacked };

    let compact: Vec<u8> =
        head.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
    let has = |text: &str| memmem::find(&compact, text.as_bytes()).is_some();
    Ok(head.starts_with(&fxt::MAGIC.to_le_bytes())
        || perfetto::begins_trace(&head)
        || compact.starts_with(b"{") && has(r#""traceEvents":["#)
        || matches!(compact.first(), Some(b'{' | b'[')) && has(r#""ph":""#) && has(r#""ts":"#))
}
