//! Has Node load the script that passes on its marks and measures.

use std::{
    env,
    fs::Permissions,
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path,
    process::Command,
};

use tempfile::NamedTempFile;

use crate::{model, server::Context, sources::node_timings::NodeTimings};

/// The part for browsers is in a block, so that its names are its own.
const SCRIPT: &str =
    concat!(include_str!("preload.cjs"), "{\n", include_str!("browsers.cjs"), "}\n");
const PIPE_VARIABLE: &str = "CDP_TRACE_NODE_PIPE";

pub(super) struct NodePreload {
    /// For `NODE_OPTIONS`.
    pub flag: String,
    pub timings: NodeTimings,
}

impl NodePreload {
    pub fn start(context: &Context) -> io::Result<Self> {
        let quoted_path = install_script()?.replace('\\', r"\\").replace('"', r#"\""#);
        let descendants = context.descendants.get().cloned();
        let timings =
            NodeTimings::listen(context.collector.clone(), context.imported_pids(), descendants)?;
        Ok(Self { flag: format!(r#"--require "{quoted_path}""#), timings })
    }

    pub fn apply_to(&self, command: &mut Command) {
        command.env(PIPE_VARIABLE, self.timings.path());
    }
}

/// Node refuses to start if it cannot read the script. A descendant may outlive the recording or
/// become another user, so the file stays, and anyone may read it.
fn install_script() -> io::Result<String> {
    let user = rustix::process::geteuid().as_raw();
    let name = format!("cdp-trace-preload-{user}-{:016x}.cjs", model::hash(SCRIPT));
    let path = path::absolute(env::temp_dir().join(name))?;
    // It is replaced each time, so that a file which someone else has put there is never run.
    let mut file = NamedTempFile::new()?;
    file.write_all(SCRIPT.as_bytes())?;
    file.as_file().set_permissions(Permissions::from_mode(0o644))?;
    file.persist(&path)?;
    path.into_os_string().into_string().map_err(|_| io::Error::other("TMPDIR is not UTF-8"))
}
