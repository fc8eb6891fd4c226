//! `echoToConsole`: a thread that follows a session's buffer and prints what is new.
//!
//! It reads the buffer like any other client, so a blocked stderr holds up nothing else.

use std::{
    io,
    sync::{
        Arc,
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::Duration,
};

use tokio::sync::oneshot;

use crate::{
    collector::SessionHandle,
    formats::console,
    model::{Bookmark, Trace},
};

const INTERVAL: Duration = Duration::from_millis(100);
/// How long delivery waits for the last lines.
const PRINT_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Echo(mpsc::Sender<(Trace, oneshot::Sender<()>)>);

impl Echo {
    pub fn start(session: &Arc<SessionHandle>) -> io::Result<Self> {
        let (sender, finished) = mpsc::channel();
        let (session, mut bookmark) = (Arc::downgrade(session), Bookmark::default());
        let mut print =
            move |trace: Trace| console::write(&trace.since(&mut bookmark), &mut io::stderr());
        thread::Builder::new().name("cdp-trace-echo".into()).spawn(move || {
            loop {
                match finished.recv_timeout(INTERVAL) {
                    Ok((trace, _done)) => return print(trace),
                    Err(RecvTimeoutError::Disconnected) => return Ok(()),
                    Err(RecvTimeoutError::Timeout) => {
                        session
                            .upgrade()
                            .map(|session| session.stored())
                            .map_or(Ok(()), &mut print)?;
                    }
                }
            }
        })?;
        Ok(Self(sender))
    }

    /// Prints the rest.
    pub async fn finish(self, trace: Trace) {
        let (done, printed) = oneshot::channel();
        _ = self.0.send((trace, done));
        _ = tokio::time::timeout(PRINT_TIMEOUT, printed).await;
    }
}
