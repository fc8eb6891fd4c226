//! The reading side of a program's [ring](crate::event::heap_ring). The program may write anything there.
#![allow(unsafe_code)]

use std::{
    fs::File,
    io,
    os::fd::AsRawFd,
    sync::atomic::{
        AtomicU64,
        Ordering::{Acquire, Relaxed, Release},
    },
};

use memmap2::MmapRaw;

use crate::{
    event::heap_ring::{
        self, Header, MAPPING_BYTES, MAX_STACK_BYTES, RECORD_BYTES, RING_BYTES, Record,
    },
    os::shared_memory::shared_file,
};

pub(super) struct HeapRing {
    file: File,
    map: MmapRaw,
    position: u64,
}

/// The program has overwritten its ring.
pub(super) struct Garbled;

impl HeapRing {
    pub fn create() -> io::Result<Self> {
        let file = shared_file::create(MAPPING_BYTES as u64)?;
        Ok(Self { map: MmapRaw::map_raw(&file)?, file, position: 0 })
    }

    /// The file for the program to map. Its lock lasts as long as that mapping, which ends with an exit, a kill
    /// and an `exec` alike.
    pub fn writers_file(&self) -> io::Result<File> {
        let path = format!("/proc/self/fd/{}", self.file.as_raw_fd());
        let file = File::options().read(true).write(true).open(path)?;
        file.lock()?;
        Ok(file)
    }

    pub fn has_writer(&self) -> bool {
        self.file.try_lock_shared().is_err()
    }

    pub fn facts(&self) -> u32 {
        self.header().facts.load(Acquire)
    }

    /// Since the last call.
    pub fn take_dropped_count(&self) -> u64 {
        self.header().dropped.swap(0, Relaxed)
    }

    /// Gives `take` each record that has been written, with its stack. With `is_over` it passes over those that
    /// will never be finished. Returns whether there were any.
    pub fn read(
        &mut self,
        is_over: bool,
        mut take: impl FnMut(&Record, Vec<u8>),
    ) -> Result<bool, Garbled> {
        let start = self.position;
        let end = self.header().reserved.load(Relaxed).min(start + RING_BYTES as u64);
        while self.position < end {
            // SAFETY: positions are multiples of eight, and the mapping has room for the longest record at any.
            let (at, stamp) = unsafe {
                let at = self.map.as_mut_ptr().add(heap_ring::offset_of(self.position));
                (at, AtomicU64::from_ptr(at.cast()).load(Acquire))
            };
            let is_finished = stamp == heap_ring::finished_stamp(self.position);
            if !(is_finished || is_over && stamp == heap_ring::begun_stamp(self.position)) {
                break;
            }
            // SAFETY: as above, and any bytes are a record.
            let record = unsafe { at.add(size_of::<u64>()).cast::<Record>().read_volatile() };
            if record.stack_bytes > MAX_STACK_BYTES as u64 || !record.stack_bytes.is_multiple_of(8)
            {
                return Err(Garbled);
            }
            if is_finished {
                let mut stack = vec![0; record.stack_bytes as usize];
                // SAFETY: as above. If the program writes there meanwhile, it spoils only its own stack's copy.
                unsafe {
                    at.add(RECORD_BYTES).copy_to_nonoverlapping(stack.as_mut_ptr(), stack.len())
                };
                take(&record, stack);
            }
            self.position += RECORD_BYTES as u64 + record.stack_bytes;
            self.header().consumed.store(self.position, Release);
        }
        Ok(self.position > start)
    }

    fn header(&self) -> &Header {
        // SAFETY: the mapping begins with one, which has only atomic integers.
        unsafe { &*self.map.as_ptr().cast() }
    }
}
