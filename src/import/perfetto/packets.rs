//! Splits a file into its packets, those inside compressed packets too.

use std::io::{self, Read};

use flate2::read::ZlibDecoder;
use prost::Message;

use super::{PerfettoReader, Sequences};
use crate::{
    import::protobuf::{self, FieldReader},
    schema::perfetto::{TracePacket, fields::trace},
};

impl PerfettoReader<'_> {
    pub(super) fn read_file(&mut self, bytes: impl Read, sequences: &mut Sequences) {
        let outcome = for_each_packet(bytes, |offset, content| {
            self.offset = offset;
            self.read_encoded(content, sequences, true);
        });
        if let Err((offset, error)) = outcome {
            self.intake.tally.cut(offset, error);
        }
    }

    /// Only a packet that is directly in the file `may_hold_others`.
    #[inline]
    fn read_encoded(&mut self, content: &[u8], sequences: &mut Sequences, may_hold_others: bool) {
        let outcome =
            if self.postponed.count() == 0 { self.read_slice(content, sequences) } else { None };
        match outcome {
            Some(Ok(())) => {}
            Some(Err(reason)) => self.intake.tally.reject(self.offset, reason),
            None => {
                if let Err(error) = self.decode_and_read(content, sequences, may_hold_others) {
                    self.intake.tally.reject(self.offset, error);
                }
            }
        }
    }

    fn decode_and_read(
        &mut self,
        content: &[u8],
        sequences: &mut Sequences,
        may_hold_others: bool,
    ) -> io::Result<()> {
        let mut packet = TracePacket::decode(content)?;
        let packets: Box<dyn Read> =
            match (&packet.compressed_packets, &packet.zstd_compressed_packets) {
                (Some(compressed), _) if may_hold_others => {
                    Box::new(ZlibDecoder::new(&compressed[..]))
                }
                (_, Some(compressed)) if may_hold_others => {
                    Box::new(zstd::Decoder::with_buffer(&compressed[..])?)
                }
                _ => {
                    if self.postponed.count() > 0 {
                        self.postpone(&packet)
                    } else {
                        self.read_packet(&mut packet, sequences)
                    }
                    return Ok(());
                }
            };
        for_each_packet(packets, |_, content| self.read_encoded(content, sequences, false))
            .map_err(|(_, error)| error)
    }
}

/// Gives `visit` each packet's offset and content. An error comes with its offset too.
fn for_each_packet(
    bytes: impl Read,
    mut visit: impl FnMut(u64, &[u8]),
) -> Result<(), (u64, io::Error)> {
    let mut fields = FieldReader::new(bytes);
    let mut content = Vec::new();
    loop {
        fields.visit_buffered(trace::PACKET, &mut visit);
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
