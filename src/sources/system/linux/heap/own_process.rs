//! Samples the heap of the program that embeds the server, through its `CountingAllocator`.
//!
//! It loads the library that `--memory` preloads. Loaded so late, that hides none of the program's functions.
#![allow(unsafe_code)]

use std::{
    ffi::CString,
    fs::File,
    io::{self, Write},
    mem,
    os::fd::{AsRawFd, IntoRawFd},
    process,
};

use memmap2::MmapRaw;
use rustix::fs::MemfdFlags;

use super::{HEAP_LIBRARY, Pipeline, program::HeapProgram, reader::ReaderOrder, ring::HeapRing};
use crate::{
    event::heap_ring::{HOOKS_SYMBOL, Hooks},
    probe::memory::heap_hooks,
};

#[derive(Default)]
pub(super) struct OwnProcess(Option<&'static Hooks>);

impl OwnProcess {
    pub fn load(&mut self, pipeline: impl FnOnce() -> io::Result<Pipeline>) -> io::Result<()> {
        if self.0.is_some() {
            return Ok(());
        }
        if !heap_hooks::are_called() {
            return Err(io::Error::other(
                "this program's #[global_allocator] is no cdp_trace::CountingAllocator. Make it one, or run \
                 the program with `cdp-trace serve --memory -- COMMAND`",
            ));
        }
        if heap_hooks::get().is_some() {
            return Err(io::Error::other(
                "they go to the cdp-trace that launched this program; ask that one",
            ));
        }
        let (hooks, Pipeline { orders, news }) = (load_library()?, pipeline()?);
        let ring = HeapRing::create()?;
        let mapping = MmapRaw::map_raw(&ring.writers_file()?)?;
        // SAFETY: the mapping has the ring's size, and is never removed.
        unsafe { (hooks.attach)(mapping.as_mut_ptr().cast()) };
        mem::forget(mapping);
        _ = orders.send(ReaderOrder::Read(HeapProgram::new(process::id(), ring, &news).into()));
        self.0 = Some(hooks);
        Ok(())
    }

    pub fn set_sampling(&self, is_on: bool) {
        if self.0.is_some() {
            heap_hooks::set(if is_on { self.0 } else { None });
        }
    }
}

fn load_library() -> io::Result<&'static Hooks> {
    let mut file = File::from(rustix::fs::memfd_create("cdp-trace-heap.so", MemfdFlags::CLOEXEC)?);
    file.write_all(HEAP_LIBRARY)?;
    let path = CString::new(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
    // SAFETY: the names end with a NUL, the library is ours and is never unloaded, and the symbol has this type.
    let hooks = unsafe {
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL);
        let symbol = (!library.is_null()).then(|| libc::dlsym(library, HOOKS_SYMBOL.as_ptr()));
        symbol.and_then(|symbol| symbol.cast::<Hooks>().as_ref())
    };
    let hooks = hooks
        .ok_or_else(|| io::Error::other("this program cannot load a library; is it static?"))?;
    // It stays open, since stacks are unwound through it.
    _ = file.into_raw_fd();
    Ok(hooks)
}
