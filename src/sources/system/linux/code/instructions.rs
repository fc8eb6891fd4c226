//! Reads the few x86-64 instructions that say how a stack came about.

use std::os::unix::fs::FileExt;

use super::binary::{Binary, Contents};

const CALL: u8 = 0xe8;
const JUMP: u8 = 0xe9;
const SHORT_JUMP: u8 = 0xeb;
/// `mov rdi, [rsp + offset]`, without the offset's byte.
const LOAD_RDI: [u8; 4] = [0x48, 0x8b, 0x7c, 0x24];

/// The search for a tail call reads at most this many functions, and this much of each.
const MAX_FUNCTIONS: usize = 8;
const MAX_FUNCTION_BYTES: u64 = 4096;

impl Binary {
    /// The function of this file that the instruction before `return_address` calls, if it names one.
    pub(super) fn direct_callee(&self, return_address: u64) -> Option<u64> {
        let contents = self.contents.as_ref()?;
        let mut instruction = [0; 5];
        contents.read_code(return_address.checked_sub(5)?, &mut instruction)?;
        let [CALL, distance @ ..] = instruction else { return None };
        let callee = return_address.checked_add_signed(i32::from_le_bytes(distance).into())?;
        contents.text.contains(&callee).then_some(callee)
    }

    /// Where on the stack the code at `address` is about to load `rdi` from, if it is.
    pub(super) fn stack_offset_of_next_rdi(&self, address: u64) -> Option<u64> {
        let mut code = [0; 16];
        self.contents.as_ref()?.read_code(address, &mut code)?;
        code.windows(LOAD_RDI.len() + 1)
            .find_map(|bytes| Some(bytes.strip_prefix(&LOAD_RDI)?[0].into()))
    }

    /// Whether a call of the function at `start` may leave the frame of `other`'s function at
    /// `other_start` in place of its own. That is so if they are the same, or after tail calls.
    pub(super) fn may_become(&self, start: u64, other: &Self, other_start: u64) -> bool {
        let Some(contents) = &self.contents else { return false };
        let is_same_file = self.path == other.path;
        let mut reached = vec![start];
        for index in 0..MAX_FUNCTIONS {
            let Some(&function) = reached.get(index) else { break };
            let leaves_file = contents.stubs.contains(&function);
            if is_same_file && function == other_start || !is_same_file && leaves_file {
                return true;
            }
            if !leaves_file {
                reached.extend(contents.tail_calls(function).unwrap_or_default());
            }
        }
        false
    }
}

impl Contents {
    /// Instructions are not decoded. Bytes that only look like a jump seldom lead to a function's start.
    fn tail_calls(&self, start: u64) -> Option<Vec<u64>> {
        let functions = self.functions.as_ref()?;
        let end = functions.range_of(start)?.end;
        let mut code = vec![0; end.saturating_sub(start).min(MAX_FUNCTION_BYTES) as usize];
        self.read_code(start, &mut code)?;
        let targets = (0..code.len()).filter_map(|offset| {
            let (len, distance) = match code[offset..] {
                [JUMP, a, b, c, d, ..] => (5, i32::from_le_bytes([a, b, c, d]).into()),
                [SHORT_JUMP, distance, ..] => (2, distance.cast_signed().into()),
                _ => return None,
            };
            start.checked_add(offset as u64 + len)?.checked_add_signed(distance)
        });
        let is_function = |&target: &u64| {
            target != start
                && (self.stubs.contains(&target) || functions.start_of(target) == Some(target))
        };
        Some(targets.filter(is_function).collect())
    }

    fn read_code(&self, address: u64, bytes: &mut [u8]) -> Option<()> {
        let file_offset = self.segments.iter().find_map(|(range, start)| {
            range.start.checked_add(address.checked_sub(*start)?).filter(|at| range.contains(at))
        })?;
        self.file.read_exact_at(bytes, file_offset).ok()
    }
}
