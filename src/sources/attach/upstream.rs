//! A connection to a browser, to Node or to a daemon, which serves one trace.

use std::time::Duration;

use serde_json::{Value, json};

use super::{
    address::CONNECT_TIMEOUT,
    error::UpstreamError,
    node,
    origin::{UpstreamClient, UpstreamOrigin},
    payload::JsonText,
};
use crate::{
    cdp_client::CdpError,
    event::category_filter::{DEVTOOLS_TIMELINE, Lists, METADATA},
    model::{Sample, page, page::NETWORK_LOG},
    sources::relay::TraceRequest,
};

/// Chromium itself waits five seconds for a renderer that is stuck.
pub(super) const REPLY_TIMEOUT: Duration = Duration::from_secs(10);

/// What the Performance panel needs in order to show a page, and what we need to link its requests.
const PAGE_CATEGORIES: [&str; 12] = [
    page::CONSOLE_TIMERS,
    page::USER_TIMING,
    DEVTOOLS_TIMELINE,
    "disabled-by-default-devtools.timeline",
    "disabled-by-default-devtools.timeline.frame",
    "disabled-by-default-devtools.timeline.stack",
    Sample::CATEGORY,
    "latencyInfo",
    "loading",
    NETWORK_LOG,
    "v8",
    "v8.execute",
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum UpstreamKind {
    Chrome,
    Node,
    Daemon,
}

pub(super) enum Incoming {
    Nothing,
    /// An array.
    Events(JsonText),
    /// V8's.
    Profile(JsonText),
    Complete {
        has_losses: bool,
    },
    /// Node has finished, and waits for us to let go.
    Exiting,
    /// It has carried out [`Upstream::stop`] or [`Upstream::ask_again`].
    Reply,
}

pub(super) struct Upstream {
    client: UpstreamClient,
    pub kind: UpstreamKind,
    is_profiling: bool,
    /// The id and the method of the command whose reply is to come among the events.
    awaited: Option<(i64, &'static str)>,
}

impl Upstream {
    pub fn connect(origin: &UpstreamOrigin) -> Result<Self, UpstreamError> {
        let mut client = origin.open()?;
        let kind = if origin.is_debugging_port() {
            let method = "NodeRuntime.notifyWhenWaitingForDisconnect";
            match client.call(method, json!({ "enabled": true }), CONNECT_TIMEOUT, drop) {
                Ok(_) => UpstreamKind::Node,
                Err(CdpError::Refused { .. }) => UpstreamKind::Chrome,
                Err(error) => return Err(error.into()),
            }
        } else {
            UpstreamKind::Daemon
        };
        Ok(Self { client, kind, is_profiling: false, awaited: None })
    }

    pub fn start(mut self, request: &TraceRequest) -> Result<Self, UpstreamError> {
        let asked = request.filter.to_lists();
        let (method, categories) = match self.kind {
            UpstreamKind::Chrome => ("Tracing.start", spell_out(asked, &PAGE_CATEGORIES)),
            UpstreamKind::Node => {
                ("NodeTracing.start", spell_out(asked, &node::DEFAULT_CATEGORIES))
            }
            UpstreamKind::Daemon => ("Tracing.start", only_spans(asked)),
        };
        let config = json!({
            "includedCategories": categories.included,
            "excludedCategories": categories.excluded,
            "recordMode": if request.keeps_newest { "recordContinuously" } else { "recordUntilFull" },
            "traceBufferSizeInKb": request.buffer_bytes >> 10,
        });
        self.call(method, json!({ "traceConfig": config }))?;
        if self.kind == UpstreamKind::Node {
            self.set_node_going(request.sample_hz)?;
        }
        Ok(self)
    }

    /// A program that was started with `--inspect-brk` waits for this.
    fn set_node_going(&mut self, sample_hz: Option<u32>) -> Result<(), CdpError> {
        if let Some(hz) = sample_hz {
            self.call("Profiler.enable", json!({}))?;
            self.call(
                "Profiler.setSamplingInterval",
                json!({ "interval": 1_000_000 / hz.max(1) }),
            )?;
            self.call("Profiler.start", json!({}))?;
            self.is_profiling = true;
        }
        self.client.send("Runtime.runIfWaitingForDebugger", json!({})).map(drop)
    }

    /// Its events follow.
    pub fn stop(&mut self) -> Result<(), CdpError> {
        if self.is_profiling {
            self.client.send("Profiler.stop", json!({}))?;
        }
        self.ask(if self.kind == UpstreamKind::Node { "NodeTracing.stop" } else { "Tracing.end" })
    }

    /// Node may report that it is complete before it sends its events. It does send them before
    /// its answer to another command.
    pub fn ask_again(&mut self) -> Result<(), CdpError> {
        self.ask("NodeTracing.getCategories")
    }

    fn ask(&mut self, method: &'static str) -> Result<(), CdpError> {
        self.awaited = Some((self.client.send(method, json!({}))?, method));
        Ok(())
    }

    fn call(&mut self, method: &'static str, params: Value) -> Result<(), CdpError> {
        self.client.call(method, params, REPLY_TIMEOUT, drop).map(drop)
    }

    /// Waits only for a moment.
    pub fn poll(&mut self) -> Result<Incoming, CdpError> {
        let Some(message) = self.client.receive()? else { return Ok(Incoming::Nothing) };
        if let Some((_, method)) = self.awaited.take_if(|(id, _)| message.answers(*id)) {
            return message.into_result(method).map(|_| Incoming::Reply);
        }
        let params = message.params;
        Ok(match message.method.split_once('.').map(|(_, name)| name) {
            Some("dataCollected") => params.value.map_or(Incoming::Nothing, Incoming::Events),
            Some("tracingComplete") => Incoming::Complete { has_losses: params.data_loss_occurred },
            Some("waitingForDisconnect") => Incoming::Exiting,
            _ => message.result.profile.map_or(Incoming::Nothing, Incoming::Profile),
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
    included.push(METADATA.into());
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
