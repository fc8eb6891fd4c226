//! A connection to a browser, to Node or to a daemon, which serves one trace.

use std::{
    io::ErrorKind,
    time::{Duration, Instant},
};

use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{
    address::CONNECT_TIMEOUT,
    origin::{Origin, Socket},
};
use crate::{
    collector::{Refusal, RefusalKind},
    event::category_filter::{DEVTOOLS_TIMELINE, Lists},
    model::Sample,
};

/// Chromium itself waits five seconds for a renderer that is stuck.
pub(super) const REPLY_TIMEOUT: Duration = Duration::from_secs(10);

/// What the Performance panel needs in order to show a page.
const PAGE_CATEGORIES: [&str; 11] = [
    "blink.console",
    "blink.user_timing",
    "devtools.timeline",
    "disabled-by-default-devtools.timeline",
    "disabled-by-default-devtools.timeline.frame",
    "disabled-by-default-devtools.timeline.stack",
    "disabled-by-default-v8.cpu_profiler",
    "latencyInfo",
    "loading",
    "v8",
    "v8.execute",
];
const NODE_CATEGORIES: [&str; 2] = ["node", "v8"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Program {
    Chrome,
    Node,
    Daemon,
}

pub(super) struct TraceRequest {
    pub categories: Lists,
    pub keeps_newest: bool,
    pub buffer_bytes: usize,
}

pub(super) enum Incoming<'a> {
    Nothing,
    /// A JSON array.
    Events(&'a str),
    Complete {
        has_losses: bool,
    },
    /// Node has finished, and waits for us to let go.
    Exiting,
    Reply(Result<(), String>),
}

#[derive(Deserialize)]
struct Message<'a> {
    id: Option<u64>,
    method: Option<&'a str>,
    error: Option<Value>,
    #[serde(borrow, default)]
    params: Params<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Params<'a> {
    #[serde(borrow)]
    value: Option<&'a RawValue>,
    data_loss_occurred: bool,
}

pub(super) struct Upstream {
    socket: Socket,
    pub program: Program,
    message: tungstenite::Bytes,
}

impl Upstream {
    pub fn connect(origin: &Origin) -> Result<Self, String> {
        let socket = origin.open()?;
        let mut upstream = Self { socket, program: Program::Daemon, message: Default::default() };
        if origin.is_debugging_port() {
            let method = "NodeRuntime.notifyWhenWaitingForDisconnect";
            let reply = upstream.call(method, json!({ "enabled": true }), CONNECT_TIMEOUT)?;
            upstream.program = if reply.is_ok() { Program::Node } else { Program::Chrome };
        }
        Ok(upstream)
    }

    pub fn start(&mut self, request: TraceRequest) -> Result<(), Refusal> {
        let (method, categories) = match self.program {
            Program::Chrome => ("Tracing.start", spell_out(request.categories, &PAGE_CATEGORIES)),
            Program::Node => ("NodeTracing.start", spell_out(request.categories, &NODE_CATEGORIES)),
            Program::Daemon => ("Tracing.start", only_spans(request.categories)),
        };
        let config = json!({
            "includedCategories": categories.included,
            "excludedCategories": categories.excluded,
            "recordMode": if request.keeps_newest { "recordContinuously" } else { "recordUntilFull" },
            "traceBufferSizeInKb": request.buffer_bytes >> 10,
        });
        let reply = self.call(method, json!({ "traceConfig": config }), REPLY_TIMEOUT);
        reply.and_then(|reply| reply).map_err(|message| {
            let kind = if message.contains("already") {
                RefusalKind::Busy
            } else {
                RefusalKind::Unreachable
            };
            Refusal { kind, message }
        })
    }

    /// Its events follow.
    pub fn stop(&mut self) -> Result<(), String> {
        self.send(
            if self.program == Program::Node { "NodeTracing.stop" } else { "Tracing.end" },
            json!({}),
        )
    }

    /// Node may report that it is complete before it sends its events. It does send them before
    /// its answer to another command.
    pub fn ask_again(&mut self) -> Result<(), String> {
        self.send("NodeTracing.getCategories", json!({}))
    }

    fn send(&mut self, method: &str, params: Value) -> Result<(), String> {
        let command = json!({ "id": 1, "method": method, "params": params });
        self.socket.send(command.to_string().into()).map_err(|error| error.to_string())
    }

    /// The inner error is the upstream's own.
    fn call(
        &mut self,
        method: &str,
        params: Value,
        timeout: Duration,
    ) -> Result<Result<(), String>, String> {
        self.send(method, params)?;
        let asked = Instant::now();
        while asked.elapsed() < timeout {
            if let Incoming::Reply(reply) = self.poll()? {
                return Ok(reply);
            }
        }
        Err("it does not answer".into())
    }

    /// Waits only for a moment.
    pub fn poll(&mut self) -> Result<Incoming<'_>, String> {
        self.message = match self.socket.read() {
            Err(tungstenite::Error::Io(error))
                if matches!(
                    error.kind(),
                    ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted
                ) =>
            {
                return Ok(Incoming::Nothing);
            }
            Ok(message @ tungstenite::Message::Text(_)) => message.into_data(),
            Ok(_) => return Ok(Incoming::Nothing),
            Err(error) => return Err(error.to_string()),
        };
        let Message { id, method, error, params } = serde_json::from_slice(&self.message)
            .map_err(|error| format!("it sent something that is not CDP: {error}"))?;
        Ok(match method.and_then(|it| it.split_once('.')).map(|(_, name)| name) {
            _ if id.is_some() => Incoming::Reply(
                error.map_or(Ok(()), |it| Err(it["message"].as_str().unwrap_or_default().into())),
            ),
            Some("dataCollected") => Incoming::Events(params.value.map_or("[]", RawValue::get)),
            Some("tracingComplete") => Incoming::Complete { has_losses: params.data_loss_occurred },
            Some("waitingForDisconnect") => Incoming::Exiting,
            _ => Incoming::Nothing,
        })
    }
}

/// Puts `defaults` in place of `*`, and excludes all that is not named.
fn spell_out(Lists { mut included, excluded }: Lists, defaults: &[&str]) -> Lists {
    if let Some(star) = included.iter().position(|entry| entry == "*") {
        let defaults = defaults.iter().map(|&category| category.to_owned());
        included.splice(star..=star, defaults.filter(|category| !excluded.contains(category)));
    }
    // To Chromium an empty list means everything, and to Node it is an error.
    included.push("__metadata".into());
    Lists { included, excluded: vec!["*".into()] }
}

/// The session that asks takes samples itself, and chooses the flavour of its own output.
fn only_spans(mut categories: Lists) -> Lists {
    categories.included.retain(|entry| entry != Sample::CATEGORY && entry != DEVTOOLS_TIMELINE);
    if !categories.included.iter().any(|entry| entry == "*") {
        categories.excluded.push("*".into());
    }
    categories
}
