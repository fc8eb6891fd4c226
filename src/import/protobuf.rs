//! Walks through the fields of a protobuf message of any size, holding one field at a time.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};

use prost::encoding::{WireType, decode_varint};

const MAX_FIELD_BYTES: u64 = 32 << 20;

pub(super) struct FieldReader<R> {
    input: BufReader<R>,
    pub offset: u64,
}

/// A field that has a length. Its content is next in the input.
#[derive(Clone, Copy)]
pub(super) struct Field {
    pub number: u32,
    /// Where its tag is.
    pub offset: u64,
    /// Where its content ends.
    pub end: u64,
}

impl<R: Read> FieldReader<R> {
    pub fn new(input: R) -> Self {
        Self { input: BufReader::with_capacity(64 << 10, input), offset: 0 }
    }

    pub fn is_at_end(&mut self) -> io::Result<bool> {
        Ok(self.input.fill_buf()?.is_empty())
    }

    pub fn read_exact(&mut self, bytes: &mut [u8]) -> io::Result<()> {
        self.input.read_exact(bytes).map_err(plain_error)?;
        self.offset += bytes.len() as u64;
        Ok(())
    }

    fn varint(&mut self) -> io::Result<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let mut byte = [0];
            self.read_exact(&mut byte)?;
            value |= u64::from(byte[0] & 0x7f) << shift;
            if byte[0] < 0x80 {
                return Ok(value);
            }
        }
        Err(damaged())
    }

    /// The next field of a message that ends at `end`, or else with the input. Every field of the
    /// messages that are read this way has a length, so any other kind shows damage.
    pub fn next_field(&mut self, end: Option<u64>) -> io::Result<Option<Field>> {
        let offset = self.offset;
        let is_over = match end {
            Some(end) => offset >= end,
            None => self.is_at_end()?,
        };
        if is_over {
            return Ok(None);
        }
        let tag = self.varint()?;
        if tag & 7 != WireType::LengthDelimited as u64 {
            return Err(damaged());
        }
        let len = self.varint()?;
        let field_end = self
            .offset
            .checked_add(len)
            .filter(|&field_end| end.is_none_or(|end| field_end <= end));
        Ok(Some(Field {
            number: u32::try_from(tag >> 3).map_err(|_| damaged())?,
            offset,
            end: field_end.ok_or_else(damaged)?,
        }))
    }

    pub fn read_content(&mut self, field: Field, content: &mut Vec<u8>) -> io::Result<()> {
        let len = field.end - self.offset;
        if len > MAX_FIELD_BYTES {
            return Err(io::Error::other("a message is over the limit of 32 MiB"));
        }
        content.resize(len as usize, 0);
        self.read_exact(content)
    }

    /// Gives `visit` the offset and the content of the next fields, for as long as they have this number
    /// and lie whole in the buffer. That saves copying them.
    #[inline]
    pub fn visit_buffered(&mut self, number: u32, mut visit: impl FnMut(u64, &[u8])) {
        let buffer = self.input.buffer();
        let (mut rest, mut used) = (buffer, 0);
        while let Some((found, FieldValue::Bytes(content))) = split_off_field(&mut rest)
            && found == number
        {
            visit(self.offset + used as u64, content);
            used = buffer.len() - rest.len();
        }
        self.input.consume(used);
        self.offset += used as u64;
    }

    pub fn skip_content(&mut self, field: Field) -> io::Result<()> {
        self.offset +=
            io::copy(&mut self.input.by_ref().take(field.end - self.offset), &mut io::sink())?;
        if self.offset == field.end {
            Ok(())
        } else {
            Err(plain_error(ErrorKind::UnexpectedEof.into()))
        }
    }
}

pub(super) fn damaged() -> io::Error {
    io::Error::other("it is not protobuf from here on")
}

fn plain_error(error: io::Error) -> io::Error {
    let is_plain_end = error.kind() == ErrorKind::UnexpectedEof;
    if is_plain_end { io::Error::other("the input ends inside a message") } else { error }
}

pub(super) enum FieldValue<'a> {
    Number(u64),
    Float(f64),
    Bytes(&'a [u8]),
}

/// Takes a message's first field, with its number. It gives nothing for one that is cut, or of 32 bits.
#[inline(always)]
pub(super) fn split_off_field<'a>(message: &mut &'a [u8]) -> Option<(u32, FieldValue<'a>)> {
    const VARINT: u64 = WireType::Varint as u64;
    const SIXTY_FOUR_BIT: u64 = WireType::SixtyFourBit as u64;
    const LENGTH_DELIMITED: u64 = WireType::LengthDelimited as u64;
    let tag = split_off_varint(message)?;
    let value = match tag & 7 {
        VARINT => FieldValue::Number(split_off_varint(message)?),
        SIXTY_FOUR_BIT => {
            FieldValue::Float(f64::from_le_bytes(message.split_off(..8)?.try_into().ok()?))
        }
        LENGTH_DELIMITED => {
            let len = split_off_varint(message)?.try_into().ok()?;
            FieldValue::Bytes(message.split_off(..len)?)
        }
        _ => return None,
    };
    Some(((tag >> 3).try_into().ok()?, value))
}

#[inline(always)]
fn split_off_varint(bytes: &mut &[u8]) -> Option<u64> {
    // Most are of one byte, for which prost's own function is not inlined.
    if let [byte @ ..0x80, ref rest @ ..] = **bytes {
        *bytes = rest;
        return Some(byte.into());
    }
    decode_varint(bytes).ok()
}
