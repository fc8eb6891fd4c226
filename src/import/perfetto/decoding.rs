//! Splits a file into its packets and decodes them, those inside compressed packets too.

use std::io::{self, Read};

use flate2::read::ZlibDecoder;
use prost::Message;

use crate::{
    bounded::pipeline::Inlet,
    import::protobuf::{self, FieldReader},
    schema::perfetto::{TracePacket, fields::trace},
};

pub(super) struct Decoded {
    /// Where the packet begins, or the compressed packet that holds it.
    pub offset: u64,
    pub packet: Result<TracePacket, DecodeFailure>,
}

pub(super) enum DecodeFailure {
    BadPacket(String),
    /// Nothing from here on can be read.
    Cut(String),
}

pub(super) fn decode_file(bytes: impl Read, out: &mut Inlet<Decoded>) {
    let outcome = for_each_packet(bytes, |offset, content| {
        let packet = decode(content);
        match &packet {
            Ok(TracePacket { compressed_packets: Some(compressed), .. }) => {
                decode_compressed(offset, Ok(ZlibDecoder::new(&compressed[..])), out)
            }
            Ok(TracePacket { zstd_compressed_packets: Some(compressed), .. }) => {
                decode_compressed(offset, zstd::Decoder::with_buffer(&compressed[..]), out)
            }
            _ => out.push(Decoded { offset, packet }, content.len()),
        }
    });
    if let Err((offset, error)) = outcome {
        out.push(Decoded { offset, packet: Err(DecodeFailure::Cut(error.to_string())) }, 0);
    }
}

fn decode_compressed(offset: u64, decoder: io::Result<impl Read>, out: &mut Inlet<Decoded>) {
    let outcome = decoder.and_then(|packets| {
        let visit = |_, content: &[u8]| {
            out.push(Decoded { offset, packet: decode(content) }, content.len())
        };
        for_each_packet(packets, visit).map_err(|(_, error)| error)
    });
    if let Err(error) = outcome {
        out.push(Decoded { offset, packet: Err(DecodeFailure::BadPacket(error.to_string())) }, 0);
    }
}

#[inline]
fn decode(content: &[u8]) -> Result<TracePacket, DecodeFailure> {
    TracePacket::decode(content).map_err(|error| DecodeFailure::BadPacket(error.to_string()))
}

/// Gives `visit` each packet's offset and content. An error comes with its offset too.
fn for_each_packet(
    bytes: impl Read,
    mut visit: impl FnMut(u64, &[u8]),
) -> Result<(), (u64, io::Error)> {
    let mut fields = FieldReader::new(bytes);
    let mut content = Vec::new();
    loop {
        let offset = fields.offset;
        if !next_packet(&mut fields, &mut content).map_err(|error| (offset, error))? {
            return Ok(());
        }
        visit(offset, &content);
    }
}

/// Returns whether there was one.
fn next_packet(fields: &mut FieldReader<impl Read>, content: &mut Vec<u8>) -> io::Result<bool> {
    match fields.next_field(None)? {
        Some(field) if field.number == trace::PACKET => {
            fields.read_content(field, content).map(|()| true)
        }
        Some(_) => Err(protobuf::damaged()),
        None => Ok(false),
    }
}
