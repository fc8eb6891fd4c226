//! Has Node load the script that passes on its marks and measures.
//!
//! Node refuses to start if it cannot read a script that it is told to `--require`. `--import` could
//! carry the script in a URL, but it has the program's own main file run by another loader, which
//! changes the order of its callbacks and breaks hooks such as ts-node's.

use std::{
    env,
    ffi::OsStr,
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::Path,
    process::Command,
};

use super::script_folder::ScriptFolder;
use crate::{server::Context, sources::node_timings::NodeTimings};

/// The part for children is in a block, so that its names are its own.
const SCRIPT: &str =
    concat!(include_str!("preload.cjs"), "{\n", include_str!("children.cjs"), "}\n");
const PIPE_VARIABLE: &str = "CDP_TRACE_NODE_PIPE";
/// With one of these, Node may read only the files that the user has listed.
const PERMISSION_FLAGS: [&str; 2] = ["--permission", "--experimental-permission"];

pub(super) struct NodePreload {
    /// For `NODE_OPTIONS`.
    pub flag: String,
    pub timings: NodeTimings,
    _folder: ScriptFolder,
}

impl NodePreload {
    pub fn start(context: &Context) -> io::Result<Self> {
        let folder = ScriptFolder::create()?;
        let script = folder.path().join("preload.cjs");
        fs::write(&script, SCRIPT)?;
        fs::set_permissions(&script, Permissions::from_mode(0o644))?;
        let descendants = context.descendants.get().cloned();
        let (collector, pids) = (context.collector.clone(), context.imported_pids());
        let timings = NodeTimings::listen(folder.path(), collector, pids, descendants)?;
        Ok(Self { flag: format!("--require {}", quoted(&script)?), timings, _folder: folder })
    }

    pub fn apply_to(&self, command: &mut Command) {
        command.env(PIPE_VARIABLE, self.timings.path());
    }
}

/// Whether the command, or a line that it gives a shell, has Node run under its permission model.
pub(super) fn asks_for_permission_model(command: &Command) -> bool {
    let options = env::var_os(super::NODE_VARIABLE).unwrap_or_default();
    let has_flag = |text: &OsStr| {
        let text = text.to_string_lossy();
        text.split([' ', '\t', '\n', '=', '"', '\'']).any(|word| PERMISSION_FLAGS.contains(&word))
    };
    command.get_args().chain([&*options]).any(has_flag)
}

fn quoted(path: &Path) -> io::Result<String> {
    let text = path.to_str().ok_or_else(|| io::Error::other("TMPDIR is not UTF-8"))?;
    Ok(format!(r#""{}""#, text.replace('\\', r"\\").replace('"', r#"\""#)))
}
