use std::{
    ffi::{CStr, c_void},
    ptr::{self, NonNull},
    sync::OnceLock,
};

use windows_sys::Win32::System::Threading::GetCurrentThreadId;

const DLL_PROCESS_DETACH: u32 = 0;

pub(crate) fn thread_id() -> u32 {
    // SAFETY: It takes no argument.
    unsafe { GetCurrentThreadId() }
}

/// Windows has no fork.
pub(crate) fn on_fork(_: extern "C" fn(), _: extern "C" fn(), _: extern "C" fn()) {}

static EXIT_HANDLER: OnceLock<fn(Option<u8>)> = OnceLock::new();

/// The loader calls the functions in these sections at any exit but a kill or a crash. `std::process::exit`
/// would pass by a handler of `atexit`.
#[used]
#[unsafe(link_section = ".CRT$XLB")]
static ON_THREAD_OR_PROCESS_EVENT: extern "system" fn(*mut c_void, u32, *mut c_void) = on_event;

extern "system" fn on_event(_: *mut c_void, reason: u32, _: *mut c_void) {
    if let (DLL_PROCESS_DETACH, Some(handler)) = (reason, EXIT_HANDLER.get()) {
        handler(None);
    }
}

pub(crate) fn on_exit(handler: fn(Option<u8>)) {
    // SAFETY: It is a static. Without a read the linker may leave it out.
    unsafe { ptr::read_volatile(&ON_THREAD_OR_PROCESS_EVENT) };
    _ = EXIT_HANDLER.set(handler);
}

/// A console's events come on a thread of their own.
pub(crate) fn without_signals<T>(spawn: impl FnOnce() -> T) -> T {
    spawn()
}

pub(crate) fn block_file_size_signal() {}

pub(crate) fn preloaded_symbol(_: &CStr, _: &CStr) -> Option<NonNull<c_void>> {
    None
}
