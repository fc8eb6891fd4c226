use std::{fs::File, os::unix::fs::FileExt};

use memchr::memmem;

use super::Reading;

/// It keeps `/proc/PID/status` open. `procfs` would open that again and parse all of its sixty lines, a hundred
/// times a second.
pub(crate) struct Gauge(File);

impl Gauge {
    pub fn open(pid: u32) -> Option<Self> {
        File::open(format!("/proc/{pid}/status")).ok().map(Self)
    }

    /// It gives nothing once the process has given up its memory.
    pub fn read(&mut self) -> Option<Reading> {
        let mut buffer = [0; 16 << 10];
        let len = self.0.read_at(&mut buffer, 0).ok()?;
        let field = |name: &str| {
            let start = memmem::find(&buffer[..len], name.as_bytes())? + name.len();
            buffer[start..len].split(|&byte| byte == b'\n').next()
        };
        let bytes = |name| {
            let kibibytes = str::from_utf8(field(name)?).ok()?.trim_end_matches("kB").trim();
            Some(kibibytes.parse::<u64>().ok()? * 1024)
        };
        Some(Reading {
            program: field("Name:")?.into(),
            resident_bytes: bytes("\nVmRSS:")?,
            peak_bytes: bytes("\nVmHWM:")?,
        })
    }

    /// Only Windows remembers it.
    pub fn peak_after_exit(&self) -> Option<u64> {
        None
    }
}
