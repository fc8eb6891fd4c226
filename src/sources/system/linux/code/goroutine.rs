//! Follows a stack from a thread's own to that of the goroutine for which it is working.
//!
//! Go runs C, and much of its runtime, on the thread's stack, and a sample copies only that one.
//! The kernel also follows frame pointers, which lead on to the goroutine's callers unless some C
//! function uses that register for something else. In that case, and for a thread that is blocked,
//! the goroutine's stack is read from the process. That happens some milliseconds after the sample,
//! so what is read is used only if it is of a call like the one that was sampled.

use std::{fs::File, os::unix::fs::FileExt, sync::Arc};

use foldhash::HashMap;
use framehop::UnwindRegsNative;

use super::{
    binary::Binary,
    unwind::{CodeAddress, StackWalk, WalkPosition},
};
use crate::sources::system::linux::kernel::STACK_BYTES;

const MAX_REMEMBERED_CALLS: usize = 1024;

/// The Go callers that each kind of call into C had when it was last read.
#[derive(Clone, Default)]
pub(super) struct KnownCallers(HashMap<CallKind, Callers>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct CallKind {
    /// The C function, by where its binary is in our memory and by its address in that.
    binary: usize,
    start: u64,
    depth: u64,
}

#[derive(Clone)]
struct Callers {
    frames: Vec<CodeAddress>,
    /// Otherwise they are what a call had left behind, and later calls may have changed some.
    was_in_call: bool,
}

/// The first words of the runtime's `g`, which describes a goroutine.
#[derive(PartialEq)]
struct Goroutine([u64; 15]);

impl Goroutine {
    fn read(memory: &File, address: u64) -> Option<Self> {
        let mut words = [0; _];
        memory.read_exact_at(bytemuck::cast_slice_mut::<u64, _>(&mut words), address).ok()?;
        Some(Self(words))
    }

    fn stack_top(&self) -> u64 {
        self.0[1]
    }

    /// A call of C sets `sched.sp` to the stack pointer of `asmcgocall`, and `syscallsp` to that of
    /// its caller. Go's versions have the latter in one of two places.
    fn is_in_call(&self, own_sp: u64, caller_sp: u64) -> bool {
        self.0[7] == own_sp && self.0[13..].contains(&caller_sp)
    }
}

/// What `asmcgocall` has left on the thread's stack about a call from Go into C.
struct CCall {
    /// The outermost C function.
    binary: Arc<Binary>,
    start: u64,
    /// The address of the goroutine's `g`, and how much of its stack was in use.
    goroutine: u64,
    depth: u64,
    /// How much of that is the frame of `asmcgocall`.
    frame_bytes: u64,
}

impl StackWalk<'_> {
    /// The last of `frames` is the function that switched stacks. This adds its callers, and returns
    /// whether the stack is now whole.
    pub(super) fn cross_to_goroutine(
        &mut self,
        position: &WalkPosition,
        frames: &mut Vec<CodeAddress>,
    ) -> bool {
        // The scheduler works for no goroutine, though a frame pointer may still lead to the last.
        if frames.last().is_some_and(|frame| is_go_function(frame, "runtime.mcall")) {
            return true;
        }
        if let Some(callers) = self.callers_by_frame_pointers(position.registers.sp()) {
            frames.extend(callers);
            return true;
        }
        let Some(call) = self.c_call(position, frames) else { return true };
        let callers = self.read_callers(&call);
        let KnownCallers(known) = &mut self.space.go_callers;
        let binary = Arc::as_ptr(&call.binary).addr();
        let kind = CallKind { binary, start: call.start, depth: call.depth };
        if let Some(callers) = callers
            && (callers.was_in_call || known.get(&kind).is_none_or(|known| !known.was_in_call))
        {
            if known.len() >= MAX_REMEMBERED_CALLS {
                known.clear();
            }
            known.insert(kind, callers);
        }
        let Some(callers) = known.get(&kind) else { return false };
        frames.extend_from_slice(&callers.frames);
        true
    }

    /// The frames below `switch_sp` are on the thread's stack, and have been added already.
    fn callers_by_frame_pointers(&mut self, switch_sp: u64) -> Option<Vec<CodeAddress>> {
        let sample = self.sample?;
        let mut return_addresses = sample.return_addresses.iter();
        let mut frame_pointer = *sample.registers.first()?;
        while (self.base..switch_sp).contains(&frame_pointer) {
            frame_pointer = self.word(frame_pointer)?;
            return_addresses.next()?;
        }
        let mut callers = Vec::new();
        for return_address in return_addresses {
            let (binary, address) = self.locate(return_address.checked_sub(1)?)?;
            let is_last = binary.go_function_at(address)?.begins_stack();
            callers.push(CodeAddress::Code(binary, address));
            if is_last {
                return Some(callers);
            }
        }
        None
    }

    /// It gives nothing for the runtime's own calls, which begin on the thread's stack.
    fn c_call(&self, position: &WalkPosition, frames: &[CodeAddress]) -> Option<CCall> {
        let [.., CodeAddress::Code(binary, address), switch @ CodeAddress::Code(go, go_address)] =
            frames
        else {
            return None;
        };
        if !position.is_return || !is_go_function(switch, "runtime.asmcgocall") {
            return None;
        }
        // Go's versions keep `g` in different places, but all load it as soon as the call returns.
        let slot =
            position.registers.sp().checked_add(go.stack_offset_of_next_rdi(*go_address)?)?;
        Some(CCall {
            binary: binary.clone(),
            start: binary.function_at(*address).unwrap_or(*address),
            goroutine: self.word(slot)?,
            depth: self.word(slot.checked_sub(8)?)?,
            frame_bytes: go.go_function_at(*go_address)?.frame_bytes_at(*go_address)?,
        })
    }

    fn read_callers(&mut self, call: &CCall) -> Option<Callers> {
        let memory = File::open(format!("/proc/{}/mem", self.tid)).ok()?;
        let goroutine = Goroutine::read(&memory, call.goroutine)?;
        let base = goroutine.stack_top().checked_sub(call.depth)?;
        let mut bytes = vec![0; call.depth.min(STACK_BYTES.into()) as usize];
        memory.read_exact_at(&mut bytes, base).ok()?;
        let is_unchanged = Goroutine::read(&memory, call.goroutine)? == goroutine;
        let (stacks, space) = (&mut *self.stacks, &mut *self.space);
        let mut walk =
            StackWalk { stacks, space, tid: self.tid, sample: None, bytes: &bytes, base };

        // Above its frame are the return address, and its first argument, which is the C function.
        let slot = base.checked_add(call.frame_bytes)?;
        let pc = walk.word(slot).filter(|&pc| walk.is_executable(pc))?;
        let sp = slot.checked_add(8)?;
        let (binary, start) = walk.locate(walk.word(sp)?)?;
        if !binary.may_become(start, &call.binary, call.start) {
            return None;
        }
        let was_in_call = is_unchanged && goroutine.is_in_call(base, sp);
        let mut frames = Vec::new();
        let registers = UnwindRegsNative::new(pc, sp, 0);
        walk.climb(WalkPosition { registers, pc, is_return: true }, &mut frames);
        if !frames.last().is_some_and(|frame| is_go_function(frame, "runtime.goexit")) {
            // Either the stack is deeper than the copy, or it has been overwritten.
            if !was_in_call {
                return None;
            }
            frames.push(CodeAddress::Truncated);
        }
        Some(Callers { frames, was_in_call })
    }
}

fn is_go_function(frame: &CodeAddress, name: &str) -> bool {
    let CodeAddress::Code(binary, address) = frame else { return false };
    binary.go_function_at(*address).is_some_and(|function| function.is_named(name))
}
