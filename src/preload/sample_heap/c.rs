//! What this library needs of the C library, on 64-bit Linux.

use core::{
    ffi::{CStr, c_char, c_int, c_long, c_void},
    mem, ptr,
};

#[cfg(target_arch = "x86_64")]
const SYSTEM_CALLS: [c_long; 2] = [186, 35];
#[cfg(target_arch = "aarch64")]
const SYSTEM_CALLS: [c_long; 2] = [178, 101];
const GETTID: c_long = SYSTEM_CALLS[0];
const NANOSLEEP: c_long = SYSTEM_CALLS[1];
const CLOCK_MONOTONIC: c_int = 1;

/// Seconds, and then nanoseconds or microseconds.
pub type Time = [i64; 2];

#[repr(C)]
pub struct UnixAddress {
    pub family: u16,
    pub path: [u8; 108],
}

#[repr(C)]
pub struct Message {
    pub name: [usize; 2],
    /// Each is an address and a length.
    pub parts: *mut [usize; 2],
    pub part_count: usize,
    pub control: *mut DescriptorMessage,
    pub control_bytes: usize,
    pub flags: c_int,
}

#[repr(C)]
pub struct DescriptorMessage {
    pub header: [usize; 2],
    pub descriptor: c_int,
}

unsafe extern "C" {
    pub safe fn getpid() -> c_int;
    pub safe fn getauxval(kind: usize) -> usize;
    pub safe fn pthread_self() -> usize;
    pub safe fn socket(family: c_int, kind: c_int, protocol: c_int) -> c_int;
    pub fn getenv(name: *const c_char) -> *const c_char;
    pub fn setsockopt(
        socket: c_int,
        level: c_int,
        name: c_int,
        value: *const Time,
        len: u32,
    ) -> c_int;
    pub fn connect(socket: c_int, address: *const UnixAddress, len: u32) -> c_int;
    pub fn recvmsg(socket: c_int, message: *mut Message, flags: c_int) -> isize;
    pub fn send(socket: c_int, bytes: *const u8, len: usize, flags: c_int) -> isize;
    pub fn close(descriptor: c_int) -> c_int;
    pub fn mmap(
        at: *mut c_void,
        len: usize,
        access: c_int,
        flags: c_int,
        file: c_int,
        offset: i64,
    ) -> *mut c_void;
    pub fn madvise(at: *mut c_void, len: usize, advice: c_int) -> c_int;
    pub fn pthread_attr_getstack(
        attributes: *const c_void,
        start: *mut usize,
        len: *mut usize,
    ) -> c_int;
    pub fn pthread_attr_destroy(attributes: *mut c_void) -> c_int;
    safe fn __errno_location() -> *mut c_int;
    safe fn dlerror() -> *const c_char;
    fn clock_gettime(clock: c_int, time: *mut Time) -> c_int;
    fn syscall(number: c_long, ...) -> c_long;
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    /// The second of the four words that it writes is where the library begins.
    fn dladdr(address: *const c_void, info: *mut [usize; 4]) -> c_int;
}

/// Dropping it gives `errno` the value that it had.
pub struct KeptErrno(c_int);

impl KeptErrno {
    pub fn now() -> Self {
        Self(errno())
    }
}

impl Drop for KeptErrno {
    fn drop(&mut self) {
        // SAFETY: It is this thread's.
        unsafe { *__errno_location() = self.0 };
    }
}

pub fn errno() -> c_int {
    // SAFETY: It is this thread's.
    unsafe { *__errno_location() }
}

pub fn thread_id() -> u32 {
    // SAFETY: It takes no argument.
    unsafe { syscall(GETTID) as u32 }
}

pub fn now_ns() -> u64 {
    let mut time = [0; 2];
    // SAFETY: It writes one time.
    unsafe { clock_gettime(CLOCK_MONOTONIC, &mut time) };
    time[0] as u64 * 1_000_000_000 + time[1] as u64
}

/// Unlike the C library's, this is no point at which a thread can be cancelled.
pub fn sleep(ns: i64) {
    let time: Time = [0, ns];
    // SAFETY: It reads one time.
    unsafe { syscall(NANOSLEEP, &time, ptr::null::<Time>()) };
}

/// The definition that the program itself gets, or null.
pub fn symbol(name: &CStr) -> *mut c_void {
    // SAFETY: The name ends with a NUL.
    unsafe { dlsym(ptr::null_mut(), name.as_ptr()) }
}

/// # Safety
///
/// `F` must be the type of a pointer to the function.
pub unsafe fn function<F: Copy>(name: &CStr) -> Option<F> {
    let address = symbol(name);
    // SAFETY: The caller has said so.
    (!address.is_null()).then(|| unsafe { mem::transmute_copy(&address) })
}

/// The program must not take a symbol that we did not find for a failure of its own.
pub fn forget_lookup_error() {
    dlerror();
}

pub fn library_of(address: *const c_void) -> usize {
    let mut info = [0; 4];
    // SAFETY: It writes four words, and does not read the address.
    unsafe { dladdr(address, &mut info) };
    info[1]
}
