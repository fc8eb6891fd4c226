//! Reads the stack of a thread that is blocked.
//!
//! The kernel samples a thread as it goes to sleep only for root. But whoever may debug the thread
//! can read its system call, its stack pointer and its memory while it sleeps, without waking it.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
};

use super::{kernel::STACK_BYTES, record::KernelSample, stack::WaitReason};

/// It gives nothing if the thread is running.
pub(super) fn read(pid: u32, tid: u32) -> io::Result<Option<(WaitReason, KernelSample)>> {
    let folder = format!("/proc/{pid}/task/{tid}");
    let line = fs::read_to_string(format!("{folder}/syscall"))?;
    let Some((wait, sp, pc)) = parse(&line) else { return Ok(None) };
    let mut stack = vec![0; STACK_BYTES as usize];
    let len = File::open(format!("{folder}/mem"))?.read_at(&mut stack, sp)?;
    stack.truncate(len);
    let unknown = KernelSample::UNKNOWN_REGISTER;
    Ok(Some((wait, KernelSample::of_copied_stack([unknown, unknown, sp, pc], stack))))
}

/// The line has the call's number, its arguments, the stack pointer and the program counter.
fn parse(line: &str) -> Option<(WaitReason, u64, u64)> {
    let mut words = line.split_whitespace();
    let number = words.next()?.parse().ok()?;
    let hex = |word: &str| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok();
    let values = words.map(hex).collect::<Option<Vec<_>>>()?;
    let (arguments, &[sp, pc]) = values.split_last_chunk()?;
    Some((kind_of_wait(number, arguments), sp, pc))
}

fn kind_of_wait(number: i64, arguments: &[u64]) -> WaitReason {
    match (number, arguments) {
        // With no descriptors to watch, these only pass the time.
        (libc::SYS_pselect6, [0, ..]) | (libc::SYS_ppoll, [_, 0, ..]) => WaitReason::Sleep,
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_select, [0, ..]) | (libc::SYS_poll, [_, 0, ..]) | (libc::SYS_pause, _) => {
            WaitReason::Sleep
        }
        (libc::SYS_nanosleep | libc::SYS_clock_nanosleep, _) => WaitReason::Sleep,
        (libc::SYS_rt_sigsuspend | libc::SYS_rt_sigtimedwait, _) => WaitReason::Sleep,
        (libc::SYS_futex | libc::SYS_futex_waitv | libc::SYS_flock | libc::SYS_fcntl, _) => {
            WaitReason::Lock
        }
        (libc::SYS_semop | libc::SYS_semtimedop, _) => WaitReason::Lock,
        (libc::SYS_wait4 | libc::SYS_waitid | libc::SYS_clone | libc::SYS_clone3, _) => {
            WaitReason::Child
        }
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_vfork, _) => WaitReason::Child,
        (libc::SYS_restart_syscall, _) => WaitReason::Unknown,
        // This includes the wait for a page of a file, which is in no system call.
        _ => WaitReason::Io,
    }
}
