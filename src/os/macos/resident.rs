//! macOS keeps no peak of resident memory for others to read. It does keep that of the footprint, which is the pages
//! that the process has written, so a spike between two readings shows there.

use std::mem;

use super::Reading;

pub(crate) struct Gauge {
    pid: i32,
    /// These two are of the program that it last ran.
    program: [u8; 16],
    peak_bytes: u64,
}

impl Gauge {
    pub fn open(pid: u32) -> Option<Self> {
        Some(Self { pid: pid.try_into().ok()?, program: [0; 16], peak_bytes: 0 })
    }

    pub fn read(&mut self) -> Option<Reading> {
        // SAFETY: The structure has only integers, and is the one that this version of the call writes.
        let (result, usage) = unsafe {
            let mut usage: libc::rusage_info_v4 = mem::zeroed();
            (libc::proc_pid_rusage(self.pid, libc::RUSAGE_INFO_V4, (&raw mut usage).cast()), usage)
        };
        if result != 0 || usage.ri_proc_exit_abstime != 0 {
            return None;
        }
        if mem::replace(&mut self.program, usage.ri_uuid) != usage.ri_uuid {
            self.peak_bytes = 0;
        }
        self.peak_bytes =
            self.peak_bytes.max(usage.ri_resident_size).max(usage.ri_lifetime_max_phys_footprint);
        Some(Reading {
            program: self.program.into(),
            resident_bytes: usage.ri_resident_size,
            peak_bytes: self.peak_bytes,
        })
    }

    pub fn peak_after_exit(&self) -> Option<u64> {
        None
    }
}
