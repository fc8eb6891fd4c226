//! A connection to a browser, to Node or to a daemon, which serves one trace.

use std::{
    borrow::Cow,
    io::ErrorKind,
    time::{Duration, Instant},
};

use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use tokio_tungstenite::tungstenite;

use super::{
    address::CONNECT_TIMEOUT,
    node,
    origin::{Origin, Socket},
};
use crate::{
    collector::{Refusal, RefusalKind},
    event::category_filter::{DEVTOOLS_TIMELINE, Lists},
    model::Sample,
    model::page::NETWORK_LOG,
    sources::relay::TraceRequest,
};

/// Chromium itself waits five seconds for a renderer that is stuck.
pub(super) const REPLY_TIMEOUT: Duration = Duration::from_secs(10);

/// What the Performance panel needs in order to show a page, and what we need to link its requests.
const PAGE_CATEGORIES: [&str; 12] = [
    "blink.console",
    "blink.user_timing",
    "devtools.timeline",
    "disabled-by-default-devtools.timeline",
    "disabled-by-default-devtools.timeline.frame",
    "disabled-by-default-devtools.timeline.stack",
    "disabled-by-default-v8.cpu_profiler",
    "latencyInfo",
    "loading",
    NETWORK_LOG,
    "v8",
    "v8.execute",
];

/// No more than one command with this id is under way at a time.
const COMMAND_ID: u64 = 1;
/// For the commands whose replies are not waited for.
const UNAWAITED_ID: u64 = 2;
const DATA_MESSAGE_START: &str = r#"{"method":"NodeTracing.dataCollected","params":{"value":"#;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Program {
    Chrome,
    Node,
    Daemon,
}

pub(super) enum Incoming<'a> {
    Nothing,
    /// A JSON array.
    Events(Cow<'a, str>),
    /// V8's, as JSON.
    Profile(&'a str),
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
    #[serde(borrow, default)]
    result: Outcome<'a>,
}

#[derive(Default, Deserialize)]
struct Outcome<'a> {
    #[serde(borrow)]
    profile: Option<&'a RawValue>,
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
    is_profiling: bool,
    message: tungstenite::Bytes,
}

impl Upstream {
    pub fn connect(origin: &Origin) -> Result<Self, String> {
        let socket = origin.open()?;
        let mut upstream = Self {
            socket,
            program: Program::Daemon,
            is_profiling: false,
            message: Default::default(),
        };
        if origin.is_debugging_port() {
            let method = "NodeRuntime.notifyWhenWaitingForDisconnect";
            let reply = upstream.call(method, json!({ "enabled": true }), CONNECT_TIMEOUT)?;
            upstream.program = if reply.is_ok() { Program::Node } else { Program::Chrome };
        }
        Ok(upstream)
    }

    pub fn start(mut self, request: &TraceRequest) -> Result<Self, Refusal> {
        let asked = request.filter.to_lists();
        let (method, categories) = match self.program {
            Program::Chrome => ("Tracing.start", spell_out(asked, &PAGE_CATEGORIES)),
            Program::Node => ("NodeTracing.start", spell_out(asked, &node::DEFAULT_CATEGORIES)),
            Program::Daemon => ("Tracing.start", only_spans(asked)),
        };
        let config = json!({
            "includedCategories": categories.included,
            "excludedCategories": categories.excluded,
            "recordMode": if request.keeps_newest { "recordContinuously" } else { "recordUntilFull" },
            "traceBufferSizeInKb": request.buffer_bytes >> 10,
        });
        let mut started =
            self.call(method, json!({ "traceConfig": config }), REPLY_TIMEOUT).flatten();
        if self.program == Program::Node {
            started = started.and_then(|()| self.set_node_going(request.sample_hz));
        }
        started.map(|()| self).map_err(|message| {
            let kind = if message.contains("already") {
                RefusalKind::Busy
            } else {
                RefusalKind::Unreachable
            };
            Refusal { kind, message }
        })
    }

    /// A program that was started with `--inspect-brk` waits for this.
    fn set_node_going(&mut self, sample_hz: Option<u32>) -> Result<(), String> {
        if let Some(hz) = sample_hz {
            let interval = json!({ "interval": 1_000_000 / hz.max(1) });
            self.call("Profiler.enable", json!({}), REPLY_TIMEOUT).flatten()?;
            self.call("Profiler.setSamplingInterval", interval, REPLY_TIMEOUT).flatten()?;
            self.call("Profiler.start", json!({}), REPLY_TIMEOUT).flatten()?;
            self.is_profiling = true;
        }
        self.send(UNAWAITED_ID, "Runtime.runIfWaitingForDebugger", json!({}))
    }

    /// Its events follow.
    pub fn stop(&mut self) -> Result<(), String> {
        if self.is_profiling {
            self.send(UNAWAITED_ID, "Profiler.stop", json!({}))?;
        }
        self.send(
            COMMAND_ID,
            if self.program == Program::Node { "NodeTracing.stop" } else { "Tracing.end" },
            json!({}),
        )
    }

    /// Node may report that it is complete before it sends its events. It does send them before
    /// its answer to another command.
    pub fn ask_again(&mut self) -> Result<(), String> {
        self.send(COMMAND_ID, "NodeTracing.getCategories", json!({}))
    }

    fn send(&mut self, id: u64, method: &str, params: Value) -> Result<(), String> {
        let command = json!({ "id": id, "method": method, "params": params });
        self.socket.send(command.to_string().into()).map_err(|error| error.to_string())
    }

    /// The inner error is the upstream's own.
    fn call(
        &mut self,
        method: &str,
        params: Value,
        timeout: Duration,
    ) -> Result<Result<(), String>, String> {
        self.send(COMMAND_ID, method, params)?;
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
        let Message { id, method, error, params, result } =
            match serde_json::from_slice(&self.message) {
                Ok(message) => message,
                Err(_) if let Some(events) = node_events_in(&self.message) => {
                    return Ok(Incoming::Events(node::escape_names(events).into()));
                }
                Err(error) => return Err(format!("it sent something that is not CDP: {error}")),
            };
        Ok(match method.and_then(|method| method.split_once('.')).map(|(_, name)| name) {
            _ if let Some(profile) = result.profile => Incoming::Profile(profile.get()),
            _ if id == Some(COMMAND_ID) => {
                Incoming::Reply(error.map_or(Ok(()), |error| {
                    Err(error["message"].as_str().unwrap_or_default().into())
                }))
            }
            Some("dataCollected") => {
                Incoming::Events(params.value.map_or("[]", RawValue::get).into())
            }
            Some("tracingComplete") => Incoming::Complete { has_losses: params.data_loss_occurred },
            Some("waitingForDisconnect") => Incoming::Exiting,
            _ => Incoming::Nothing,
        })
    }
}

/// Gives the array of a message that need not be JSON.
fn node_events_in(message: &[u8]) -> Option<&str> {
    let from_array = str::from_utf8(message).ok()?.strip_prefix(DATA_MESSAGE_START)?;
    Some(&from_array[..=from_array.rfind(']')?])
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
