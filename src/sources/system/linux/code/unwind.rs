//! Follows a sample's stack through a process's code, with or without frame pointers.

use std::sync::Arc;

use framehop::{
    CacheNative, FrameAddress, MayAllocateDuringUnwind, UnwindRegsNative, Unwinder as _,
    UnwinderNative,
};

use super::{
    address_space::{AddressSpace, Binaries},
    binary::Binary,
};
use crate::sources::system::linux::record::KernelSample;

pub(super) type Unwinder = UnwinderNative<Arc<[u8]>, MayAllocateDuringUnwind>;

/// The frame pointer, the link register if there is one, the stack pointer and the program counter.
pub(crate) const REGISTER_MASK: u64 =
    if cfg!(target_arch = "x86_64") { 0b111 << 6 } else { 0b1111 << 29 };
const MAX_FRAMES: usize = 512;

#[derive(Clone)]
pub(crate) enum CodeAddress {
    Code(Arc<Binary>, u64),
    /// In code that is no file's, such as a JIT's.
    Anonymous(u64),
    Kernel,
    /// Stands for the callers that could not be found.
    Truncated,
}

#[derive(Default)]
pub(crate) struct StackWalker {
    binaries: Binaries,
    cache: CacheNative<MayAllocateDuringUnwind>,
    /// It knows no code, and so follows frame pointers.
    fallback: Unwinder,
}

/// The way up one thread's stack.
pub(super) struct StackWalk<'a> {
    pub stacks: &'a mut StackWalker,
    pub space: &'a mut AddressSpace,
    pub tid: u32,
    /// A walk up a goroutine's stack, which was copied after the sample, has none.
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
    pub sample: Option<&'a KernelSample>,
    /// The copy of the stack, and the address that it was copied from.
    pub bytes: &'a [u8],
    pub base: u64,
}

/// Where a walk has got to.
#[derive(Clone, Copy)]
pub(super) struct WalkPosition {
    pub registers: UnwindRegsNative,
    pub pc: u64,
    /// Otherwise the thread was stopped at `pc` itself.
    pub is_return: bool,
}

/// What lies beyond a frame.
pub(super) enum Beyond {
    Caller(u64),
    /// Go's runtime has switched stacks here.
    #[cfg(target_arch = "x86_64")]
    OtherStack,
    Nothing,
    Unknown,
}

impl WalkPosition {
    /// A return address is just past its call, and perhaps past its function.
    pub fn instruction(&self) -> u64 {
        self.pc - u64::from(self.is_return)
    }
}

impl StackWalker {
    /// The innermost frame comes first.
    pub fn unwind(
        &mut self,
        sample: &KernelSample,
        tid: u32,
        space: &mut AddressSpace,
    ) -> Vec<CodeAddress> {
        let mut frames = if sample.is_in_kernel { vec![CodeAddress::Kernel] } else { Vec::new() };
        let (registers, sp, pc) = match sample.registers[..] {
            #[cfg(target_arch = "x86_64")]
            [bp, sp, pc] => (UnwindRegsNative::new(pc, sp, bp), sp, pc),
            #[cfg(target_arch = "aarch64")]
            [fp, lr, sp, pc] => {
                let mask = framehop::aarch64::PtrAuthMask::from_max_known_address(sp);
                (UnwindRegsNative::new_with_ptr_auth_mask(mask, lr, sp, fp), sp, pc)
            }
            _ => return frames,
        };
        let mut walk = StackWalk {
            stacks: self,
            space,
            tid,
            sample: Some(sample),
            bytes: &sample.stack,
            base: sp,
        };
        let stuck_at = walk.climb(WalkPosition { registers, pc, is_return: false }, &mut frames);
        #[cfg(target_arch = "x86_64")]
        let stuck_at = stuck_at.and_then(|position| walk.find_frame_pointer(position, &mut frames));
        frames.extend(stuck_at.map(|_| CodeAddress::Truncated));
        frames
    }
}

impl StackWalk<'_> {
    /// Adds the frames from the position's outwards. If it cannot reach the outermost, it gives the
    /// position at the last frame that it added.
    pub fn climb(
        &mut self,
        mut position: WalkPosition,
        frames: &mut Vec<CodeAddress>,
    ) -> Option<WalkPosition> {
        for _ in 0..MAX_FRAMES {
            #[cfg(target_arch = "x86_64")]
            if position.is_return
                && let Some([bp, sp, pc]) =
                    signal_context(position.registers.sp(), &mut |at| self.word(at).ok_or(()))
            {
                position = WalkPosition {
                    registers: UnwindRegsNative::new(pc, sp, bp),
                    pc,
                    is_return: false,
                };
                continue;
            }
            let code = self.locate(position.instruction());
            let mut registers = position.registers;
            let beyond = self.step(&position, code.as_ref(), &mut registers);
            frames.push(match code {
                Some((binary, address)) => CodeAddress::Code(binary, address),
                None => CodeAddress::Anonymous(position.instruction()),
            });
            match beyond {
                Beyond::Caller(pc) if self.is_executable(pc) => {
                    position = WalkPosition { registers, pc, is_return: true }
                }
                #[cfg(target_arch = "x86_64")]
                Beyond::OtherStack => {
                    let is_whole =
                        self.sample.is_some() && self.cross_to_goroutine(&position, frames);
                    return (!is_whole).then_some(position);
                }
                Beyond::Caller(0) | Beyond::Nothing => return None,
                Beyond::Caller(_) | Beyond::Unknown => break,
            }
        }
        Some(position)
    }

    pub fn locate(&mut self, address: u64) -> Option<(Arc<Binary>, u64)> {
        self.space.locate(address, self.tid, &mut self.stacks.binaries)
    }

    pub fn is_executable(&self, address: u64) -> bool {
        self.space.is_executable(address)
    }

    #[cfg(target_arch = "x86_64")]
    pub fn word(&self, address: u64) -> Option<u64> {
        word_in(self.bytes, self.base, address)
    }

    /// Finds a frame's caller, and makes `registers` that caller's.
    fn step(
        &mut self,
        position: &WalkPosition,
        code: Option<&(Arc<Binary>, u64)>,
        registers: &mut UnwindRegsNative,
    ) -> Beyond {
        #[cfg(target_arch = "x86_64")]
        if let Some(beyond) = self.step_by_frame_size(code, registers) {
            return beyond;
        }
        let (unwinder, address) = match code {
            Some((binary, address)) if let Some(contents) = &binary.contents => {
                (contents.unwinder_for(*address), address.wrapping_add(position.is_return.into()))
            }
            _ => (&self.stacks.fallback, position.pc),
        };
        let address = match FrameAddress::from_return_address(address) {
            Some(return_address) if position.is_return => return_address,
            _ => FrameAddress::from_instruction_pointer(address),
        };
        let mut read = |address| word_in(self.bytes, self.base, address).ok_or(());
        match unwinder.unwind_frame(address, registers, &mut self.stacks.cache, &mut read) {
            Ok(Some(caller)) => Beyond::Caller(caller),
            Ok(None) => Beyond::Nothing,
            Err(_) => Beyond::Unknown,
        }
    }

    /// For Go's functions and CPython's perf trampolines, which have no unwind tables.
    #[cfg(target_arch = "x86_64")]
    fn step_by_frame_size(
        &mut self,
        code: Option<&(Arc<Binary>, u64)>,
        registers: &mut UnwindRegsNative,
    ) -> Option<Beyond> {
        /// During its call, and at its first and last instructions.
        const TRAMPOLINE_FRAME_BYTES: [u64; 2] = [8, 0];
        let frame_bytes = match code {
            Some((binary, address)) => {
                let function = binary.go_function_at(*address)?;
                if function.begins_stack() {
                    return Some(Beyond::Nothing);
                }
                if function.switches_stacks() {
                    return Some(Beyond::OtherStack);
                }
                function.frame_bytes_at(*address)?
            }
            None if self.space.has_python => {
                // Another JIT's frame is unlikely to have an address of a file's code just there.
                let sp = registers.sp();
                TRAMPOLINE_FRAME_BYTES.into_iter().find(|&bytes| {
                    let caller = self.word(sp.wrapping_add(bytes));
                    caller.and_then(|caller| self.locate(caller)).is_some()
                })?
            }
            None => return None,
        };
        let slot = registers.sp().checked_add(frame_bytes)?;
        let Some(caller) = self.word(slot) else { return Some(Beyond::Unknown) };
        *registers = UnwindRegsNative::new(caller, slot.wrapping_add(8), registers.bp());
        Some(Beyond::Caller(caller))
    }
}

fn word_in(bytes: &[u8], base: u64, address: u64) -> Option<u64> {
    let rest = bytes.get(address.checked_sub(base)? as usize..)?;
    rest.first_chunk().map(|word| u64::from_ne_bytes(*word))
}

/// The frame pointer, stack pointer and program counter that a signal interrupted, if a handler
/// returns to a `ucontext_t` here. It is known by its flags, its segments and its own pointer to
/// the floating-point state just after it.
#[cfg(target_arch = "x86_64")]
fn signal_context(sp: u64, read: &mut impl FnMut(u64) -> Result<u64, ()>) -> Option<[u64; 3]> {
    const REGISTERS: i32 = 5;
    const USER_CODE_SEGMENT: u16 = 0x33;
    let mut word = |index: i32| read(sp.checked_add(8 * index as u64)?).ok();
    let is_context = matches!(word(0)?, 6 | 7)
        && word(REGISTERS + libc::REG_CSGSFS)? as u16 == USER_CODE_SEGMENT
        && word(REGISTERS + 23)?.wrapping_sub(sp) < 1024;
    let [bp, sp, pc] =
        [libc::REG_RBP, libc::REG_RSP, libc::REG_RIP].map(|register| word(REGISTERS + register));
    is_context.then_some([bp?, sp?, pc?])
}
