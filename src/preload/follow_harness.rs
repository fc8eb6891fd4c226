//! A library for `LD_PRELOAD` in one of Rust's test programs, and not in its children. It logs what the harness
//! does not say: when each test's thread ran, and which HTTP requests it made.
#![no_std]

mod support;
mod test_log;

use core::{
    ffi::{CStr, c_char, c_int, c_long, c_uint, c_void},
    ptr, slice,
    sync::atomic::{AtomicI32, AtomicPtr, AtomicU8, AtomicU32, Ordering::Relaxed},
};

use support::Hidden;
use test_log::{ANSWERED, LogRecord, PRINTED, SENT, THREAD_BEGAN, THREAD_ENDED, THREAD_NAMED};

const METHODS: [&[u8]; 7] = [b"GET", b"POST", b"PUT", b"PATCH", b"DELETE", b"HEAD", b"OPTIONS"];
const MAX_REQUEST_BYTES: usize = 1024;
/// `write!` sends each part of its format by itself.
const MAX_PIECES: u8 = 8;
const MAX_DESCRIPTORS: usize = 1 << 16;
const STDOUT: c_int = 1;
const CLOCK_MONOTONIC: c_int = 1;
const FOR_APPENDING: c_int = 0o1 | 0o2000 | 0o2_000_000;
const SYS_GETTID: c_long = cfg_select! {
    target_arch = "x86_64" => 186,
    any(target_arch = "x86", target_arch = "arm") => 224,
    any(target_arch = "powerpc", target_arch = "powerpc64") => 207,
    target_arch = "s390x" => 236,
    // The kernel's generic table, which newer architectures share.
    _ => 178,
};

#[repr(C)]
struct Piece {
    start: *const u8,
    length: usize,
}

/// The start of `struct msghdr`.
#[repr(C)]
struct MessageHeader {
    address: *const c_void,
    address_length: u32,
    pieces: *const Piece,
    piece_count: usize,
}

type Routine = unsafe extern "C" fn(*mut c_void) -> *mut c_void;

#[derive(Clone, Copy)]
struct NewThread {
    routine: Routine,
    argument: *mut c_void,
    numbers: [u32; 2],
}

unsafe extern "C" {
    safe fn __errno_location() -> *mut c_int;
    safe fn getpid() -> c_int;
    safe fn malloc(size: usize) -> *mut c_void;
    fn clock_gettime(clock: c_int, time: *mut [c_long; 2]) -> c_int;
    fn close(descriptor: c_int) -> c_int;
    fn free(memory: *mut c_void);
    fn getenv(name: *const c_char) -> *mut c_char;
    fn getsockname(socket: c_int, address: *mut [u16; 64], length: *mut u32) -> c_int;
    fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    fn pthread_key_create(key: *mut c_uint, on_exit: extern "C" fn(*mut c_void)) -> c_int;
    fn pthread_setspecific(key: c_uint, value: *const c_void) -> c_int;
    fn syscall(number: c_long, ...) -> c_long;
}

static CREATE: Hidden = Hidden::new(c"pthread_create");
static SET_NAME: Hidden = Hidden::new(c"pthread_setname_np");
static WRITE: Hidden = Hidden::new(c"write");
static SEND: Hidden = Hidden::new(c"send");
static WRITEV: Hidden = Hidden::new(c"writev");
static SENDMSG: Hidden = Hidden::new(c"sendmsg");
static RECV: Hidden = Hidden::new(c"recv");
static READV: Hidden = Hidden::new(c"readv");

static LOG_PATH: AtomicPtr<c_char> = AtomicPtr::new(ptr::null_mut());
/// A fork logs nothing.
static OWN_PID: AtomicI32 = AtomicI32::new(0);
static THREAD_KEY: AtomicU32 = AtomicU32::new(0);
static THREAD_COUNT: AtomicU32 = AtomicU32::new(0);
/// For each socket, how many pieces of a request it has sent that has no answer yet.
static PIECE_COUNTS: [AtomicU8; MAX_DESCRIPTORS] = [const { AtomicU8::new(0) }; MAX_DESCRIPTORS];

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = on_load;

extern "C" fn on_load() {
    for hidden in [&CREATE, &SET_NAME, &WRITE, &SEND, &WRITEV, &SENDMSG, &RECV, &READV] {
        hidden.address();
    }
    // SAFETY: No other thread runs yet, and a variable's text may be changed in place.
    unsafe {
        // This library is the last in the list.
        let libraries = getenv(c"LD_PRELOAD".as_ptr());
        if !libraries.is_null() {
            let others_length =
                CStr::from_ptr(libraries).to_bytes().iter().rposition(|&byte| byte == b':');
            *libraries.add(others_length.unwrap_or(0)) = 0;
        }
        // `sources/suite.rs` calls it `LOG_VARIABLE`.
        LOG_PATH.store(getenv(c"CDP_TRACE_TEST_LOG".as_ptr()), Relaxed);
        if !LOG_PATH.load(Relaxed).is_null()
            && pthread_key_create(THREAD_KEY.as_ptr(), on_thread_exit) == 0
        {
            OWN_PID.store(getpid(), Relaxed);
        }
    }
}

fn own_tid() -> u32 {
    // SAFETY: This call has no arguments.
    unsafe { syscall(SYS_GETTID) as u32 }
}

/// The file is opened each time, since a test may close descriptors that it does not know.
fn log(kind: u32, numbers: [u32; 2], bytes: &[u8]) {
    if OWN_PID.load(Relaxed) != getpid() {
        return;
    }
    let mut time = [0; 2];
    // SAFETY: Each pointer is to memory of the length that goes with it.
    unsafe {
        let errno = *__errno_location();
        clock_gettime(CLOCK_MONOTONIC, &mut time);
        let ns = time[0] as u64 * 1_000_000_000 + time[1] as u64;
        let record =
            LogRecord { ns, kind, tid: own_tid(), numbers, byte_count: bytes.len() as u64 };
        let pieces = [
            Piece { start: (&raw const record).cast(), length: size_of::<LogRecord>() },
            Piece { start: bytes.as_ptr(), length: bytes.len() },
        ];
        let file = open(LOG_PATH.load(Relaxed), FOR_APPENDING);
        if file >= 0 {
            WRITEV.as_function::<unsafe extern "C" fn(c_int, *const Piece, c_int) -> isize>()(
                file,
                pieces.as_ptr(),
                2,
            );
            close(file);
        }
        *__errno_location() = errno;
    }
}

extern "C" fn on_thread_exit(_: *mut c_void) {
    log(THREAD_ENDED, [0; 2], &[]);
}

/// It ends with a jump to the thread's own routine, so that it shows in no stack.
unsafe extern "C" fn begin_thread(new: *mut c_void) -> *mut c_void {
    // SAFETY: `pthread_create` has given it a `NewThread` from `malloc`.
    unsafe {
        let (routine, argument) = note_beginning(new);
        routine(argument)
    }
}

#[inline(never)]
unsafe fn note_beginning(new: *mut c_void) -> (Routine, *mut c_void) {
    // SAFETY: As in `begin_thread`. A key's function is called at the thread's exit if its value is not null.
    unsafe {
        let thread = *new.cast::<NewThread>();
        free(new);
        pthread_setspecific(THREAD_KEY.load(Relaxed), ptr::dangling());
        log(THREAD_BEGAN, thread.numbers, &[]);
        (thread.routine, thread.argument)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    handle: *mut c_void,
    attributes: *const c_void,
    routine: Routine,
    argument: *mut c_void,
) -> c_int {
    // SAFETY: The arguments are the caller's. The new thread frees what it is given, unless it is never made.
    unsafe {
        let create = CREATE.as_function::<unsafe extern "C" fn(
            *mut c_void,
            *const c_void,
            Routine,
            *mut c_void,
        ) -> c_int>();
        let new = if OWN_PID.load(Relaxed) == getpid() {
            malloc(size_of::<NewThread>())
        } else {
            ptr::null_mut()
        };
        if new.is_null() {
            return create(handle, attributes, routine, argument);
        }
        let numbers = [own_tid(), THREAD_COUNT.fetch_add(1, Relaxed)];
        new.cast::<NewThread>().write(NewThread { routine, argument, numbers });
        let error = create(handle, attributes, begin_thread, new);
        if error != 0 {
            free(new);
        }
        error
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_setname_np(handle: usize, name: *const c_char) -> c_int {
    // SAFETY: The arguments are the caller's.
    unsafe {
        log(THREAD_NAMED, [0; 2], CStr::from_ptr(name).to_bytes());
        SET_NAME.as_function::<unsafe extern "C" fn(usize, *const c_char) -> c_int>()(handle, name)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn write(descriptor: c_int, start: *const u8, length: usize) -> isize {
    // SAFETY: The arguments are the caller's, and the kernel has read so many bytes of them.
    unsafe {
        let count = WRITE.as_function::<unsafe extern "C" fn(c_int, *const u8, usize) -> isize>()(
            descriptor, start, length,
        );
        if descriptor == STDOUT && count > 0 && own_tid() == getpid().cast_unsigned() {
            log(PRINTED, [0; 2], slice::from_raw_parts(start, count.cast_unsigned()));
        }
        count
    }
}

/// It is called before the bytes go out, since a server may act on them at once.
///
/// # Safety
///
/// The pieces must be readable.
unsafe fn note_sending(socket: c_int, pieces: *const Piece, count: usize) {
    let Some(piece_count) = PIECE_COUNTS.get(socket as usize) else { return };
    // SAFETY: The caller has said so.
    let bytes = match unsafe { pieces.as_ref() } {
        // SAFETY: Likewise.
        Some(first) if count > 0 && first.length > 0 => unsafe {
            slice::from_raw_parts(first.start, first.length.min(MAX_REQUEST_BYTES))
        },
        _ => return,
    };
    let first_word = bytes.split(|&byte| byte == b' ').next().unwrap_or_default();
    let count = match piece_count.load(Relaxed) {
        _ if METHODS.contains(&first_word) => 0,
        0 => return,
        count => count,
    };
    let (mut address, mut length) = ([0; 64], 128);
    // SAFETY: The length is that of the address. The port is its second half-word, in every internet family.
    if count < MAX_PIECES && unsafe { getsockname(socket, &mut address, &mut length) } == 0 {
        piece_count.store(count + 1, Relaxed);
        log(SENT, [socket as u32, u16::from_be(address[1]).into()], bytes);
    }
}

fn note_receipt(socket: c_int, count: isize) -> isize {
    if count > 0
        && PIECE_COUNTS.get(socket as usize).is_some_and(|pieces| pieces.swap(0, Relaxed) > 0)
    {
        log(ANSWERED, [socket as u32, 0], &[]);
    }
    count
}

#[unsafe(no_mangle)]
unsafe extern "C" fn send(socket: c_int, start: *const u8, length: usize, flags: c_int) -> isize {
    // SAFETY: The arguments are the caller's.
    unsafe {
        note_sending(socket, &Piece { start, length }, 1);
        SEND.as_function::<unsafe extern "C" fn(c_int, *const u8, usize, c_int) -> isize>()(
            socket, start, length, flags,
        )
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn writev(socket: c_int, pieces: *const Piece, count: c_int) -> isize {
    // SAFETY: The arguments are the caller's.
    unsafe {
        note_sending(socket, pieces, count.try_into().unwrap_or(0));
        WRITEV.as_function::<unsafe extern "C" fn(c_int, *const Piece, c_int) -> isize>()(
            socket, pieces, count,
        )
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sendmsg(socket: c_int, message: *const MessageHeader, flags: c_int) -> isize {
    // SAFETY: The arguments are the caller's.
    unsafe {
        if let Some(message) = message.as_ref() {
            note_sending(socket, message.pieces, message.piece_count);
        }
        SENDMSG.as_function::<unsafe extern "C" fn(c_int, *const MessageHeader, c_int) -> isize>()(
            socket, message, flags,
        )
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn recv(socket: c_int, start: *mut u8, length: usize, flags: c_int) -> isize {
    // SAFETY: The arguments are the caller's.
    note_receipt(socket, unsafe {
        RECV.as_function::<unsafe extern "C" fn(c_int, *mut u8, usize, c_int) -> isize>()(
            socket, start, length, flags,
        )
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn readv(socket: c_int, pieces: *const Piece, count: c_int) -> isize {
    // SAFETY: The arguments are the caller's.
    note_receipt(socket, unsafe {
        READV.as_function::<unsafe extern "C" fn(c_int, *const Piece, c_int) -> isize>()(
            socket, pieces, count,
        )
    })
}
