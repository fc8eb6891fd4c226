use std::{
    ffi::{CStr, c_void},
    mem::{self, MaybeUninit},
    ptr::{self, NonNull},
    sync::OnceLock,
};

/// The number by which the system knows the calling thread.
pub(crate) fn thread_id() -> u32 {
    cfg_select! {
        any(target_os = "linux", target_os = "android") => {
            rustix::thread::gettid().as_raw_nonzero().get().unsigned_abs()
        }
        target_vendor = "apple" => {{
            let mut id = 0;
            // SAFETY: It writes one integer, and 0 stands for the calling thread.
            unsafe { libc::pthread_threadid_np(0, &mut id) };
            id as u32
        }}
        _ => {{
            use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
            static NEXT: AtomicU32 = AtomicU32::new(1);
            thread_local!(static ID: u32 = NEXT.fetch_add(1, Relaxed));
            ID.with(|id| *id)
        }}
    }
}

/// The handlers run before a fork, and after it in the parent and in the child.
pub(crate) fn on_fork(
    before: extern "C" fn(),
    in_parent: extern "C" fn(),
    in_child: extern "C" fn(),
) {
    // SAFETY: The handlers are functions that last as long as the program, and never unwind.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

static EXIT_HANDLER: OnceLock<fn(Option<u8>)> = OnceLock::new();

/// Only the first call counts. The handler is given the status if the C library tells it, as glibc does.
pub(crate) fn on_exit(handler: fn(Option<u8>)) {
    if EXIT_HANDLER.get().is_none() && EXIT_HANDLER.set(handler).is_ok() {
        install_exit_handler();
    }
}

fn run_exit_handler(status: Option<u8>) {
    if let Some(handler) = EXIT_HANDLER.get() {
        handler(status);
    }
}

#[cfg(target_env = "gnu")]
fn install_exit_handler() {
    use std::ffi::c_int;
    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    extern "C" fn handler(status: c_int, _: *mut c_void) {
        run_exit_handler(Some(status as u8));
    }
    // SAFETY: That is glibc's signature, and the handler ignores its argument.
    unsafe { on_exit(handler, ptr::null_mut()) };
}

#[cfg(not(target_env = "gnu"))]
fn install_exit_handler() {
    extern "C" fn handler() {
        run_exit_handler(None);
    }
    // SAFETY: The handler lasts as long as the program.
    unsafe { libc::atexit(handler) };
}

/// A thread that `spawn` starts is never given a signal that was meant for the program, which may have blocked
/// that in all of its own threads, to wait for it.
pub(crate) fn without_signals<T>(spawn: impl FnOnce() -> T) -> T {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: The first call fills `all`, and the second fills `before`.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let thread = spawn();
    // SAFETY: `before` was filled above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut()) };
    thread
}

/// Makes a write past `ulimit -f` fail, where it would otherwise kill the process. It holds for
/// the calling thread and those that it starts, so the program's own threads are left as they are.
pub(crate) fn block_file_size_signal() {
    // SAFETY: The set is plain data, and is initialised before it is read.
    unsafe {
        let mut signals = mem::zeroed();
        libc::sigemptyset(&mut signals);
        libc::sigaddset(&mut signals, libc::SIGXFSZ);
        libc::pthread_sigmask(libc::SIG_BLOCK, &signals, ptr::null_mut());
    }
}

/// A symbol of a library that was preloaded along with this variable. An allocator may call it.
pub(crate) fn preloaded_symbol(variable: &CStr, name: &CStr) -> Option<NonNull<c_void>> {
    // SAFETY: Both names end with a NUL, and the default handle is always valid.
    unsafe {
        if cfg!(miri) || libc::getenv(variable.as_ptr()).is_null() {
            return None;
        }
        NonNull::new(libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()))
    }
}
