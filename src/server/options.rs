//! A server's settings.

use std::time::Duration;

use super::limits::Limits;
use crate::collector::SystemConfig;

/// What the server's owner decides for every trace.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Options {
    pub start_timeout: Duration,
    pub flush_timeout: Duration,
    pub lossless: bool,
    pub sample_hz: u32,
    pub all_frames: bool,
    pub keeps_secrets: bool,
    /// Its descendants are a command's processes, which may send events as any user.
    pub has_command: bool,
    pub limits: Limits,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            start_timeout: Duration::from_secs(5),
            flush_timeout: Duration::from_secs(2),
            lossless: false,
            sample_hz: SystemConfig::DEFAULT_SAMPLE_HZ,
            all_frames: false,
            keeps_secrets: false,
            has_command: false,
            limits: Limits::default(),
        }
    }
}
