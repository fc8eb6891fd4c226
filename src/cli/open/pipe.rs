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
    time::{Duration, Instant},
};

use serde_json::{Value, json};

const MESSAGE_END: u8 = 0;
/// It is long, because a browser's first start on a busy machine is slow.
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);
const STOP_CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// Whoever sets it has the browser closed.
pub(in crate::cli) type StopFlag = Arc<AtomicBool>;

#[derive(Debug, thiserror::Error)]
pub(in crate::cli) enum PipeError {
    #[error("the browser has exited")]
    BrowserExited,
    /// The user has closed the page, or has stopped us.
    #[error("the viewer was closed")]
    Closed,
    #[error("the browser did not answer {0} within {REPLY_TIMEOUT:?}")]
    NoReply(&'static str),
    #[error("{0}")]
    Failed(String),
}

pub(in crate::cli) struct Pipe {
    to_browser: PipeWriter,
    from_browser: Receiver<Value>,
    stop: StopFlag,
    last_id: u64,
    /// Once it is set, commands go to that page.
    pub page_session: Option<Value>,
}

impl Pipe {
    pub fn new(to_browser: PipeWriter, output: PipeReader, stop: StopFlag) -> io::Result<Self> {
        let (sender, from_browser) = mpsc::channel();
        thread::Builder::new().spawn(move || {
            let messages = BufReader::new(output).split(MESSAGE_END).map_while(Result::ok);
            let mut messages = messages.filter_map(|bytes| serde_json::from_slice(&bytes).ok());
            messages.try_for_each(|message| sender.send(message))
        })?;
        Ok(Self { to_browser, from_browser, stop, last_id: 0, page_session: None })
    }

    /// It does not wait for the reply.
    pub fn send(&mut self, method: &str, params: Value) -> Result<(), PipeError> {
        self.last_id += 1;
        let mut command = json!({ "id": self.last_id, "method": method, "params": params });
        if let Some(session) = &self.page_session {
            command["sessionId"] = session.clone();
        }
        let bytes = [command.to_string().as_bytes(), &[MESSAGE_END]].concat();
        self.to_browser.write_all(&bytes).map_err(|_| PipeError::BrowserExited)
    }

    pub fn call(&mut self, method: &'static str, params: Value) -> Result<Value, PipeError> {
        self.send(method, params)?;
        let deadline = Instant::now() + REPLY_TIMEOUT;
        loop {
            let mut message = self.receive(deadline)?.ok_or(PipeError::NoReply(method))?;
            if message["id"] != self.last_id {
                continue;
            }
            return match message["error"]["message"].as_str() {
                Some(reason) => Err(PipeError::Failed(format!("{method} failed: {reason}"))),
                None => Ok(message["result"].take()),
            };
        }
    }

    /// Runs a script in the page, and waits for its promise. Gives the result as a remote object.
    pub fn evaluate(&mut self, script: &str) -> Result<Value, PipeError> {
        let mut reply =
            self.call("Runtime.evaluate", json!({ "expression": script, "awaitPromise": true }))?;
        if reply.get("exceptionDetails").is_none() {
            return Ok(reply["result"].take());
        }
        let stack = reply["result"]["description"].as_str().unwrap_or_default();
        Err(PipeError::Failed(stack.lines().next().unwrap_or("a script failed").into()))
    }

    pub fn navigate(&mut self, url: &str) -> Result<(), PipeError> {
        match self.call("Page.navigate", json!({ "url": url }))?["errorText"].as_str() {
            Some(reason) => Err(PipeError::Failed(format!("the page did not load: {reason}"))),
            None => Ok(()),
        }
    }

    /// Sleeps, but fails at once if the page or the browser goes.
    pub fn pause(&mut self, time: Duration) -> Result<(), PipeError> {
        let deadline = Instant::now() + time;
        while self.receive(deadline)?.is_some() {}
        Ok(())
    }

    /// Gives nothing if the deadline passes.
    fn receive(&mut self, deadline: Instant) -> Result<Option<Value>, PipeError> {
        while !self.stop.load(Relaxed) {
            let Some(time_left) = deadline.checked_duration_since(Instant::now()) else {
                return Ok(None);
            };
            match self.from_browser.recv_timeout(time_left.min(STOP_CHECK_INTERVAL)) {
                Ok(message) if message["method"] == "Target.detachedFromTarget" => break,
                Ok(message) => return Ok(Some(message)),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Err(PipeError::BrowserExited),
            }
        }
        Err(PipeError::Closed)
    }
}
