//! A file of the Collector's in which each request is compressed by itself, after its length.
//!
//! Without the lengths it is one stream of zstd, whose content is the requests end to end.

use std::io::{self, BufRead, BufReader, Read, Take};

use super::protobuf_file::LENGTH_BYTES;
use crate::import::{Bytes, input::PlainInput};

pub(in crate::import) fn recognise(input: &PlainInput) -> bool {
    input.head.get(LENGTH_BYTES..).is_some_and(infer::archive::is_zst)
}

pub(in crate::import) fn without_lengths(bytes: Bytes) -> impl Read {
    WithoutLengths(BufReader::new(bytes).take(0))
}

/// Its limit is what is left of the current request.
struct WithoutLengths<R>(Take<R>);

impl<R: BufRead> Read for WithoutLengths<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let cut = || io::Error::other("the input ends inside a request");
        while self.0.limit() == 0 {
            if self.0.get_mut().fill_buf()?.is_empty() {
                return Ok(0);
            }
            let mut length = [0; LENGTH_BYTES];
            self.0.get_mut().read_exact(&mut length).map_err(|_| cut())?;
            self.0.set_limit(u32::from_be_bytes(length).into());
        }
        match self.0.read(out)? {
            0 if !out.is_empty() => Err(cut()),
            count => Ok(count),
        }
    }
}
