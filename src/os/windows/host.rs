use std::{
    ffi::{CStr, c_int, c_void},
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

unsafe extern "C" {
    fn atexit(handler: extern "C" fn()) -> c_int;
}

/// `std::process::exit` passes by the handlers of `atexit`. The loader of Windows, though not of Wine 8, still calls the
/// functions in these sections.
#[used]
#[unsafe(link_section = ".CRT$XLB")]
static ON_THREAD_OR_PROCESS_EVENT: extern "system" fn(*mut c_void, u32, *mut c_void) = on_event;

extern "system" fn on_event(_: *mut c_void, reason: u32, _: *mut c_void) {
    if reason == DLL_PROCESS_DETACH {
        run_exit_handler();
    }
}

extern "C" fn run_exit_handler() {
    if let Some(handler) = EXIT_HANDLER.get() {
        handler(None);
    }
}

/// The handler may run twice.
pub(crate) fn on_exit(handler: fn(Option<u8>)) {
    if EXIT_HANDLER.set(handler).is_ok() {
        // SAFETY: Both last as long as the program. Without the read, the linker may leave the static out.
        unsafe {
            ptr::read_volatile(&ON_THREAD_OR_PROCESS_EVENT);
            atexit(run_exit_handler);
        }
    }
}

/// A console's events come on a thread of their own.
pub(crate) fn without_signals<T>(spawn: impl FnOnce() -> T) -> T {
    spawn()
}

pub(crate) fn block_file_size_signal() {}

pub(crate) fn preloaded_symbol(_: &CStr, _: &CStr) -> Option<NonNull<c_void>> {
    None
}
