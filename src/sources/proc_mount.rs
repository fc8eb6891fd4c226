//! Whether `/proc` can be trusted.

use std::{fs, process};

/// `/proc` shows the PID namespace of whoever mounted it. After `unshare --pid` without a new
/// mount, a number there means another process than it does to us.
pub(crate) fn check() -> Result<(), String> {
    let own_entry = fs::read_link("/proc/self").unwrap_or_default();
    if own_entry.as_os_str() == process::id().to_string().as_str() {
        return Ok(());
    }
    Err("/proc is not of this PID namespace; mount a new one, as `unshare --mount-proc` does"
        .into())
}
