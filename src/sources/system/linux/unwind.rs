//! Follows a sample's stack through a process's code, with or without frame pointers.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use foldhash::HashMap;
use framehop::{
    CacheNative, FrameAddress, MayAllocateDuringUnwind, UnwindRegsNative, Unwinder as _,
    UnwinderNative,
};

use super::{
    binary::Binary,
    record::{Mapping, Sample},
};

pub(super) type Unwinder = UnwinderNative<Arc<[u8]>, MayAllocateDuringUnwind>;

/// The frame pointer, the link register if there is one, the stack pointer and the program counter.
pub(super) const REGISTER_MASK: u64 =
    if cfg!(target_arch = "x86_64") { 0b111 << 6 } else { 0b1111 << 29 };
const MAX_FRAMES: usize = 512;
/// Beyond this, those that no process has are closed.
const MAX_IDLE_BINARIES: usize = 256;

pub(super) enum Frame {
    Code(Arc<Binary>, u64),
    /// In code that is no file's, such as a JIT's.
    Anonymous(u64),
    Kernel,
    /// Stands for the callers that could not be found.
    Truncated,
}

/// A process's code, by its start. Files are opened when a stack first passes through them.
#[derive(Clone, Default)]
pub(super) struct AddressSpace(BTreeMap<u64, (Mapping, Option<Arc<Binary>>)>);

impl AddressSpace {
    pub fn add(&mut self, new: Mapping) {
        let overlapping =
            self.0.range(..new.end).rev().take_while(|(_, (old, _))| old.end > new.start);
        for start in Vec::from_iter(overlapping.map(|(&start, _)| start)) {
            let Some((old, binary)) = self.0.remove(&start) else { continue };
            let after = Mapping {
                start: new.end,
                file_offset: old.file_offset + (new.end - start),
                ..old.clone()
            };
            for rest in [after, Mapping { end: new.start, ..old }]
                .into_iter()
                .filter(|it| it.start < it.end)
            {
                self.0.insert(rest.start, (rest, binary.clone()));
            }
        }
        if Binary::is_file(&new) {
            self.0.insert(new.start, (new, None));
        }
    }
}

#[derive(Default)]
pub(super) struct Stacks {
    binaries: HashMap<(PathBuf, u64), Arc<Binary>>,
    cache: CacheNative<MayAllocateDuringUnwind>,
    /// It knows no code, and so follows frame pointers.
    fallback: Unwinder,
}

impl Stacks {
    /// The innermost frame comes first.
    pub fn unwind(&mut self, sample: &Sample, tid: u32, space: &mut AddressSpace) -> Vec<Frame> {
        let mut frames = Vec::from_iter(sample.is_in_kernel.then_some(Frame::Kernel));
        let (mut registers, sp, mut pc) = match sample.registers[..] {
            #[cfg(target_arch = "x86_64")]
            [bp, sp, pc] => (UnwindRegsNative::new(pc, sp, bp), sp, pc),
            #[cfg(target_arch = "aarch64")]
            [fp, lr, sp, pc] => {
                let mask = framehop::aarch64::PtrAuthMask::from_max_known_address(sp);
                (UnwindRegsNative::new_with_ptr_auth_mask(mask, lr, sp, fp), sp, pc)
            }
            _ => return frames,
        };
        let mut read = |address: u64| {
            let bytes = address.checked_sub(sp).and_then(|at| sample.stack.get(at as usize..));
            bytes.and_then(<[u8]>::first_chunk).map(|word| u64::from_ne_bytes(*word)).ok_or(())
        };
        let mut is_return = false;
        for _ in 0..MAX_FRAMES {
            // A return address is just past its call, and perhaps past its function.
            let past = u64::from(is_return);
            #[cfg(target_arch = "x86_64")]
            if is_return
                && let Some([bp, sp, interrupted]) = signal_context(registers.sp(), &mut read)
            {
                (registers, pc, is_return) =
                    (UnwindRegsNative::new(interrupted, sp, bp), interrupted, false);
                continue;
            }
            let code = self.locate(pc - past, tid, space);
            let (unwinder, address) = match &code {
                Some((binary, address)) if let Some(contents) = &binary.contents => {
                    (contents.unwinder_for(*address), address.wrapping_add(past))
                }
                _ => (&self.fallback, pc),
            };
            let caller = FrameAddress::from_return_address(address).filter(|_| is_return);
            let address = caller.unwrap_or(FrameAddress::from_instruction_pointer(address));
            let next = unwinder.unwind_frame(address, &mut registers, &mut self.cache, &mut read);
            frames.push(code.map_or(Frame::Anonymous(pc - past), |(binary, address)| {
                Frame::Code(binary, address)
            }));
            match next {
                Ok(Some(caller @ 1..)) => (pc, is_return) = (caller, true),
                Ok(_) => return frames,
                Err(_) => break,
            }
        }
        frames.push(Frame::Truncated);
        frames
    }

    fn locate(
        &mut self,
        address: u64,
        tid: u32,
        space: &mut AddressSpace,
    ) -> Option<(Arc<Binary>, u64)> {
        let (_, (mapping, binary)) =
            space.0.range_mut(..=address).next_back().filter(|(_, it)| address < it.0.end)?;
        let binary = binary.get_or_insert_with(|| {
            let key = (mapping.path.clone(), mapping.inode);
            let is_current = |it: &Binary| it.contents.as_ref().is_some_and(|it| it.is_unchanged());
            if self.binaries.len() > MAX_IDLE_BINARIES {
                self.binaries.retain(|_, binary| Arc::strong_count(binary) > 1);
            }
            let known = self.binaries.remove(&key).filter(|it| is_current(it));
            self.binaries
                .entry(key)
                .or_insert(known.unwrap_or_else(|| Binary::load(tid, mapping).into()))
                .clone()
        });
        Some((binary.clone(), binary.address_of(address - mapping.start + mapping.file_offset)))
    }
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
