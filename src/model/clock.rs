//! The clock that a trace's times are on.

use crate::{event::clock::ClockSnapshot, os};

/// The default is a clock of which nothing is known.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Clock {
    /// Its name in Chromium's terms, such as `LINUX_CLOCK_MONOTONIC`.
    pub domain: Option<String>,
    /// Added to a time, this gives nanoseconds since 1970.
    pub unix_offset_ns: Option<i64>,
    /// Added to a time, this gives `CLOCK_BOOTTIME`, which Perfetto's system traces use.
    pub boot_offset_ns: Option<i64>,
}

impl Clock {
    /// The clock of all that is recorded on this machine.
    pub fn monotonic() -> Self {
        let now = ClockSnapshot::now();
        Self {
            domain: Some(os::clock::DOMAIN.into()),
            unix_offset_ns: Some(now.unix_ns as i64 - now.monotonic_ns as i64),
            boot_offset_ns: Some(now.boot_ns as i64 - now.monotonic_ns as i64),
        }
    }

    /// The clock for times that have all been made later by `shift_ns`.
    pub fn shifted(self, shift_ns: i64) -> Self {
        let adjust = |offset_ns: i64| offset_ns.checked_sub(shift_ns);
        Self {
            domain: if shift_ns == 0 { self.domain } else { None },
            unix_offset_ns: self.unix_offset_ns.and_then(adjust),
            boot_offset_ns: self.boot_offset_ns.and_then(adjust),
        }
    }

    /// A time as nanoseconds since 1970.
    pub fn unix_ns(&self, ns: u64) -> Option<u64> {
        ns.checked_add_signed(self.unix_offset_ns?)
    }
}
