//! A section. Windows charges for a page as soon as it is committed, touched or not, so the section is only
//! reserved, and is committed as it is needed. No process can take a committed page back.

use std::{
    io,
    ops::Range,
    os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle, OwnedHandle},
    ptr::{self, NonNull},
};

use windows_sys::Win32::{
    Foundation::INVALID_HANDLE_VALUE,
    System::Memory::{
        CreateFileMappingW, FILE_MAP_WRITE, MEM_COMMIT, MEMORY_MAPPED_VIEW_ADDRESS, MapViewOfFile,
        PAGE_READWRITE, SEC_RESERVE, UnmapViewOfFile, VirtualAlloc,
    },
};

use super::handles::own;

pub(crate) type Handle = OwnedHandle;

pub(crate) struct Memory {
    start: NonNull<u8>,
    bytes: usize,
    section: OwnedHandle,
}

// SAFETY: The view belongs to no thread, and this type never reads or writes it.
unsafe impl Send for Memory {}
// SAFETY: As above.
unsafe impl Sync for Memory {}

impl Memory {
    pub fn private(bytes: usize) -> io::Result<Self> {
        Self::shared(bytes)
    }

    pub fn shared(bytes: usize) -> io::Result<Self> {
        let size = u32::try_from(bytes).map_err(io::Error::other)?;
        let protection = PAGE_READWRITE | SEC_RESERVE;
        // SAFETY: The pointers may be null, and it opens a handle.
        let section = unsafe {
            own(CreateFileMappingW(
                INVALID_HANDLE_VALUE,
                ptr::null(),
                protection,
                0,
                size,
                ptr::null(),
            ))
        }?;
        Self::open_untrusted(section, bytes)
    }

    /// It fails unless the handle is of a section with so many bytes.
    pub fn open_untrusted(section: Handle, bytes: usize) -> io::Result<Self> {
        // SAFETY: The handle is open.
        let view = unsafe { MapViewOfFile(section.as_raw_handle(), FILE_MAP_WRITE, 0, 0, bytes) };
        let start = NonNull::new(view.Value.cast()).ok_or_else(io::Error::last_os_error)?;
        Ok(Self { start, bytes, section })
    }

    pub fn as_ptr(&self) -> *const u8 {
        self.start.as_ptr()
    }

    pub fn byte_count(&self) -> usize {
        self.bytes
    }

    pub fn commit(&self, range: Range<usize>) -> io::Result<()> {
        let range = range.start..range.end.min(self.bytes);
        if range.is_empty() {
            return Ok(());
        }
        // SAFETY: The range is inside the view, and pages that are committed already keep their bytes.
        let pages = unsafe {
            VirtualAlloc(
                self.as_ptr().add(range.start).cast(),
                range.len(),
                MEM_COMMIT,
                PAGE_READWRITE,
            )
        };
        if pages.is_null() { Err(io::Error::last_os_error()) } else { Ok(()) }
    }

    pub fn section(&self) -> BorrowedHandle<'_> {
        self.section.as_handle()
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: Nothing borrows the view any more.
        unsafe {
            UnmapViewOfFile(MEMORY_MAPPED_VIEW_ADDRESS { Value: self.start.as_ptr().cast() })
        };
    }
}
