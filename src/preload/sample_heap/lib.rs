//! A library for `LD_PRELOAD` under `--memory`. It samples the blocks that a program allocates, and reports when
//! those are freed.
//!
//! It must never harm its host. So it takes no lock, starts no thread, keeps no descriptor, and does not unwind or
//! name anything: it copies the stack into a ring, and the reader does the rest. A call that is not sampled costs a
//! subtraction, and a `free` one look at a table.
#![no_std]

mod c;
#[allow(dead_code, reason = "the reader uses the rest")]
#[path = "../../event/heap_ring.rs"]
mod heap_ring;
mod native_stack;
mod python;
mod ring;
mod sampled_blocks;
mod sampler;
#[path = "../support.rs"]
mod support;
mod thread;

use core::{
    ffi::{CStr, c_int, c_void},
    ptr,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use heap_ring::{Hooks, facts, kind};
use support::Hidden;

type Block = *mut c_void;

const ENOMEM: c_int = 12;

static MALLOC: Hidden = Hidden::new(c"malloc");
static CALLOC: Hidden = Hidden::new(c"calloc");
static REALLOC: Hidden = Hidden::new(c"realloc");
static FREE: Hidden = Hidden::new(c"free");
static MEMALIGN: Hidden = Hidden::new(c"memalign");
static ALIGNED_ALLOC: Hidden = Hidden::new(c"aligned_alloc");
static POSIX_MEMALIGN: Hidden = Hidden::new(c"posix_memalign");
static DLCLOSE: Hidden = Hidden::new(c"dlclose");

/// Gives nothing while the allocator's functions are being looked up. An older `dlsym` calls `calloc`, and copes
/// with a refusal. A program's first allocation comes before its second thread.
///
/// # Safety
///
/// `F` must be the type of a pointer to the function.
#[inline(always)]
unsafe fn next<F: Copy>(hidden: &Hidden) -> Option<F> {
    #[cold]
    fn look_up_all() -> bool {
        static IS_LOOKING: AtomicBool = AtomicBool::new(false);
        if IS_LOOKING.swap(true, Relaxed) {
            return false;
        }
        for hidden in
            [&FREE, &MALLOC, &CALLOC, &REALLOC, &MEMALIGN, &ALIGNED_ALLOC, &POSIX_MEMALIGN]
        {
            hidden.address();
        }
        IS_LOOKING.store(false, Relaxed);
        true
    }
    // SAFETY: The caller has said so.
    unsafe { hidden.if_found().or_else(|| look_up_all().then(|| hidden.if_found())?) }
}

/// Defines each function that returns a new block of so many bytes.
macro_rules! allocators {
    ($($name:ident($($argument:ident: $type:ty),*) hides $hidden:ident, gives $size:expr, after $first:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> Block {
            // SAFETY: This is its type.
            let Some(real) = (unsafe { next::<unsafe extern "C" fn($($type),*) -> Block>(&$hidden) }) else {
                return ptr::null_mut();
            };
            $first;
            // SAFETY: Our caller's promises are those that it needs.
            sampler::allocating($size, kind::NATIVE_BLOCK, move || unsafe { real($($argument),*) })
        }
    )*};
}

allocators! {
    malloc(size: usize) hides MALLOC, gives size, after {};
    calloc(count: usize, size: usize) hides CALLOC, gives count.wrapping_mul(size), after {};
    realloc(block: Block, size: usize) hides REALLOC, gives size, after sampler::freeing(block);
    memalign(alignment: usize, size: usize) hides MEMALIGN, gives size, after {};
    aligned_alloc(alignment: usize, size: usize) hides ALIGNED_ALLOC, gives size, after {};
}

#[unsafe(no_mangle)]
unsafe extern "C" fn posix_memalign(block: *mut Block, alignment: usize, size: usize) -> c_int {
    type Function = unsafe extern "C" fn(*mut Block, usize, usize) -> c_int;
    // SAFETY: This is its type.
    let Some(real) = (unsafe { next::<Function>(&POSIX_MEMALIGN) }) else { return ENOMEM };
    let mut error = 0;
    // SAFETY: Our caller's promises are those that it needs, and it sets `block` if it succeeds.
    sampler::allocating(size, kind::NATIVE_BLOCK, || unsafe {
        error = real(block, alignment, size);
        if error == 0 { *block } else { ptr::null_mut() }
    });
    error
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free(block: Block) {
    sampler::freeing(block);
    // SAFETY: This is its type, and our caller's promises are those that it needs.
    unsafe {
        if let Some(real) = next::<unsafe extern "C" fn(Block)>(&FREE) {
            real(block);
        }
    }
}

/// The reader looks at a program's code only when a stack passes through it, so that must come first.
#[unsafe(no_mangle)]
unsafe extern "C" fn dlclose(library: *mut c_void) -> c_int {
    ring::wait_until_read();
    // SAFETY: This is its type, and our caller's promises are those that it needs.
    let result =
        unsafe { DLCLOSE.as_function::<unsafe extern "C" fn(*mut c_void) -> c_int>()(library) };
    ring::write_note(kind::CODE_CHANGED, ptr::null_mut());
    result
}

#[unsafe(export_name = "cdp_trace_heap_hooks_1")]
static HOOKS: Hooks = {
    extern "C" fn pause() -> u64 {
        sampler::pause()
    }
    extern "C" fn resume(paused: u64, block: Block, size: usize) {
        sampler::resume(paused, block, size, kind::COUNTED_BLOCK);
    }
    extern "C" fn freeing(block: Block) {
        sampler::freeing(block);
    }
    extern "C" fn note_counting_allocator() {
        ring::note(facts::HAS_COUNTING_ALLOCATOR);
    }
    Hooks { pause, resume, freeing, note_counting_allocator, attach: ring::attach }
};

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;
#[used]
#[unsafe(link_section = ".fini_array")]
static ON_UNLOAD: extern "C" fn() = on_unload;

extern "C" fn on_load() {
    let _errno = c::KeptErrno::now();
    DLCLOSE.address();
    native_stack::prepare();
    if !ring::read_socket_path() {
        return;
    }
    if has_own_malloc() {
        ring::note(facts::HAS_OWN_MALLOC);
    }
    if !c::symbol(c"_ZN2v87Isolate15GetHeapProfilerEv").is_null() {
        ring::note(facts::HAS_V8);
    }
    python::look_up();
    // These are looked up since another C library lacks them, and its loader would then refuse the program.
    type AtFork = unsafe extern "C" fn(usize, usize, extern "C" fn(), usize) -> c_int;
    type AtThreadExit = unsafe extern "C" fn(extern "C" fn(), usize, *const Hooks) -> c_int;
    // SAFETY: These are their types, and this library is never unloaded.
    unsafe {
        if let Some(at_fork) = c::function::<AtFork>(c"__register_atfork") {
            at_fork(0, 0, in_forked_child, 0);
        }
        // `exit` runs these before the destructors of statics, which would free what a program has leaked.
        if let Some(at_thread_exit) = c::function::<AtThreadExit>(c"__cxa_thread_atexit_impl") {
            at_thread_exit(on_exit, 0, &HOOKS);
        }
    }
    c::forget_lookup_error();
    ring::connect();
}

/// Later, the child may be in a sandbox that kills it for opening a socket.
extern "C" fn in_forked_child() {
    let _errno = c::KeptErrno::now();
    thread::ThreadLocals::current().forget_id();
    ring::reconnect();
}

extern "C" fn on_exit() {
    ring::note_exit();
}

/// Afterwards the reader could no longer ask which libraries the program has loaded.
extern "C" fn on_unload() {
    ring::wait_until_read();
}

fn has_own_malloc() -> bool {
    const NEW: &CStr = c"_Znwm";
    // SAFETY: Any C library has these, with these types.
    let reaches_us = sampler::notices(|| unsafe {
        let malloc = c::function::<unsafe extern "C" fn(usize) -> Block>(c"malloc");
        let free = c::function::<unsafe extern "C" fn(Block)>(c"free");
        if let (Some(malloc), Some(free)) = (malloc, free) {
            free(malloc(1));
        }
    });
    // jemalloc, tcmalloc and the sanitizers have a `new` that goes straight to their heap.
    let new = c::symbol(NEW);
    !reaches_us || !new.is_null() && c::library_of(new) == c::library_of(MALLOC.address())
}
