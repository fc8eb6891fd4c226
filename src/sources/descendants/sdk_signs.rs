//! Recognises a process that has an OpenTelemetry SDK, before it has exported anything.

use std::{fs, path::Path};

use memchr::memmem;
use procfs::process::Process;

use super::sender::stat_if_running;

/// Python's OTLP exporters load this module of protobuf's.
const PYTHON_PROTOBUF: &str = "/google/_upb/";
/// As much of the name of the thread that exports as the kernel keeps.
const JAVA_THREAD: &str = "BatchSpanProces";

pub(super) fn has_sdk(pid: u32) -> bool {
    let Ok(process) = Process::new(pid.cast_signed()) else { return false };
    let executable = process.exe().unwrap_or_default();
    match executable.file_name().and_then(|name| name.to_str()).unwrap_or_default() {
        // Where our script is preloaded, it also tells of an SDK that the program sets up itself.
        "node" => process.cmdline().is_ok_and(|words| preloads_sdk(&words)),
        "java" => {
            let mut threads = process.tasks().into_iter().flatten().flatten();
            threads.any(|thread| thread.stat().is_ok_and(|stat| stat.comm == JAVA_THREAD))
        }
        name if name.starts_with("python") => {
            process.stat().is_ok_and(|stat| stat.num_threads > 1) && has_python_exporter(pid)
        }
        _ => false,
    }
}

fn preloads_sdk(words: &[String]) -> bool {
    words.iter().any(|word| word.starts_with("@opentelemetry/") && word.ends_with("/register"))
}

/// Modules in pure Python are not mapped, so this looks beside one that is.
fn has_python_exporter(pid: u32) -> bool {
    let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    let maps = String::from_utf8_lossy(&maps);
    let packages =
        maps.lines().find_map(|line| line[line.find('/')?..].split_once(PYTHON_PROTOBUF));
    packages.is_some_and(|(folder, _)| Path::new(folder).join("opentelemetry/exporter").is_dir())
}

/// Whether it was started without a variable that has it export to this URL.
pub(super) fn lacks_endpoint(pid: u32, url: &str) -> bool {
    let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
    let setting = format!("_ENDPOINT={url}");
    // It is empty if the process has ended, or is not ours to inspect.
    let is_known =
        !environment.is_empty() || stat_if_running(pid).is_some_and(|it| it.env_start > Some(0));
    is_known && memmem::find(&environment, setting.as_bytes()).is_none()
}
