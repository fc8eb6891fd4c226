//! Undoes whatever compression and encoding an input has, found by its content.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use flate2::bufread::{MultiGzDecoder, ZlibDecoder};
use ruzstd::decoding::{FrameDecoder, StreamingDecoder};

use super::kinds;

const HEAD_BYTES: u64 = 4096;
const MAX_LAYERS: usize = 4;

pub(super) type Input<'a> = Box<dyn Read + 'a>;

/// Gives UTF-8 that may be JSON, or says what the input looks like.
pub(crate) fn open<'a>(input: impl Read + 'a) -> Result<Input<'a>, String> {
    let mut input: Input = Box::new(input);
    for _ in 0..MAX_LAYERS {
        let mut head = Vec::new();
        // What came before damage is still worth having. The error is met again after it.
        let error = input.by_ref().take(HEAD_BYTES).read_to_end(&mut head).err();
        if let Some(error) = error {
            if head.is_empty() {
                return Err(format!("it cannot be read: {error}"));
            }
            input = Box::new(Broken(error.to_string()));
        }
        let whole = BufReader::with_capacity(64 << 10, Cursor::new(head.clone()).chain(input));
        input = match head[..] {
            [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(whole)),
            [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..] => Box::new(ZlibDecoder::new(whole)),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                Box::new(Zstd { rest: Some(whole), frame: None })
            }
            [0xff, 0xfe, 0, 0, ..] | [1..=255, 0, 0, 0, 1..=255, 0, 0, 0, ..] => {
                Wide::open(whole, 4, false)
            }
            [0, 0, 0xfe, 0xff, ..] | [0, 0, 0, 1..=255, 0, 0, 0, 1..=255, ..] => {
                Wide::open(whole, 4, true)
            }
            [0xff, 0xfe, ..] | [1..=255, 0, 1..=255, 0, ..] => Wide::open(whole, 2, false),
            [0xfe, 0xff, ..] | [0, 1..=255, 0, 1..=255, ..] => Wide::open(whole, 2, true),
            _ => return kinds::other_than_json(&head).map_or(Ok(Box::new(whole)), Err),
        };
    }
    Err("it is compressed too many times over".into())
}

struct Broken(String);

impl Read for Broken {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::Error::other(self.0.clone()))
    }
}

/// Any number of frames.
struct Zstd<R: Read> {
    rest: Option<R>,
    frame: Option<StreamingDecoder<R, FrameDecoder>>,
}

impl<R: BufRead> Read for Zstd<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            while let Some(mut rest) = self.rest.take() {
                match rest.fill_buf()? {
                    [] => {}
                    // A frame that is to be skipped: a magic number, and then its length.
                    [0x50..=0x5f, ..] => {
                        let mut head = [0; 8];
                        rest.read_exact(&mut head)?;
                        io::copy(
                            &mut rest.by_ref().take(u64::from_le_bytes(head) >> 32),
                            &mut io::sink(),
                        )?;
                        self.rest = Some(rest);
                    }
                    _ => self.frame = Some(StreamingDecoder::new(rest).map_err(io::Error::other)?),
                }
            }
            let Some(frame) = &mut self.frame else { return Ok(0) };
            match frame.read(buffer)? {
                0 if !buffer.is_empty() => self.rest = self.frame.take().map(|it| it.into_inner()),
                len => return Ok(len),
            }
        }
    }
}

/// UTF-16 or UTF-32, as UTF-8.
struct Wide<R> {
    input: R,
    width: usize,
    is_big_endian: bool,
    high_surrogate: Option<u32>,
    text: Cursor<String>,
}

impl<'a, R: Read + 'a> Wide<R> {
    fn open(input: R, width: usize, is_big_endian: bool) -> Input<'a> {
        Box::new(Self {
            input,
            width,
            is_big_endian,
            high_surrogate: None,
            text: Cursor::default(),
        })
    }
}

impl<R: Read> Read for Wide<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.text.fill_buf()?.is_empty() {
            let (mut bytes, mut text) = (Vec::new(), String::new());
            self.input.by_ref().take(HEAD_BYTES).read_to_end(&mut bytes)?;
            for unit in bytes.chunks_exact(self.width) {
                let (bytes, add) = (unit.iter(), |sum: u32, &byte: &u8| sum << 8 | u32::from(byte));
                let unit =
                    if self.is_big_endian { bytes.fold(0, add) } else { bytes.rfold(0, add) };
                let code = match (self.high_surrogate.take(), unit) {
                    (Some(high), 0xdc00..0xe000) => 0x10000 + ((high & 0x3ff) << 10 | unit & 0x3ff),
                    (unpaired, _) => {
                        text.extend(unpaired.map(|_| char::REPLACEMENT_CHARACTER));
                        unit
                    }
                };
                match code {
                    0xd800..0xdc00 => self.high_surrogate = Some(code),
                    _ => text.push(char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER)),
                }
            }
            self.text = Cursor::new(text);
        }
        self.text.read(buffer)
    }
}
