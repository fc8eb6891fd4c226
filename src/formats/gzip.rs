//! A gzip stream that can be ended after any piece, so that a file cut short still opens.

use std::io::{self, Write};

use flate2::{Compression, Crc, write::DeflateEncoder};

use super::Output;

/// Deflate, no flags, no time, an unknown system.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
const LAST_BLOCK_STORED: u8 = 1;

pub(super) struct Gzip<'a> {
    deflate: DeflateEncoder<Vec<u8>>,
    crc: Crc,
    out: &'a mut dyn Output,
}

impl<'a> Gzip<'a> {
    pub fn new(out: &'a mut dyn Output) -> Self {
        Self {
            deflate: DeflateEncoder::new(HEADER.into(), Compression::fast()),
            crc: Crc::new(),
            out,
        }
    }

    /// A last block that holds `ending` uncompressed, and the checksum with it.
    fn trailer(&self, ending: &[u8]) -> Vec<u8> {
        let mut crc = Crc::new();
        crc.combine(&self.crc);
        crc.update(ending);
        let len = ending.len() as u16;
        let lengths = [len, !len].map(u16::to_le_bytes);
        let sums = [crc.sum(), crc.amount()].map(u32::to_le_bytes);
        [&[LAST_BLOCK_STORED], lengths.as_flattened(), ending, sums.as_flattened()].concat()
    }

    pub fn finish(self) -> io::Result<()> {
        let trailer = self.trailer(&[]);
        self.out.append(&trailer, &[])
    }
}

impl Output for Gzip<'_> {
    fn append(&mut self, bytes: &[u8], ending: &[u8]) -> io::Result<()> {
        self.crc.update(bytes);
        self.deflate.write_all(bytes)?;
        // This ends the block on a whole byte, where another can begin.
        self.deflate.flush()?;
        let trailer = self.trailer(ending);
        self.out.append(self.deflate.get_ref(), &trailer)?;
        self.deflate.get_mut().clear();
        Ok(())
    }
}
