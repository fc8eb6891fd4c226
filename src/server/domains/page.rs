//! As much of a page as Puppeteer and Playwright need before they will trace one.

use serde_json::json;

use super::{ACKNOWLEDGE, Handler::Now, Method, Reply, done};
use crate::{
    event::clock,
    server::{access::Access::Client, connection::Call},
};

pub(super) const METHODS: &[Method] = &[
    ("Page.getFrameTree", Client, Now(get_frame_tree)),
    ("Page.setLifecycleEventsEnabled", Client, ACKNOWLEDGE),
    ("Page.addScriptToEvaluateOnNewDocument", Client, ACKNOWLEDGE),
    ("Runtime.enable", Client, Now(enable_runtime)),
    ("Runtime.runIfWaitingForDebugger", Client, ACKNOWLEDGE),
    ("Emulation.setDeviceMetricsOverride", Client, ACKNOWLEDGE),
    ("Emulation.setTouchEmulationEnabled", Client, ACKNOWLEDGE),
    ("Emulation.setFocusEmulationEnabled", Client, ACKNOWLEDGE),
    ("Emulation.setEmulatedMedia", Client, ACKNOWLEDGE),
    ("Overlay.enable", Client, Now(enable_overlay)),
    ("Performance.getMetrics", Client, Now(get_metrics)),
];

fn get_frame_tree(call: &mut Call) -> Reply {
    let target = &call.attachment().target;
    let frame = json!({ "id": target.id(), "loaderId": target.id(), "url": target.url() });
    Ok(json!({ "frameTree": { "frame": frame } }))
}

/// Announces a context, so that `page.evaluate()` fails at once instead of waiting for one.
fn enable_runtime(call: &mut Call) -> Reply {
    let frame = call.attachment().target.id();
    let context = json!({
        "id": 1,
        "uniqueId": frame,
        "origin": "",
        "name": "",
        "auxData": { "isDefault": true, "frameId": frame },
    });
    call.connection.emit(
        &call.attachment_id,
        "Runtime.executionContextCreated",
        json!({ "context": context }),
    );
    done()
}

/// Only DevTools itself highlights a page's elements. Its `Origin` would not do to recognise it by,
/// since it sends none when chrome://inspect opens it.
fn enable_overlay(call: &mut Call) -> Reply {
    call.attachment().is_devtools = true;
    done()
}

fn get_metrics(_: &mut Call) -> Reply {
    let seconds = clock::monotonic_ns() as f64 / 1e9;
    Ok(json!({ "metrics": [{ "name": "Timestamp", "value": seconds }] }))
}
