//! Each thread's state. Rust has thread-local storage only with `std`, and the C library's keys would double the
//! cost of every call.

use core::{
    arch::{asm, global_asm},
    cell::Cell,
};

use crate::c;

/// All zeros are a new thread's.
#[repr(C)]
pub struct ThreadLocals {
    /// The bytes that may be allocated before the next sample is due.
    pub countdown: Cell<u64>,
    /// The bytes that the next sample will stand for.
    pub gap: Cell<u64>,
    /// The mean of the gaps when this one was drawn.
    pub interval: Cell<u64>,
    pub random: Cell<u64>,
    /// Its lowest and highest address, once they have been asked for.
    pub stack: Cell<[usize; 2]>,
    id: Cell<u32>,
    /// It is taking a sample, or is where it may not take one.
    pub is_busy: Cell<bool>,
}

global_asm!(
    ".section .tbss,\"awT\",%nobits",
    ".balign 16",
    ".globl cdp_trace_heap_thread",
    ".hidden cdp_trace_heap_thread",
    ".type cdp_trace_heap_thread,%object",
    "cdp_trace_heap_thread:",
    ".zero {bytes}",
    ".text",
    bytes = const size_of::<ThreadLocals>(),
);

impl ThreadLocals {
    /// A `ThreadLocals` is not `Sync`, so the reference cannot leave its thread.
    #[inline(always)]
    pub fn current() -> &'static Self {
        let address: *const Self;
        // SAFETY: This is how the system's ABI finds a variable in the static block of thread-local storage.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            asm!(
                "mov {0}, fs:0",
                "add {0}, [rip + cdp_trace_heap_thread@GOTTPOFF]",
                out(reg) address,
                options(pure, nomem, nostack),
            );
            #[cfg(target_arch = "aarch64")]
            asm!(
                "adrp {1}, :gottprel:cdp_trace_heap_thread",
                "ldr {1}, [{1}, :gottprel_lo12:cdp_trace_heap_thread]",
                "mrs {0}, tpidr_el0",
                "add {0}, {0}, {1}",
                out(reg) address,
                out(reg) _,
                options(pure, nomem, nostack),
            );
            &*address
        }
    }

    /// The kernel is asked only once.
    pub fn id(&self) -> u32 {
        if self.id.get() == 0 {
            self.id.set(c::thread_id());
        }
        self.id.get()
    }

    pub fn forget_id(&self) {
        self.id.set(0);
    }

    pub fn while_busy<R>(&self, action: impl FnOnce() -> R) -> R {
        let was_busy = self.is_busy.replace(true);
        let result = action();
        self.is_busy.set(was_busy);
        result
    }
}
