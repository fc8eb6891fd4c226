//! Recognises a process that has an OpenTelemetry SDK, before it has exported anything.

use std::path::Path;

use crate::os::process;

/// Python's OTLP exporters load this module of protobuf's.
const PYTHON_PROTOBUF: &str = "/google/_upb/";
/// As much of the name of the thread that exports as the kernel keeps.
const JAVA_THREAD: &str = "BatchSpanProces";

pub(super) fn has_sdk(pid: u32) -> bool {
    let executable = process::executable(pid).unwrap_or_default();
    match executable.file_stem().and_then(|name| name.to_str()).unwrap_or_default() {
        // Where our script is preloaded, it also tells of an SDK that the program sets up itself.
        "node" => preloads_sdk(&process::arguments(pid)),
        "java" => process::thread_names(pid).iter().any(|name| name == JAVA_THREAD),
        name if name.starts_with("python") => {
            process::thread_names(pid).len() > 1 && has_python_exporter(pid)
        }
        _ => false,
    }
}

fn preloads_sdk(words: &[String]) -> bool {
    words.iter().any(|word| word.starts_with("@opentelemetry/") && word.ends_with("/register"))
}

/// Modules in pure Python are not mapped, so this looks beside one that is.
fn has_python_exporter(pid: u32) -> bool {
    let files = process::mapped_files(pid);
    let packages = files.iter().find_map(|file| file.split_once(PYTHON_PROTOBUF));
    packages.is_some_and(|(folder, _)| Path::new(folder).join("opentelemetry/exporter").is_dir())
}

/// Whether it was started without a variable that has it export to this URL.
pub(super) fn lacks_endpoint(pid: u32, url: &str) -> bool {
    let setting = format!("_ENDPOINT={url}");
    process::environment(pid).is_some_and(|entries| {
        !entries.iter().any(|entry| entry.to_string_lossy().contains(&setting))
    })
}
