//! The DevTools protocol over a browser's debugging pipe.
//!
//! Unlike a debugging port, a pipe gives no other user a way into the browser, and the browser
//! exits when it closes.

use std::{
    io::{self, BufRead, BufReader, PipeReader, PipeWriter, Write},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc::{self, Receiver, RecvTimeoutError},
    },
    thread,
    time::Duration,
};

use serde_json::Value;

use crate::cdp_client::{CdpError, CdpMessage, Transport};

const MESSAGE_END: u8 = 0;
const STOP_CHECK_INTERVAL: Duration = Duration::from_millis(20);

/// Whoever sets it has the browser closed.
pub(in crate::cli) type StopFlag = Arc<AtomicBool>;

/// Its calls are cancelled once the flag is set, or the user has closed the page.
pub(super) struct PipeTransport {
    to_browser: PipeWriter,
    from_browser: Receiver<CdpMessage>,
    stop: StopFlag,
}

impl PipeTransport {
    pub fn new(to_browser: PipeWriter, output: PipeReader, stop: StopFlag) -> io::Result<Self> {
        let (sender, from_browser) = mpsc::channel();
        thread::Builder::new().spawn(move || {
            let messages = BufReader::new(output).split(MESSAGE_END).map_while(Result::ok);
            let mut messages = messages.filter_map(|bytes| serde_json::from_slice(&bytes).ok());
            messages.try_for_each(|message| sender.send(message).ok())
        })?;
        Ok(Self { to_browser, from_browser, stop })
    }
}

impl Transport for PipeTransport {
    type Body = Value;

    fn send(&mut self, command: String) -> Result<(), CdpError> {
        let bytes = [command.as_bytes(), &[MESSAGE_END]].concat();
        self.to_browser.write_all(&bytes).map_err(|_| CdpError::HungUp)
    }

    fn receive(&mut self) -> Result<Option<CdpMessage>, CdpError> {
        if self.stop.load(Relaxed) {
            return Err(CdpError::Cancelled);
        }
        match self.from_browser.recv_timeout(STOP_CHECK_INTERVAL) {
            Ok(event) if event.method == "Target.detachedFromTarget" => Err(CdpError::Cancelled),
            Ok(message) => Ok(Some(message)),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => Err(CdpError::HungUp),
        }
    }
}
