//! An array of plain values that may be larger than memory.
//!
//! All the columns of a process share one allowance of memory. A column that would exceed it moves to
//! a mapped temporary file, whose pages the system can write out and take back. Either way it is a
//! slice, so one algorithm serves every size.

use std::{
    env,
    fs::File,
    io::{self, BufWriter, Read},
    marker::PhantomData,
    ops::{Deref, DerefMut},
    sync::LazyLock,
};

use bytemuck::Pod;
use memmap2::MmapMut;

use super::{Permit, Quota};

static MEMORY: LazyLock<Quota> = LazyLock::new(|| Quota::new(160 << 20, ""));
const MIN_BYTES: usize = 16 << 10;
const WRITE_BYTES: usize = 1 << 20;

pub(crate) struct Column<T> {
    /// An empty column has none.
    pages: Option<(MmapMut, Backing)>,
    len: usize,
    values: PhantomData<T>,
}

enum Backing {
    Memory(Permit),
    File(File),
}

impl<T> Default for Column<T> {
    fn default() -> Self {
        Self { pages: None, len: 0, values: PhantomData }
    }
}

impl<T: Pod> Column<T> {
    pub fn zeroed(len: usize) -> io::Result<Self> {
        let mut column = Self::default();
        if len > 0 {
            column.grow(len * size_of::<T>())?;
            column.len = len;
        }
        Ok(column)
    }

    #[inline]
    pub fn push(&mut self, value: T) -> io::Result<()> {
        self.append(1)?[0] = value;
        Ok(())
    }

    /// Adds so many values, for the caller to set.
    #[inline]
    pub fn append(&mut self, count: usize) -> io::Result<&mut [T]> {
        let start = self.len;
        let bytes = (start + count) * size_of::<T>();
        if bytes > self.pages.as_ref().map_or(0, |(pages, _)| pages.len()) {
            self.grow(bytes)?;
        }
        self.len += count;
        Ok(&mut self[start..])
    }

    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    #[cold]
    fn grow(&mut self, needed_bytes: usize) -> io::Result<()> {
        let used_bytes = self.len * size_of::<T>();
        let bytes = needed_bytes.max(used_bytes + used_bytes / 4);
        let memory_bytes = if self.pages.is_some() {
            needed_bytes.next_power_of_two()
        } else {
            needed_bytes.max(MIN_BYTES)
        };
        match &mut self.pages {
            Some((pages, Backing::File(file))) => {
                *pages = extend_and_map(file, bytes).map_err(in_temporary_folder)?;
                return Ok(());
            }
            Some((pages, Backing::Memory(permit)))
                if permit.grow(memory_bytes - pages.len()).is_ok() =>
            {
                return enlarge(pages, memory_bytes);
            }
            _ => {}
        }
        let (mut pages, backing) = match MEMORY.take(memory_bytes) {
            Ok(permit) => (in_memory(memory_bytes)?, Backing::Memory(permit)),
            Err(_) => {
                let file = tempfile::tempfile().map_err(in_temporary_folder)?;
                (extend_and_map(&file, bytes).map_err(in_temporary_folder)?, Backing::File(file))
            }
        };
        pages[..used_bytes].copy_from_slice(bytemuck::cast_slice(self));
        self.pages = Some((pages, backing));
        Ok(())
    }
}

fn in_memory(bytes: usize) -> io::Result<MmapMut> {
    let pages = MmapMut::map_anon(bytes)?;
    // Faulting in small pages would take as long as all the work that is done on them.
    #[cfg(target_os = "linux")]
    let _ = pages.advise(memmap2::Advice::HugePage);
    Ok(pages)
}

/// Moving the pages saves copying them, and touching twice as many.
#[cfg(target_os = "linux")]
#[expect(unsafe_code)]
fn enlarge(pages: &mut MmapMut, bytes: usize) -> io::Result<()> {
    // SAFETY: The pages have no file whose end they could pass.
    unsafe { pages.remap(bytes, memmap2::RemapOptions::new().may_move(true)) }
}

#[cfg(not(target_os = "linux"))]
fn enlarge(pages: &mut MmapMut, bytes: usize) -> io::Result<()> {
    let mut larger = in_memory(bytes)?;
    larger[..pages.len()].copy_from_slice(pages);
    *pages = larger;
    Ok(())
}

/// The new part is really written, since a full disk would otherwise end the process with SIGBUS.
#[expect(unsafe_code)]
fn extend_and_map(file: &File, bytes: usize) -> io::Result<MmapMut> {
    let missing_bytes = bytes as u64 - file.metadata()?.len();
    let mut out = BufWriter::with_capacity(WRITE_BYTES, file);
    io::copy(&mut io::repeat(0).take(missing_bytes), &mut out)?;
    out.into_inner()?;
    // SAFETY: The file has no name, so nothing else can change it or make it shorter.
    unsafe { MmapMut::map_mut(file) }
}

/// Adds what a user can do about a temporary file that has failed.
pub(super) fn in_temporary_folder(error: io::Error) -> io::Error {
    io::Error::other(format!(
        "cannot keep a large trace in {}: {error}; set TMPDIR to a folder with room",
        env::temp_dir().display()
    ))
}

impl<T: Pod> Deref for Column<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        let Some((pages, _)) = &self.pages else { return &[] };
        bytemuck::cast_slice(&pages[..self.len * size_of::<T>()])
    }
}

impl<T: Pod> DerefMut for Column<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        let Some((pages, _)) = &mut self.pages else { return &mut [] };
        bytemuck::cast_slice_mut(&mut pages[..self.len * size_of::<T>()])
    }
}
