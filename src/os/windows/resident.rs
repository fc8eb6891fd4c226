//! Resident memory is the working set.

use std::os::windows::io::AsRawHandle;

use windows_sys::Win32::System::ProcessStatus::{K32GetProcessMemoryInfo, PROCESS_MEMORY_COUNTERS};

use super::Reading;
use crate::os::exit::ExitWatch;

pub(crate) struct Gauge {
    process: ExitWatch,
    latest: Reading,
}

impl Gauge {
    pub fn open(pid: u32) -> Option<Self> {
        Some(Self { process: ExitWatch::open(pid)?, latest: Reading::default() })
    }

    pub fn read(&mut self) -> Option<Reading> {
        // A process may have no figures as it starts or ends, and must not be taken for gone.
        if let Some(reading) = self.counters().filter(|reading| reading.resident_bytes > 0) {
            self.latest = reading;
        }
        self.process.status().is_none().then(|| self.latest.clone())
    }

    pub fn peak_after_exit(&self) -> Option<u64> {
        Some(self.counters()?.peak_bytes).filter(|&bytes| bytes > 0)
    }

    fn counters(&self) -> Option<Reading> {
        let mut counters = PROCESS_MEMORY_COUNTERS::default();
        // SAFETY: The handle is open, and it writes no more than the size that it is given.
        let result = unsafe {
            K32GetProcessMemoryInfo(
                self.process.0.as_raw_handle(),
                &mut counters,
                size_of_val(&counters) as u32,
            )
        };
        (result != 0).then(|| Reading {
            program: Vec::new(),
            resident_bytes: counters.WorkingSetSize as u64,
            peak_bytes: counters.PeakWorkingSetSize as u64,
        })
    }
}
