//! Undoes an input's compression, which is found by its content, and decodes text.

use std::io::{self, BufReader, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::{MultiGzDecoder, ZlibDecoder};

use super::{Bytes, ReadError};

const HEAD_BYTES: u64 = 64 << 10;
const MAX_LAYERS: usize = 4;

/// An input that is no longer compressed.
pub(crate) struct PlainInput<'a> {
    /// A copy of its start.
    pub head: Vec<u8>,
    /// All of it, the head included.
    pub bytes: Bytes<'a>,
}

pub(crate) fn decompress<'a>(compressed: impl Read + 'a) -> Result<PlainInput<'a>, ReadError> {
    let mut bytes: Bytes = Box::new(compressed);
    for _ in 0..MAX_LAYERS {
        let mut head = Vec::new();
        match bytes.by_ref().take(HEAD_BYTES).read_to_end(&mut head) {
            Err(error) if head.is_empty() => return Err(error.into()),
            // What came before the damage is still worth having. The error is met again after it.
            Err(error) => bytes = Box::new(Failed(error.to_string())),
            Ok(_) => {}
        }
        let whole = BufReader::with_capacity(64 << 10, Cursor::new(head.clone()).chain(bytes));
        bytes = match head[..] {
            [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(whole)),
            [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..] => Box::new(ZlibDecoder::new(whole)),
            _ if infer::archive::is_zst(&head) => Box::new(zstd::Decoder::with_buffer(whole)?),
            _ => return Ok(PlainInput { head, bytes: Box::new(whole) }),
        };
    }
    Err(ReadError::TooManyLayers)
}

/// Reads UTF-8, or UTF-16 that has a byte order mark, as UTF-8. Bad bytes become U+FFFD.
pub(crate) fn decode<'a>(bytes: impl Read + 'a) -> Bytes<'a> {
    let mut builder = DecodeReaderBytesBuilder::new();
    Box::new(builder.encoding(Some(encoding_rs::UTF_8)).bom_override(true).build(bytes))
}

impl PlainInput<'_> {
    /// The head, decoded.
    pub fn head_text(&self) -> String {
        io::read_to_string(decode(&self.head[..])).unwrap_or_default()
    }
}

struct Failed(String);

impl Read for Failed {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::Error::other(self.0.clone()))
    }
}
