//! Finds the frame pointer of a thread that is blocked, since `/proc` does not show that register.
//!
//! It matters only where a function needs it before any has saved it on the stack. It then points
//! to a pair of words that ends in the function's return address, so the stack is searched for one.

use super::unwind::{CodeAddress, StackWalk, WalkPosition};
use crate::sources::system::linux::record::KernelSample;

const FRAME_ALIGNMENT: u64 = 16;
const MAX_CLIMBS: usize = 8;
/// How far apart two neighbouring frames may be.
const MAX_FRAME_BYTES: u64 = 1 << 20;

impl StackWalk<'_> {
    /// Goes on from the frame where a climb got stuck. If it cannot, it gives the position back.
    pub(super) fn find_frame_pointer(
        &mut self,
        stuck: WalkPosition,
        frames: &mut Vec<CodeAddress>,
    ) -> Option<WalkPosition> {
        if stuck.registers.bp() != KernelSample::UNKNOWN_REGISTER {
            return Some(stuck);
        }
        let mut candidate = stuck.registers.sp() & !(FRAME_ALIGNMENT - 1);
        let mut climb_count = 0;
        while let Some(return_address) = self.word(candidate.wrapping_add(8))
            && climb_count < MAX_CLIMBS
        {
            if self.is_executable(return_address)
                && self.may_return_from(&stuck, candidate, return_address)
            {
                climb_count += 1;
                let mut position = stuck;
                position.registers.set_bp(candidate);
                let mut outer_frames = Vec::new();
                if self.climb(position, &mut outer_frames).is_none() && outer_frames.len() > 1 {
                    // The frame that was stuck is in both lists.
                    frames.pop();
                    frames.append(&mut outer_frames);
                    return None;
                }
            }
            candidate = candidate.wrapping_add(FRAME_ALIGNMENT);
        }
        Some(stuck)
    }

    /// A function's variables may hold the return addresses of earlier calls. Most of those follow a
    /// call of some other function, and are known by that.
    fn may_return_from(
        &mut self,
        stuck: &WalkPosition,
        candidate: u64,
        return_address: u64,
    ) -> bool {
        let Some((binary, address)) = self.locate(return_address) else {
            // A JIT's code has frame pointers, so the pair must begin with the next one.
            let distance = self.word(candidate).and_then(|next| next.checked_sub(candidate));
            return distance.is_some_and(|bytes| (1..MAX_FRAME_BYTES).contains(&bytes));
        };
        let Some(callee) = binary.direct_callee(address) else { return true };
        self.locate(stuck.instruction()).is_some_and(|(own_binary, own_address)| {
            let start = own_binary.function_at(own_address);
            own_binary.path == binary.path && start.is_none_or(|start| start == callee)
        })
    }
}
