//! As much of the `Debugger` domain as it takes to show source files.
//!
//! Each file that the attachment's latest trace names, and that the client may read, poses as a
//! script. A client asks for a script by its id, and so can never name a path.

use std::sync::Arc;

use serde_json::json;
use tokio::task::spawn_blocking;

use super::{
    Handler::{Later, Now},
    MethodEntry, Reply, done,
    page::MAIN_CONTEXT_ID,
};
use crate::{
    bounded::Permit,
    model::Trace,
    panel::SourceFiles,
    server::{
        access::Access::Client,
        connection::MethodCall,
        error::{Error, Result},
    },
};

pub(super) const METHODS: &[MethodEntry] = &[
    ("Debugger.enable", Client, Now(enable)),
    ("Debugger.disable", Client, Now(disable)),
    ("Debugger.getScriptSource", Client, Later(|call| Box::pin(get_script_source(call)))),
];

#[derive(Default)]
pub(in crate::server) struct DebuggerState {
    is_enabled: bool,
    pub files: Arc<SourceFiles>,
    _memory: Permit,
}

fn enable(call: &mut MethodCall) -> Reply {
    if !std::mem::replace(&mut call.attachment().debugger.is_enabled, true) {
        announce_scripts(call);
    }
    Ok(json!({ "debuggerId": call.attachment().target.id() }))
}

fn disable(call: &mut MethodCall) -> Reply {
    call.attachment().debugger.is_enabled = false;
    done()
}

/// Makes scripts of the files that a finished trace names.
pub(super) async fn take_sources_of(trace: &Trace, call: &mut MethodCall<'_>) -> Result<()> {
    let folders = call.connection.source_dirs();
    if folders.is_empty() {
        return Ok(());
    }
    let trace = trace.clone();
    let files = spawn_blocking(move || SourceFiles::find(&trace, &folders)).await?;
    // Where memory is short, the trace matters more than its sources.
    let Ok(_memory) = call.connection.table_bytes.take(files.bytes()) else { return Ok(()) };
    let state = &mut call.attachment().debugger;
    *state = DebuggerState { is_enabled: state.is_enabled, files: Arc::new(files), _memory };
    if state.is_enabled {
        announce_scripts(call);
    }
    Ok(())
}

fn announce_scripts(call: &mut MethodCall) {
    let attachment = call.attachment();
    let is_devtools = attachment.is_devtools;
    let context = json!({ "isDefault": true, "frameId": attachment.target.id() });
    for (id, file) in &attachment.debugger.files.clone().by_script_id {
        let script = json!({
            "scriptId": id.to_string(),
            "url": if is_devtools { file.panel_url() } else { file.file_url() },
            "startLine": 0,
            "startColumn": 0,
            // The file is not read until it is asked for.
            "endLine": i32::MAX,
            "endColumn": 0,
            "executionContextId": MAIN_CONTEXT_ID,
            "executionContextAuxData": context,
            "hash": "",
        });
        call.emit("Debugger.scriptParsed", script);
    }
}

async fn get_script_source(call: &mut MethodCall<'_>) -> Reply {
    let id: String = call.params.required("scriptId")?;
    let files = &call.attachment().debugger.files.by_script_id;
    let file = id.parse().ok().and_then(|id| files.get(&id));
    let path = file.ok_or_else(|| Error::server(format!("No script for id: {id}")))?.path.clone();
    let folders = call.connection.source_dirs();
    let read = move || {
        folders.read(&path).map_err(|error| format!("Cannot read {}: {error}", path.display()))
    };
    Ok(json!({ "scriptSource": spawn_blocking(read).await?.map_err(Error::server)? }))
}
