//! The memory dumps of a recording that has their category. No client is there to ask for them.

use std::{sync::Arc, thread, time::Duration};

use crate::{
    collector::SessionHandle,
    event::memory_dump::{DumpLevel, DumpRequest},
    probe::thread::mark_as_server_thread,
};

const INTERVAL: Duration = Duration::from_millis(100);
/// A short program has its first dump soon after it has joined.
const INTERVAL_UNTIL_FIRST: Duration = Duration::from_millis(5);
const TIMEOUT: Duration = Duration::from_secs(1);

/// They are taken on a thread of their own, since a program's providers may take any time.
pub(super) fn keep_taking(session: &Arc<SessionHandle>) {
    let weak_session = Arc::downgrade(session);
    let taker = thread::Builder::new().name("cdp-trace-dump".into()).spawn(move || {
        mark_as_server_thread();
        let mut has_had_dump = false;
        while let Some(session) = weak_session.upgrade() {
            has_had_dump |= session.dump_memory(DumpRequest::periodic(DumpLevel::Light), TIMEOUT);
            drop(session);
            thread::sleep(if has_had_dump { INTERVAL } else { INTERVAL_UNTIL_FIRST });
        }
    });
    if let Err(error) = taker {
        session.notice(&format!("No memory dumps were taken, for want of a thread: {error}"));
    }
}
