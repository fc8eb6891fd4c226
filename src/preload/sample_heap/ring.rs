//! This program's [ring](crate::heap_ring): how it gets one, and how its threads write to it.

use core::{
    ffi::{CStr, c_int, c_void},
    ptr,
    sync::atomic::{
        AtomicBool, AtomicI32, AtomicPtr, AtomicU32, AtomicU64,
        Ordering::{Acquire, Relaxed, Release},
    },
};

use crate::{
    c,
    heap_ring::{self, Header, MAPPING_BYTES, RECORD_BYTES, RING_BYTES, Record, facts, kind},
    thread::ThreadLocals,
};

/// After so long without progress the reader is taken for dead, until it moves again. On a busy machine it may
/// need seconds to load a large program's tables.
const READER_TIMEOUT_NS: u64 = 5_000_000_000;
const CONNECT_TIMEOUT: c::Time = [2, 0];
const PAUSE_NS: i64 = 100_000;

static MAPPING: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
/// A child of `vfork` or of a bare `clone` has our variables, and must not use them.
static OWNER: AtomicI32 = AtomicI32::new(0);
static FACTS: AtomicU32 = AtomicU32::new(0);
/// How far the reader had come when it was taken for dead.
static STALLED_AT: AtomicU64 = AtomicU64::new(u64::MAX);
static HAS_NOTED_EXIT: AtomicBool = AtomicBool::new(false);
/// It is written once, as the library is loaded. The program may change its environment afterwards.
static mut ADDRESS: c::UnixAddress = c::UnixAddress { family: 1, path: [0; _] };

/// Returns whether the environment names a socket.
pub fn read_socket_path() -> bool {
    // SAFETY: A variable's value ends with a NUL, and no other thread runs our code yet.
    unsafe {
        let value = c::getenv(heap_ring::HEAP_SOCKET_VARIABLE.as_ptr());
        let path = if value.is_null() { &[] } else { CStr::from_ptr(value).to_bytes_with_nul() };
        let mut room = [0; 108];
        let Some(start) = room.get_mut(..path.len()) else { return false };
        start.copy_from_slice(path);
        ADDRESS.path = room;
        path.len() > 1
    }
}

pub fn connect() {
    const SHARED: c_int = 1;
    const READ_AND_WRITE: c_int = 3;
    const NOT_IN_CHILDREN: c_int = 10;
    let Some(file) = receive_file() else { return };
    // SAFETY: The file is ours to close, and its size is sealed. The mapping is new, and is never removed.
    unsafe {
        let mapping = c::mmap(ptr::null_mut(), MAPPING_BYTES, READ_AND_WRITE, SHARED, file, 0);
        c::close(file);
        if mapping.addr() != usize::MAX {
            // The reader knows that this program is over once nobody has the mapping.
            c::madvise(mapping, MAPPING_BYTES, NOT_IN_CHILDREN);
            attach(mapping);
        }
    }
}

/// For a forked child, which has no other thread.
pub fn reconnect() {
    let had_ring = !MAPPING.swap(ptr::null_mut(), Relaxed).is_null();
    let is_reader_alive = STALLED_AT.swap(u64::MAX, Relaxed) == u64::MAX;
    HAS_NOTED_EXIT.store(false, Relaxed);
    if had_ring && is_reader_alive && can_see_blocks() {
        connect();
    }
}

fn receive_file() -> Option<c_int> {
    const STREAM_CLOSED_ON_EXEC: c_int = 0o2_000_001;
    const SOCKET_LEVEL: c_int = 1;
    const RECEIVE_AND_SEND_TIMEOUTS: [c_int; 2] = [20, 21];
    const CLOSED_ON_EXEC: c_int = 0x4000_0000;
    const WITHOUT_WAITING: c_int = 0x40;
    const WITHOUT_SIGPIPE: c_int = 0x4000;
    const EINTR: c_int = 4;
    let socket = c::socket(1, STREAM_CLOSED_ON_EXEC, 0);
    if socket < 0 {
        return None;
    }
    let mut byte = 0_u8;
    let mut part = [(&raw mut byte).expose_provenance(), 1];
    let mut control = c::DescriptorMessage { header: [0; 2], descriptor: -1 };
    let mut message = c::Message {
        name: [0; 2],
        parts: &mut part,
        part_count: 1,
        control: &raw mut control,
        control_bytes: size_of::<c::DescriptorMessage>(),
        flags: 0,
    };
    // SAFETY: Each pointer comes with its value's size, and the socket is ours to close.
    unsafe {
        for option in RECEIVE_AND_SEND_TIMEOUTS {
            c::setsockopt(
                socket,
                SOCKET_LEVEL,
                option,
                &CONNECT_TIMEOUT,
                size_of::<c::Time>() as u32,
            );
        }
        if c::connect(socket, &raw const ADDRESS, size_of::<c::UnixAddress>() as u32) == 0 {
            while c::recvmsg(socket, &mut message, CLOSED_ON_EXEC) < 0 && c::errno() == EINTR {}
            if control.descriptor < 0 {
                // The reader looks for this byte once it has sent the ring, so either it learns that we have given
                // up, or the ring is here by now.
                c::send(socket, &0, 1, WITHOUT_WAITING | WITHOUT_SIGPIPE);
                c::recvmsg(socket, &mut message, CLOSED_ON_EXEC | WITHOUT_WAITING);
            }
        }
        c::close(socket);
    }
    (control.descriptor >= 0).then_some(control.descriptor)
}

/// # Safety
///
/// The mapping must have the ring's size, and last for ever.
pub unsafe extern "C" fn attach(mapping: *mut c_void) -> bool {
    if header().is_some() {
        return false;
    }
    MAPPING.store(mapping, Release);
    OWNER.store(c::getpid(), Release);
    note(facts::ARE_NOTED);
    true
}

fn header() -> Option<&'static Header> {
    if OWNER.load(Acquire) != c::getpid() {
        return None;
    }
    // SAFETY: It is null, or a mapping that begins with a header and lasts for ever.
    unsafe { MAPPING.load(Acquire).cast::<Header>().as_ref() }
}

pub fn note(new_facts: u32) {
    let all = FACTS.fetch_or(new_facts, Relaxed) | new_facts;
    if let Some(header) = header() {
        header.facts.fetch_or(all, Release);
    }
}

/// A few samples of a heap that mostly passes us by would only mislead.
pub fn can_see_blocks() -> bool {
    FACTS.load(Relaxed) & (facts::HAS_OWN_MALLOC | facts::HAS_COUNTING_ALLOCATOR)
        != facts::HAS_OWN_MALLOC
}

pub fn is_mapped() -> bool {
    !MAPPING.load(Relaxed).is_null()
}

pub fn note_exit() {
    if header().is_some() && !HAS_NOTED_EXIT.swap(true, Relaxed) {
        write_note(kind::EXIT, ptr::null_mut());
    }
}

/// Writes a record that has no stack.
pub fn write_note(kind: u32, block: *mut c_void) {
    let _errno = c::KeptErrno::now();
    write(Record { kind, ns: c::now_ns(), address: block as u64, ..Record::default() }, |_| {});
}

/// `fill` is given the room for the record's stack, which is aligned for words.
#[inline(always)]
pub fn write(record: Record, fill: impl FnOnce(*mut u8)) {
    let Some(header) = header() else { return };
    let bytes = RECORD_BYTES as u64 + record.stack_bytes;
    let Some(position) = reserve(header, bytes) else {
        header.dropped.fetch_add(1, Relaxed);
        return;
    };
    let tid = ThreadLocals::current().id();
    // SAFETY: These bytes are ours until they have been read, and the spare room holds the longest record.
    unsafe {
        let start = MAPPING.load(Relaxed).byte_add(heap_ring::offset_of(position));
        let stamp = AtomicU64::from_ptr(start.cast());
        start.byte_add(size_of::<u64>()).cast::<Record>().write(Record { tid, ..record });
        stamp.store(heap_ring::begun_stamp(position), Release);
        fill(start.byte_add(RECORD_BYTES).cast());
        stamp.store(heap_ring::finished_stamp(position), Release);
    }
}

fn reserve(header: &Header, bytes: u64) -> Option<u64> {
    loop {
        let position = header.reserved.load(Relaxed);
        wait_for_reader(header, (position + bytes).saturating_sub(RING_BYTES as u64))?;
        if header.reserved.compare_exchange(position, position + bytes, Relaxed, Relaxed).is_ok() {
            return Some(position);
        }
    }
}

pub fn wait_until_read() {
    let _errno = c::KeptErrno::now();
    if let Some(header) = header() {
        wait_for_reader(header, header.reserved.load(Relaxed));
    }
}

/// Gives nothing if the reader has stopped short of that position.
fn wait_for_reader(header: &Header, position: u64) -> Option<()> {
    let mut progress = None;
    loop {
        let consumed = header.consumed.load(Acquire);
        let stalled_at = STALLED_AT.load(Relaxed);
        if stalled_at != u64::MAX && stalled_at != consumed {
            STALLED_AT.store(u64::MAX, Relaxed);
        }
        if consumed >= position {
            return Some(());
        }
        if consumed == stalled_at {
            return None;
        }
        match progress {
            Some((earlier, since_ns)) if earlier == consumed => {
                if c::now_ns() - since_ns > READER_TIMEOUT_NS {
                    STALLED_AT.store(consumed, Relaxed);
                }
            }
            _ => progress = Some((consumed, c::now_ns())),
        }
        c::sleep(PAUSE_NS);
    }
}
