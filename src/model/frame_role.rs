//! Tells the functions of a program and its dependencies from those of the language and the system that
//! it runs on.

use super::sample::Frame;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum FrameRole {
    /// The program's, or of a dependency that is none of the kinds below.
    Application,
    /// The C library's or a standard module's, or a made-up frame such as `(kernel)`.
    Library,
    /// It starts threads, polls futures or routes requests, or is of Rust's or C++'s generic code.
    Runtime,
    /// It executes a function that has a frame of its own.
    Interpreter,
}

const SYSTEM_LIBRARIES: [&str; 7] =
    ["libc.so", "libc-", "libm.so", "libpthread", "libstdc++", "libgcc_s", "[vdso]"];
const JAVA_PACKAGES: [&str; 4] = ["java.", "javax.", "jdk.", "sun."];
const RUNTIME_PROGRAMS: [&str; 3] = ["node", "nodejs", "java"];
const RUNTIME_LIBRARIES: [&str; 8] = [
    "libnode.so",
    "libuv.so",
    "libjvm.so",
    "libjli.so",
    "libjava.so",
    "libnio.so",
    "ld-linux",
    "ld-musl",
];
/// Go's runtime, V8's and the JVM's generated helpers, and the start of any program.
const RUNTIME_NAMES: [&str; 7] =
    ["runtime.", "runtime/", "os/signal.", "Builtin:", "Stub:", "StubRoutines", "__rust"];
const STANDARD_FOLDERS: [&str; 7] = [
    "library/std/src/",
    "library/core/src/",
    "library/alloc/src/",
    "/rust/deps/",
    "/include/c++/",
    "/usr/include/",
    "/rustc/",
];
const RUNTIME_CRATES: [&str; 20] = [
    "std",
    "core",
    "alloc",
    "tokio",
    "mio",
    "futures_util",
    "futures_core",
    "futures_executor",
    "rayon",
    "rayon_core",
    "hyper",
    "hyper_util",
    "tower",
    "tower_http",
    "tower_service",
    "axum",
    "axum_core",
    "tracing",
    "tracing_core",
    "tracing_subscriber",
];

impl Frame {
    pub fn is_of_asyncio_loop(&self) -> bool {
        ["/asyncio/base_events.py", "/asyncio/runners.py"].iter().any(|it| self.file.ends_with(it))
    }

    pub fn loads_modules(&self) -> bool {
        starts_with_any(&self.file, &["<frozen importlib", "node:internal/modules/"])
    }

    pub fn role(&self) -> FrameRole {
        let binary = self.binary_name();
        let name = self.function.as_str();
        if is_python(binary) || is_v8_interpreter(name) {
            FrameRole::Interpreter
        } else if RUNTIME_PROGRAMS.contains(&binary)
            || starts_with_any(binary, &RUNTIME_LIBRARIES)
            || self.file.starts_with("node:")
            || name == "_start"
            || starts_with_any(name, &RUNTIME_NAMES)
        {
            FrameRole::Runtime
        } else if starts_with_any(binary, &SYSTEM_LIBRARIES)
            || starts_with_any(name, &JAVA_PACKAGES)
            || is_standard_python_module(&self.file)
            || name.starts_with('(') && self.path().is_empty()
        {
            FrameRole::Library
        } else if is_runtime_file(&self.file) || self.file.is_empty() && is_runtime_path(name) {
            FrameRole::Runtime
        } else {
            FrameRole::Application
        }
    }
}

/// Whether a file of this name holds CPython.
pub(crate) fn is_python(file_name: &str) -> bool {
    let rest = file_name.trim_start_matches("lib").strip_prefix("python");
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['2', '3']))
}

pub(super) fn starts_with_any(text: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| text.starts_with(prefix))
}

fn is_v8_interpreter(name: &str) -> bool {
    let is_builtin = starts_with_any(name, &["Builtins_", "Builtin:"]);
    let is_dispatch = name.ends_with("Handler") || name.ends_with("Trampoline");
    is_builtin && is_dispatch || name.starts_with("BytecodeHandler:")
}

fn is_standard_python_module(file: &str) -> bool {
    file.starts_with("<frozen ") || file.contains("/lib/python3") && !file.contains("-packages/")
}

/// Cargo unpacks a crate in a folder such as `tower-http-0.7.0`.
fn is_runtime_file(file: &str) -> bool {
    let folder = file.rsplit_once("/src/").and_then(|(root, _)| root.rsplit('/').next());
    let package = folder.and_then(|folder| folder.rsplit_once('-'));
    let is_runtime_crate = package.is_some_and(|(name, version)| {
        version.contains('.') && RUNTIME_CRATES.contains(&name.replace('-', "_").as_str())
    });
    is_runtime_crate || STANDARD_FOLDERS.iter().any(|folder| file.contains(folder))
}

/// In `<F as tower::Service>::call` it is the trait that says whose code this is.
pub(crate) fn is_runtime_path(name: &str) -> bool {
    let Some((before, _)) = name.split_once("::") else { return false };
    let first_module = before.rsplit(['<', '&', ' ']).next().unwrap_or_default();
    RUNTIME_CRATES.contains(&first_module)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_is_known_by_its_name_its_file_or_its_binary() {
        for (function, file, binary, role) in [
            ("shop::checkout::{closure#0}", "", "/bin/shop", FrameRole::Application),
            ("<shop::Cart as core::fmt::Display>::fmt", "", "/bin/shop", FrameRole::Application),
            ("<F as axum::handler::Handler>::call", "", "/bin/shop", FrameRole::Runtime),
            (
                "poll",
                "/crates/tower-http-0.7.0/src/trace/future.rs",
                "/bin/shop",
                FrameRole::Runtime,
            ),
            ("parse", "/crates/serde_json-1.0.1/src/de.rs", "/bin/shop", FrameRole::Application),
            ("run", "/home/tokio-shop/src/main.rs", "/bin/shop", FrameRole::Application),
            ("uv__io_poll", "src/unix/linux.c", "/lib/libuv.so.1", FrameRole::Runtime),
            ("qsort", "", "/lib/libc.so.6", FrameRole::Library),
            ("(waiting: lock)", "", "", FrameRole::Library),
            ("(anonymous)", "/app/a.js", "", FrameRole::Application),
            ("Module._load", "node:internal/modules/cjs/loader", "", FrameRole::Runtime),
            ("_PyEval_EvalFrameDefault", "", "/lib/libpython3.12.so.1.0", FrameRole::Interpreter),
            ("wait", "/usr/lib/python3.12/threading.py", "", FrameRole::Library),
            ("get", "/usr/lib/python3/dist-packages/requests/api.py", "", FrameRole::Application),
            ("runtime.mallocgc", "/go/src/runtime/malloc.go", "/bin/shop", FrameRole::Runtime),
        ] {
            let frame = Frame::new(function.into(), file.into(), 0, binary.into());
            assert_eq!(frame.role(), role, "{function}");
        }
    }
}
