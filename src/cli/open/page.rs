//! Drives the one page of a browser that we have started.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::pipe::PipeTransport;
use crate::cdp_client::{CdpClient, CdpError};

/// They are long, because a browser's first start on a busy machine is slow.
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);
const FIRST_PAGE_TIMEOUT: Duration = Duration::from_secs(60);
const FIRST_PAGE_POLL_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Debug, thiserror::Error)]
pub(super) enum ViewerError {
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

impl From<CdpError> for ViewerError {
    fn from(error: CdpError) -> Self {
        match error {
            CdpError::HungUp => Self::BrowserExited,
            CdpError::Cancelled => Self::Closed,
            CdpError::Unanswered(method) => Self::NoReply(method),
            CdpError::Refused { method, reason } => {
                Self::Failed(format!("{method} failed: {reason}"))
            }
            error => Self::Failed(error.to_string()),
        }
    }
}

pub(super) struct ViewerPage(CdpClient<PipeTransport>);

impl ViewerPage {
    /// Commands go to the browser itself until the page is [attached](Self::attach).
    pub fn new(pipe: PipeTransport) -> Self {
        Self(CdpClient::new(pipe))
    }

    pub fn attach(&mut self) -> Result<(), ViewerError> {
        let deadline = Instant::now() + FIRST_PAGE_TIMEOUT;
        while Instant::now() < deadline {
            let targets =
                self.call("Target.getTargets", json!({ "filter": [{ "type": "page" }] }))?;
            if let Some(id) = targets["targetInfos"][0].get("targetId") {
                let attached =
                    self.call("Target.attachToTarget", json!({ "targetId": id, "flatten": true }))?;
                self.0.session_id = attached["sessionId"].as_str().map(String::from);
                return Ok(());
            }
            self.pause(FIRST_PAGE_POLL_INTERVAL)?;
        }
        Err(ViewerError::Failed("the browser opened no window".into()))
    }

    pub fn call(&mut self, method: &'static str, params: Value) -> Result<Value, ViewerError> {
        Ok(self.0.call(method, params, REPLY_TIMEOUT, drop)?)
    }

    /// Runs a script in the page, and waits for its promise. Gives the result as a remote object.
    pub fn evaluate(&mut self, script: &str) -> Result<Value, ViewerError> {
        let mut reply =
            self.call("Runtime.evaluate", json!({ "expression": script, "awaitPromise": true }))?;
        if reply.get("exceptionDetails").is_none() {
            return Ok(reply["result"].take());
        }
        let stack = reply["result"]["description"].as_str().unwrap_or_default();
        Err(ViewerError::Failed(stack.lines().next().unwrap_or("a script failed").into()))
    }

    pub fn navigate(&mut self, url: &str) -> Result<(), ViewerError> {
        match self.call("Page.navigate", json!({ "url": url }))?["errorText"].as_str() {
            Some(reason) => Err(ViewerError::Failed(format!("the page did not load: {reason}"))),
            None => Ok(()),
        }
    }

    /// Sleeps, but fails at once if the page or the browser goes.
    pub fn pause(&mut self, time: Duration) -> Result<(), ViewerError> {
        let deadline = Instant::now() + time;
        while Instant::now() < deadline {
            self.0.receive()?;
        }
        Ok(())
    }

    /// It does not wait for the browser to exit.
    pub fn close_browser(&mut self) {
        self.0.session_id = None;
        _ = self.0.send("Browser.close", json!({}));
    }
}
