//! As much of a page as stock clients need in order to trace one, and never to wait in vain.
//!
//! A client waits for a context before it evaluates a script, and for the load event after it
//! navigates. It gets both at once, so an evaluation fails at once and a reload does nothing.

use serde_json::{Value, json};

use super::{ACKNOWLEDGE, Handler::Now, MethodEntry, Reply, done, timestamp};
use crate::server::{access::Access::Client, connection::MethodCall, error::Error, pages::new_id};

pub(super) const METHODS: &[MethodEntry] = &[
    ("Page.getFrameTree", Client, Now(get_frame_tree)),
    ("Page.navigate", Client, Now(navigate)),
    ("Page.reload", Client, Now(reload)),
    ("Page.createIsolatedWorld", Client, Now(create_isolated_world)),
    ("Page.setLifecycleEventsEnabled", Client, Now(set_lifecycle_events_enabled)),
    ("Page.addScriptToEvaluateOnNewDocument", Client, ACKNOWLEDGE),
    ("Runtime.enable", Client, Now(enable_runtime)),
    ("Runtime.evaluate", Client, Now(throw)),
    ("Runtime.callFunctionOn", Client, Now(throw)),
    ("Runtime.runIfWaitingForDebugger", Client, ACKNOWLEDGE),
    ("Emulation.setDeviceMetricsOverride", Client, ACKNOWLEDGE),
    ("Emulation.setTouchEmulationEnabled", Client, ACKNOWLEDGE),
    ("Emulation.setFocusEmulationEnabled", Client, ACKNOWLEDGE),
    ("Emulation.setEmulatedMedia", Client, ACKNOWLEDGE),
    ("Overlay.enable", Client, Now(enable_overlay)),
];

pub(super) const MAIN_CONTEXT_ID: u32 = 1;
/// Clients go there before they record a page's load.
const BLANK_URL: &str = "about:blank";
const NO_JAVASCRIPT: &str =
    "Error: This target is a program and not a browser, so a JavaScript engine wasn't found";
const LIFECYCLE: [&str; 5] =
    ["init", "DOMContentLoaded", "load", "networkAlmostIdle", "networkIdle"];

#[derive(Default)]
pub(in crate::server) struct PageState {
    is_blank: bool,
    /// Of the latest navigation.
    loader_id: Option<String>,
    isolated_world_count: u32,
}

fn frame(call: &mut MethodCall) -> Value {
    let attachment = call.attachment();
    let id = attachment.target.id();
    let url = if attachment.page.is_blank { BLANK_URL.into() } else { attachment.target.url() };
    json!({ "id": id, "loaderId": attachment.page.loader_id.as_ref().unwrap_or(&id), "url": url })
}

fn get_frame_tree(call: &mut MethodCall) -> Reply {
    Ok(json!({ "frameTree": { "frame": frame(call) } }))
}

fn navigate(call: &mut MethodCall) -> Reply {
    let url: String = call.params.required("url")?;
    let own_url = call.attachment().target.url();
    if url != BLANK_URL && url != own_url {
        return Err(Error::server(format!(
            "This target is a program and not a browser, so it can go only to {own_url} and {BLANK_URL}"
        )));
    }
    call.attachment().page.is_blank = url == BLANK_URL;
    reload(call)?;
    let frame = frame(call);
    Ok(json!({ "frameId": frame["id"], "loaderId": frame["loaderId"] }))
}

fn reload(call: &mut MethodCall) -> Reply {
    call.attachment().page.loader_id = Some(new_id());
    let frame = frame(call);
    call.emit("Page.frameNavigated", json!({ "frame": frame, "type": "Navigation" }));
    emit_lifecycle(call);
    call.emit("Page.domContentEventFired", json!({ "timestamp": timestamp() }));
    call.emit("Page.loadEventFired", json!({ "timestamp": timestamp() }));
    done()
}

fn set_lifecycle_events_enabled(call: &mut MethodCall) -> Reply {
    if call.params.flag("enabled")? {
        emit_lifecycle(call);
    }
    done()
}

fn emit_lifecycle(call: &mut MethodCall) {
    let frame = frame(call);
    for name in LIFECYCLE {
        let event = json!({
            "frameId": frame["id"],
            "loaderId": frame["loaderId"],
            "name": name,
            "timestamp": timestamp(),
        });
        call.emit("Page.lifecycleEvent", event);
    }
}

fn enable_runtime(call: &mut MethodCall) -> Reply {
    announce_context(call, MAIN_CONTEXT_ID, "");
    done()
}

/// Playwright retries after an error of the protocol, but gives up after an exception.
fn throw(_: &mut MethodCall) -> Reply {
    let error = json!({ "type": "object", "subtype": "error", "className": "Error", "description": NO_JAVASCRIPT });
    let details = json!({ "exceptionId": 1, "text": "Uncaught", "lineNumber": 0, "columnNumber": 0, "exception": error });
    Ok(json!({ "result": error, "exceptionDetails": details }))
}

fn create_isolated_world(call: &mut MethodCall) -> Reply {
    let name: Option<String> = call.params.optional("worldName")?;
    let count = &mut call.attachment().page.isolated_world_count;
    *count = count.saturating_add(1);
    let id = count.saturating_add(MAIN_CONTEXT_ID);
    announce_context(call, id, &name.unwrap_or_default());
    Ok(json!({ "executionContextId": id }))
}

fn announce_context(call: &mut MethodCall, id: u32, name: &str) {
    let frame_id = call.attachment().target.id();
    let context = json!({
        "id": id,
        "uniqueId": format!("{frame_id}.{id}"),
        "origin": "",
        "name": name,
        "auxData": { "isDefault": id == MAIN_CONTEXT_ID, "frameId": frame_id },
    });
    call.emit("Runtime.executionContextCreated", json!({ "context": context }));
}

/// Only DevTools itself highlights a page's elements. Its `Origin` would not do to recognise it by,
/// since it sends none when chrome://inspect opens it.
fn enable_overlay(call: &mut MethodCall) -> Reply {
    call.attachment().is_devtools = true;
    done()
}
