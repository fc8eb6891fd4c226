//! Has Node and Python load our scripts, which write to one pipe.
//!
//! Node refuses to start if it cannot read a script that it is told to `--require`. `--import` could
//! carry the script in a URL, but it has the program's own main file run by another loader, which
//! changes the order of its callbacks and breaks hooks such as ts-node's.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs, io,
    path::{Path, PathBuf},
    process::Command,
};

use super::{
    script_folder::ScriptFolder,
    variables::{NODE_VARIABLE, add_flags},
};
use crate::{os::files, server::Context, sources::script_pipe::ScriptPipe};

/// The part for children is in a block, so that its names are its own.
const NODE_SCRIPT: &str =
    concat!(include_str!("preload.cjs"), "{\n", include_str!("children.cjs"), "}\n");
const NODE_MODULES: [(&str, &str); 6] = [
    ("harmlessly.cjs", include_str!("harmlessly.cjs")),
    ("heap.cjs", include_str!("heap.cjs")),
    ("pipe.cjs", include_str!("pipe.cjs")),
    ("reports.cjs", include_str!("reports.cjs")),
    ("span_watch.cjs", include_str!("span_watch.cjs")),
    ("timings.cjs", include_str!("timings.cjs")),
];
const PYTHON_MODULES: [(&str, &str); 5] = [
    ("cdp_trace_pipe.py", include_str!("python/cdp_trace_pipe.py")),
    ("sitecustomize.py", include_str!("python/sitecustomize.py")),
    ("cdp_trace_held_spans.py", include_str!("python/cdp_trace_held_spans.py")),
    ("cdp_trace_imports.py", include_str!("python/cdp_trace_imports.py")),
    ("cdp_trace_pytest.py", include_str!("python/cdp_trace_pytest.py")),
];
/// Playwright adds the reporter that the first names. That is internal to it, so a user may name the second.
const REPORTER_VARIABLES: [&str; 2] = ["PW_TEST_REPORTER", "CDP_TRACE_REPORTER"];
const PYTHON_VARIABLE: &str = "PYTHONPATH";
/// With one of these, Node may read only the files that the user has listed.
const PERMISSION_FLAGS: [&str; 2] = ["--permission", "--experimental-permission"];

pub(super) struct Scripts {
    /// For `NODE_OPTIONS`.
    pub node_flag: String,
    /// Python has nothing to tell unless the command's processes are watched for unsent spans.
    python_folder: Option<PathBuf>,
    reporter: PathBuf,
    pub pipe: ScriptPipe,
    _folder: ScriptFolder,
}

impl Scripts {
    pub fn start(context: &Context) -> io::Result<Self> {
        let folder = ScriptFolder::create()?;
        let node_script = folder.add_file("preload.cjs", NODE_SCRIPT)?;
        for (name, source) in NODE_MODULES {
            folder.add_file(name, source)?;
        }
        let descendants = context.descendants.get().cloned();
        let python_folder = descendants.is_some().then(|| write_python_modules(&folder));
        let (collector, pids) = (context.collector.clone(), context.imported_pids());
        Ok(Self {
            node_flag: require_flag(&node_script)?,
            python_folder: python_folder.transpose()?,
            reporter: folder.add_file("playwright.cjs", include_str!("playwright.cjs"))?,
            pipe: ScriptPipe::listen(folder.path(), collector, pids, descendants)?,
            _folder: folder,
        })
    }

    pub fn apply_to(&self, command: &mut Command) {
        self.pipe.apply_to(command);
        for variable in REPORTER_VARIABLES.into_iter().filter(|name| env::var_os(name).is_none()) {
            command.env(variable, &self.reporter);
        }
        if let Some(folder) = &self.python_folder {
            let mut folders = OsString::from(folder);
            // An empty entry would stand for the working directory.
            if let Some(own) = env::var_os(PYTHON_VARIABLE).filter(|own| !own.is_empty()) {
                folders.extend([files::LIST_SEPARATOR.into(), own]);
            }
            command.env(PYTHON_VARIABLE, folders);
        }
    }
}

/// Python lists the folders that it imports from, so these modules have one of their own.
fn write_python_modules(parent: &ScriptFolder) -> io::Result<PathBuf> {
    let folder = parent.path().join("python");
    fs::create_dir(&folder)?;
    files::set_mode(&folder, 0o755)?;
    for (name, source) in PYTHON_MODULES {
        parent.add_file(&format!("python/{name}"), source)?;
    }
    Ok(folder)
}

/// Whether the command, or a line that it gives a shell, has Node run under its permission model.
pub(super) fn asks_for_permission_model(command: &Command) -> bool {
    let options = env::var_os(NODE_VARIABLE).unwrap_or_default();
    let has_flag = |text: &OsStr| {
        let text = text.to_string_lossy();
        text.split([' ', '\t', '\n', '=', '"', '\'']).any(|word| PERMISSION_FLAGS.contains(&word))
    };
    command.get_args().chain([&*options]).any(has_flag)
}

/// Has every Node of the command load another script first.
pub(in crate::cli::live) fn require_in_node(command: &mut Command, script: &Path) {
    if let (Ok(flag), false) = (require_flag(script), asks_for_permission_model(command)) {
        add_flags(command, NODE_VARIABLE, &flag);
    }
}

fn require_flag(script: &Path) -> io::Result<String> {
    let text = script.to_str().ok_or_else(|| io::Error::other("TMPDIR is not UTF-8"))?;
    Ok(format!(r#"--require "{}""#, text.replace('\\', r"\\").replace('"', r#"\""#)))
}
