//! Maps the pages of a column, in memory or in a temporary file.

#![expect(unsafe_code)]

use std::{
    fs::File,
    io::{self, BufWriter, Read, Seek, SeekFrom},
};

use memmap2::MmapMut;

use crate::os::machine;

pub(super) fn map_memory(bytes: usize) -> io::Result<MmapMut> {
    let pages = MmapMut::map_anon(bytes)?;
    // Faulting in small pages would take as long as all the work that is done on them.
    machine::prefer_huge_pages(&pages);
    Ok(pages)
}

/// The file must have no name.
pub(super) fn map_file(file: &File) -> io::Result<MmapMut> {
    // SAFETY: Nothing else can open the file, to change it or make it shorter.
    unsafe { MmapMut::map_mut(file) }
}

/// Makes the file so long, with real room on the disk. A full disk would otherwise end the process with
/// SIGBUS when a page is first written.
pub(super) fn reserve(mut file: &File, bytes: usize) -> io::Result<()> {
    if machine::allocate(file, bytes as u64)? {
        return Ok(());
    }
    let missing_bytes = bytes as u64 - file.seek(SeekFrom::End(0))?;
    let mut out = BufWriter::with_capacity(1 << 20, file);
    io::copy(&mut io::repeat(0).take(missing_bytes), &mut out)?;
    out.into_inner().map(drop).map_err(Into::into)
}

/// If the pages are a file's, that must be so long already.
pub(super) fn enlarge(pages: &mut MmapMut, file: Option<&File>, bytes: usize) -> io::Result<()> {
    // SAFETY: The pages do not pass the end of a file.
    if unsafe { machine::remap(pages, bytes) }? {
        return Ok(());
    }
    if let Some(file) = file {
        *pages = map_file(file)?;
    } else {
        let mut larger = map_memory(bytes)?;
        larger[..pages.len()].copy_from_slice(pages);
        *pages = larger;
    }
    Ok(())
}
