//! Starts and ends the browser's trace, between the test's own messages.
//!
//! A browser runs one trace at a time. So when the test starts its own, as Lighthouse does, ours ends. The test's
//! is given our categories too, and is copied as the test reads it. Then ours begins again.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use tokio::{sync::Mutex, time};

use super::{
    screenshots,
    session::{KeeperSession, TIMEOUT},
};
use crate::{
    cdp_client::{CdpError, CdpMessage},
    model::page,
    os::{child, signals, socket::Stream},
    sources::browsers::reports::{self, KeeperReport},
};

/// Only what is filled takes memory.
const BUFFER_KB: u32 = 2 << 20;
const READ_BYTES: usize = 4 << 20;
/// How long the end of a trace may take before each further renderer is killed.
const PATIENCE: Duration = Duration::from_millis(10);
/// The script with which Playwright copies a page for its own trace has this in its name.
const PLAYWRIGHT_SNAPSHOTS: &str = "__playwright_snapshot_streamer";

pub(super) struct KeeperTracer {
    pub session: Arc<KeeperSession>,
    recorder: Option<Stream>,
    categories: Vec<String>,
    /// Whoever holds it holds up the test's messages.
    state: Mutex<TracerState>,
    is_finished: AtomicBool,
    has_killed_renderers: AtomicBool,
}

#[derive(Default)]
struct TracerState {
    is_ours_running: bool,
    file_count: u32,
    tests_trace: Option<TestsTrace>,
}

/// It is kept until the test has read it all.
#[derive(Default)]
struct TestsTrace {
    file: u32,
    stream: Value,
    /// The id and the session of the command that started it, or later of its latest `IO.read`.
    awaited_reply: (Option<i64>, Option<String>),
}

impl KeeperTracer {
    pub fn new(
        session: Arc<KeeperSession>,
        recorder: Option<Stream>,
        categories: Option<Vec<String>>,
    ) -> Self {
        let is_finished = categories.is_none().into();
        Self {
            session,
            recorder,
            categories: categories.unwrap_or_default(),
            state: Mutex::default(),
            is_finished,
            has_killed_renderers: false.into(),
        }
    }

    pub fn report(&self, report: &KeeperReport) {
        if let Some(recorder) = &self.recorder {
            _ = reports::send(recorder, report);
        }
    }

    fn report_bytes(&self, file: u32, bytes: &[u8]) {
        for piece in bytes.chunks(READ_BYTES) {
            self.report(&KeeperReport::Bytes { file, bytes: piece.into() });
        }
    }

    fn report_failure(&self, outcome: Result<(), CdpError>) {
        if let Err(error) = outcome {
            self.report(&KeeperReport::Lost(error.to_string()));
        }
    }

    /// Call it before any of the test's messages is passed on.
    pub async fn begin(self: &Arc<Self>) {
        let mut state = self.state.lock().await;
        if self.is_finished.load(Relaxed) {
            return;
        }
        self.report_failure(
            async {
                self.session.attach().await?;
                self.start(&mut state).await
            }
            .await,
        );
        if self.categories.iter().any(|name| name == page::SCREENSHOTS) {
            let tracer = self.clone();
            tokio::spawn(screenshots::take(self.session.clone(), move |report| {
                tracer.report(report)
            }));
        }
    }

    /// With `is_closing`, the browser's pages are no longer needed.
    pub async fn finish(&self, is_closing: bool) {
        let mut state = self.state.lock().await;
        if self.is_finished.load(Relaxed) {
            return;
        }
        self.report_failure(self.end(&mut state, is_closing).await);
        if state.tests_trace.take().is_some() {
            self.report(&KeeperReport::Lost(
                "its test began a trace of its own, and did not read that".into(),
            ));
        }
        self.is_finished.store(true, Relaxed);
        self.report(&KeeperReport::Finished);
    }

    pub fn note_exit(&self) {
        // A browser that never started has shown no page.
        let was_idle = self.state.try_lock().is_ok_and(|state| state.file_count == 0);
        if !self.is_finished.swap(true, Relaxed) {
            if !was_idle {
                self.report(&KeeperReport::Lost(
                    "it crashed, or its last window was closed".into(),
                ));
            }
            self.report(&KeeperReport::Finished);
        }
    }

    async fn start(&self, state: &mut TracerState) -> Result<(), CdpError> {
        let config = json!({ "includedCategories": self.categories, "excludedCategories": ["*"], "traceBufferSizeInKb": BUFFER_KB });
        let params = json!({ "traceConfig": config, "transferMode": "ReturnAsStream", "streamFormat": "proto" });
        state.file_count += 1;
        self.session.call("Tracing.start", params).await?;
        state.is_ours_running = true;
        Ok(())
    }

    async fn end(&self, state: &mut TracerState, is_closing: bool) -> Result<(), CdpError> {
        if !std::mem::take(&mut state.is_ours_running) {
            return Ok(());
        }
        let mut events = self.session.events();
        self.session.call("Tracing.end", json!({})).await?;
        let completion = async {
            loop {
                if let Ok(event) = events.recv().await
                    && event.method == "Tracing.tracingComplete"
                {
                    return event;
                }
            }
        };
        let completion = tokio::select! {
            completion = time::timeout(TIMEOUT, completion) => completion.map_err(|_| CdpError::Unanswered("Tracing.end"))?,
            never = self.kill_renderers(), if is_closing => never,
        };
        let params = json!({ "handle": completion.params["stream"], "size": READ_BYTES });
        while !self
            .copy_piece(state.file_count, &self.session.call("IO.read", params.clone()).await?)
        {
        }
        self.session.call("IO.close", params).await.map(drop)
    }

    /// A renderer that began during the trace often never says that it has stopped, and Chromium then waits five
    /// seconds for it. Its death is as good as an answer, and loses none of its events. The newest is most
    /// often the one, and is a spare that shows no page.
    async fn kill_renderers<Never>(&self) -> Never {
        time::sleep(PATIENCE).await;
        let reply =
            self.session.call("SystemInfo.getProcessInfo", json!({})).await.unwrap_or_default();
        let processes = reply["processInfo"].as_array().into_iter().flatten();
        let renderers = processes.filter(|process| process["type"] == "renderer");
        let mut pids: Vec<_> =
            renderers.filter_map(|it| u32::try_from(it["id"].as_i64()?).ok()).collect();
        pids.sort_unstable();
        self.has_killed_renderers.store(true, Relaxed);
        for pid in pids.into_iter().rev() {
            child::send(pid, signals::KILL);
            time::sleep(PATIENCE).await;
        }
        std::future::pending().await
    }

    /// Takes a result of `IO.read`, and returns whether it was the last.
    fn copy_piece(&self, file: u32, piece: &Value) -> bool {
        let data = piece["data"].as_str().unwrap_or_default();
        match piece["base64Encoded"].as_bool() {
            Some(true) => {
                self.report_bytes(file, &BASE64_STANDARD.decode(data).unwrap_or_default())
            }
            _ => self.report_bytes(file, data.as_bytes()),
        }
        piece["eof"] != false
    }

    /// Takes a command of the test's, and gives what is to be sent instead, if it must differ.
    pub async fn before_command(&self, text: &str) -> Option<String> {
        if text.contains(PLAYWRIGHT_SNAPSHOTS) {
            self.report(&KeeperReport::PlaywrightTraces);
        }
        let is_of_interest =
            ["Browser.close", "Tracing.start", "IO.read"].iter().any(|it| text.contains(it));
        if !is_of_interest || self.is_finished.load(Relaxed) {
            return None;
        }
        let command: CdpMessage = serde_json::from_str(text).ok()?;
        if command.method == "Browser.close" {
            self.finish(true).await;
        }
        let mut state = self.state.lock().await;
        let awaited_reply = (command.id, command.session_id);
        match (command.method.as_str(), &mut state.tests_trace) {
            ("IO.read", Some(trace)) if trace.stream == command.params["handle"] => {
                trace.awaited_reply = awaited_reply
            }
            ("Tracing.start", None) => {
                self.report_failure(self.end(&mut state, false).await);
                state.file_count += 1;
                state.tests_trace = Some(TestsTrace {
                    file: state.file_count,
                    awaited_reply,
                    ..TestsTrace::default()
                });
                return self.with_our_categories(text);
            }
            ("Tracing.start", Some(trace)) if !trace.stream.is_null() => {
                self.report_failure(self.end(&mut state, false).await);
                self.report(&KeeperReport::Lost(
                    "its test began a second trace before it had read its first".into(),
                ));
            }
            _ => {}
        }
        None
    }

    /// The network log is not added, since the test's own file would then hold its cookies.
    fn with_our_categories(&self, start: &str) -> Option<String> {
        let mut command: Value = serde_json::from_str(start).ok()?;
        let ours = self.categories.iter().filter(|name| *name != page::NETWORK_LOG);
        if let Some(Value::Array(names)) =
            command.pointer_mut("/params/traceConfig/includedCategories")
        {
            names.extend(ours.map(|name| name.as_str().into()));
        } else if let Some(Value::String(names)) = command.pointer_mut("/params/categories") {
            names.extend(ours.map(|name| format!(",{name}")));
        }
        Some(command.to_string())
    }

    /// Takes a message that is on its way to the test, and returns whether it may go on.
    pub async fn before_answer(&self, text: &str) -> bool {
        self.copy_if_of_tests_trace(text).await;
        // The test has closed its browser, and must not hear that a page crashed.
        !(self.has_killed_renderers.load(Relaxed) && text.contains(".targetCrashed\""))
    }

    async fn copy_if_of_tests_trace(&self, text: &str) {
        let mut state = self.state.lock().await;
        let Some(trace) = &mut state.tests_trace else { return };
        let message: CdpMessage = serde_json::from_str(text).unwrap_or_default();
        let is_awaited =
            message.id.is_some() && (message.id, message.session_id) == trace.awaited_reply;
        let (has_ended, is_read) = match message.method.as_str() {
            "Tracing.dataCollected" => {
                let events = message.params["value"].as_array().into_iter().flatten();
                let lines: String = events.map(|event| format!("{event}\n")).collect();
                return self.report_bytes(trace.file, lines.as_bytes());
            }
            "Tracing.tracingComplete" => {
                if message.params["dataLossOccurred"] == true {
                    self.report(&KeeperReport::Lost("its test's own trace lost events".into()));
                }
                trace.stream = message.params["stream"].clone();
                (true, trace.stream.is_null())
            }
            _ if !is_awaited => return,
            _ if trace.stream.is_null() => (message.error.is_some(), message.error.is_some()),
            _ => (false, self.copy_piece(trace.file, &message.result)),
        };
        if is_read {
            state.tests_trace = None;
        }
        if has_ended {
            self.report_failure(self.start(&mut state).await);
        }
    }
}
