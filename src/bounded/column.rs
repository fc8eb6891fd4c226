//! An array of plain values that may be larger than memory.
//!
//! All the columns of a process share one allowance of memory. A column that would exceed it moves to
//! a mapped temporary file, whose pages the system can write out and take back. Either way it is a
//! slice, so one algorithm serves every size.

use std::{
    fs::File,
    io,
    marker::PhantomData,
    ops::{Deref, DerefMut},
    sync::LazyLock,
};

use bytemuck::Pod;
use memmap2::MmapMut;

use super::{
    Permit, Quota, pages,
    spill_file::{create_unnamed, in_temporary_folder},
};

static MEMORY: LazyLock<Quota> = LazyLock::new(|| Quota::new(160 << 20, ""));
const MIN_BYTES: usize = 16 << 10;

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
        let file_bytes = needed_bytes.max(used_bytes + used_bytes / 8);
        let memory_bytes = match self.pages {
            Some(_) => needed_bytes.next_power_of_two(),
            None => needed_bytes.max(MIN_BYTES),
        };
        match &mut self.pages {
            Some((pages, Backing::File(file))) => {
                pages::reserve(file, file_bytes).map_err(in_temporary_folder)?;
                return pages::enlarge(pages, Some(file), file_bytes);
            }
            Some((pages, Backing::Memory(permit)))
                if permit.grow(memory_bytes - pages.len()).is_ok() =>
            {
                return pages::enlarge(pages, None, memory_bytes);
            }
            _ => {}
        }
        let (mut pages, backing) = match MEMORY.take(memory_bytes) {
            Ok(permit) => (pages::map_memory(memory_bytes)?, Backing::Memory(permit)),
            Err(_) => {
                let file = create_unnamed()?;
                pages::reserve(&file, file_bytes).map_err(in_temporary_folder)?;
                (pages::map_file(&file)?, Backing::File(file))
            }
        };
        pages[..used_bytes].copy_from_slice(bytemuck::cast_slice(self));
        self.pages = Some((pages, backing));
        Ok(())
    }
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
