//! Opens the Performance panel in a page, and has it load a trace.

use std::time::{Duration, Instant};

use serde_json::json;

use super::page::{ViewerError, ViewerPage};
use crate::{cli::say, server::Replay};

/// It is the only part that uses the panel's internals, and nothing else depends on it.
const SCRIPT: &str = concat!(include_str!("draw_graphs.js"), include_str!("arrange_panel.js"));
/// Meta on macOS, and Control elsewhere.
const SHORTCUT_KEY: u8 = if cfg!(target_os = "macos") { 4 } else { 2 };
const PRESS_INTERVAL: Duration = Duration::from_millis(100);
const REPLAY_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) fn open_panel(page: &mut ViewerPage, url: &str) -> Result<(), ViewerError> {
    // It is installed in this way so that it comes back when the user reloads the page.
    let source = format!("{{\n{SCRIPT}\nglobalThis.cdpTraceIsReady = preparePanel();\n}}");
    page.call("Page.enable", json!({}))?;
    page.call("Page.addScriptToEvaluateOnNewDocument", json!({ "source": source }))?;
    page.navigate(url)?;
    match page.evaluate("cdpTraceIsReady") {
        Err(ViewerError::Failed(reason)) => {
            say(format_args!(
                "Notice: This browser's DevTools is unfamiliar, so tracks will start collapsed ({reason})"
            ));
            Ok(())
        }
        ready => ready.map(drop),
    }
}

/// Presses Record and then Stop, as a person would, so that the server replays its trace.
///
/// The panel ignores the key while it is loading, starting or stopping. So the key is pressed until
/// the server has seen its effect.
pub(super) fn record(page: &mut ViewerPage, replay: &Replay) -> Result<(), ViewerError> {
    let deadline = Instant::now() + REPLAY_TIMEOUT;
    while !replay.is_delivered() {
        if Instant::now() > deadline {
            say(
                "Notice: The trace has not loaded by itself. Press Record in the panel, and then Stop",
            );
            break;
        }
        for kind in ["rawKeyDown", "keyUp"] {
            let shortcut = json!({
                "type": kind,
                "modifiers": SHORTCUT_KEY,
                "key": "e",
                "code": "KeyE",
                "windowsVirtualKeyCode": b'E',
            });
            page.call("Input.dispatchKeyEvent", shortcut)?;
        }
        page.pause(PRESS_INTERVAL)?;
    }
    Ok(())
}
