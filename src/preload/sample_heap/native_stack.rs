//! Copies the calling thread's registers and stack, and never reads beyond that stack.

use core::{
    arch::asm,
    ffi::{c_int, c_void},
};

use crate::{
    c,
    heap_ring::{MAX_STACK_BYTES, Record},
    ring,
    support::Hidden,
    thread::ThreadLocals,
};

/// The kernel leaves at least this much below the main thread's stack for that alone.
const MAIN_STACK_BYTES: usize = 64 << 20;
const LEAST_PAGE_BYTES: usize = 4096;

static GET_ATTRIBUTES: Hidden = Hidden::new(c"pthread_getattr_np");

pub fn prepare() {
    GET_ATTRIBUTES.address();
}

/// It allocates while it holds its thread's lock, which a sample there would wait for.
#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_getattr_np(thread: usize, attributes: *mut c_void) -> c_int {
    type Function = unsafe extern "C" fn(usize, *mut c_void) -> c_int;
    // SAFETY: This is its type, and our caller's promises are those that it needs.
    ThreadLocals::current()
        .while_busy(|| unsafe { GET_ATTRIBUTES.as_function::<Function>()(thread, attributes) })
}

/// The registers are this function's, so its frame must stay as it is until it has been copied.
#[inline(never)]
pub fn write(record: Record) {
    let (frame_pointer, link, stack_pointer, program_counter): (u64, u64, usize, u64);
    // SAFETY: It only reads registers.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            "mov rax, rbp",
            "mov esi, 0",
            "mov rcx, rsp",
            "lea rdx, [rip]",
            out("rax") frame_pointer,
            out("rsi") link,
            out("rcx") stack_pointer,
            out("rdx") program_counter,
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            "mov x0, x29",
            "mov x1, x30",
            "mov x2, sp",
            "adr x3, .",
            out("x0") frame_pointer,
            out("x1") link,
            out("x2") stack_pointer,
            out("x3") program_counter,
        );
    }
    let words =
        (end_of_stack(stack_pointer) - stack_pointer).min(MAX_STACK_BYTES) / size_of::<u64>();
    let record = Record {
        stack_bytes: (words * size_of::<u64>()) as u64,
        registers: [frame_pointer, link, stack_pointer as u64, program_counter],
        ..record
    };
    ring::write(record, |room| {
        let stack = core::ptr::with_exposed_provenance::<u64>(stack_pointer);
        for index in 0..words {
            // SAFETY: Both have so many words. The read is volatile, or it would become a call of `memcpy`, in
            // which a sanitizer would find the program at fault.
            unsafe { room.cast::<u64>().add(index).write(stack.add(index).read_volatile()) };
        }
    });
}

fn end_of_stack(stack_pointer: usize) -> usize {
    /// The kernel puts some random bytes above the main thread's first frame.
    const AT_RANDOM: usize = 25;
    let main_end = c::getauxval(AT_RANDOM);
    if (main_end.saturating_sub(MAIN_STACK_BYTES)..main_end).contains(&stack_pointer) {
        return main_end;
    }
    let known = &ThreadLocals::current().stack;
    if known.get() == [0, 0] {
        known.set(own_stack().unwrap_or([1, 1]));
    }
    match known.get() {
        [start, end] if (start..end).contains(&stack_pointer) => end,
        // It is a coroutine's or a signal handler's, of which only this page is sure to be there.
        _ => (stack_pointer + 1).next_multiple_of(LEAST_PAGE_BYTES),
    }
}

fn own_stack() -> Option<[usize; 2]> {
    let mut room = [0_u64; 16];
    let attributes = room.as_mut_ptr().cast();
    let (mut start, mut len) = (0, 0);
    // SAFETY: The room is larger than any C library's attributes, which are used only if they were filled in.
    unsafe {
        (pthread_getattr_np(c::pthread_self(), attributes) == 0).then_some(())?;
        c::pthread_attr_getstack(attributes, &mut start, &mut len);
        c::pthread_attr_destroy(attributes);
    }
    Some([start, start + len])
}
