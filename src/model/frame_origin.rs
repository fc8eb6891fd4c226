//! Tells the code that a user wrote from the code that they installed.

use super::{
    frame_role::{FrameRole, starts_with_any},
    sample::Frame,
};

/// Whose code a frame is. The later, the more likely that the user can change it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum FrameOrigin {
    /// The kernel's, a language's, a runtime's, a shell's, or cdp-trace's.
    #[default]
    System,
    /// A package's or a distribution's.
    Installed,
    Own,
}

/// A package's own folder comes straight after each of these.
const PACKAGE_FOLDERS: [&str; 4] = ["/node_modules/", "-packages/", "/pkg/mod/", "/vendor/"];
/// Cargo has one more folder, for the registry or the repository, before the package's.
const CARGO_FOLDERS: [&str; 2] = ["/registry/src/", "/git/checkouts/"];
const TOOL_FOLDERS: [&str; 6] =
    ["/rustc/", "/lib/python3", "/.cache/", "/.cargo/bin/", "/.rustup/", "/go/pkg/tool/"];
const SYSTEM_FOLDERS: [&str; 8] = [
    "/bin/",
    "/sbin/",
    "/lib",
    "/usr/bin/",
    "/usr/sbin/",
    "/usr/lib",
    "/usr/share/",
    "/usr/local/lib/",
];
const SHELLS: [&str; 5] = ["sh", "bash", "dash", "zsh", "busybox"];
/// Java's frames have no file, so only their names can tell.
const JAVA_LIBRARIES: [&str; 11] = [
    "ch.qos.",
    "com.fasterxml.",
    "com.google.",
    "io.netty.",
    "io.opentelemetry.",
    "kotlin.",
    "org.apache.",
    "org.eclipse.",
    "org.hibernate.",
    "org.springframework.",
    "scala.",
];
/// The top folders of Go's standard library, which may be installed anywhere.
const GO_LIBRARIES: &str = "archive bufio bytes compress container context crypto database encoding \
                            errors fmt hash html image index internal io iter log maps math mime net os \
                            path reflect regexp slices sort strconv strings sync syscall text time unicode";

impl Frame {
    pub fn origin(&self) -> FrameOrigin {
        if self.role() != FrameRole::Application
            || self.is_of_cdp_trace()
            || SHELLS.contains(&self.binary_name())
        {
            FrameOrigin::System
        } else if self.is_installed() {
            FrameOrigin::Installed
        } else {
            FrameOrigin::Own
        }
    }

    fn is_of_cdp_trace(&self) -> bool {
        let file_name = self.file.rsplit('/').next().unwrap_or_default();
        self.function.trim_start_matches('<').starts_with("cdp_trace::")
            // An inlined function of the layer may have no path but those of its type arguments.
            || self.function.contains("<tracing_subscriber::")
            || self.binary_name() == "cdp-trace"
            || starts_with_any(file_name, &["cdp_trace_", "sitecustomize.py"])
            || self.file.contains("/cdp-trace-") && self.file.ends_with(".cjs")
    }

    fn is_installed(&self) -> bool {
        if self.path().is_empty() {
            // Of the frames without a place, all but Java's are built into a runtime or a browser.
            let is_java = self.function.ends_with(')') && self.function.contains('.');
            return !is_java || starts_with_any(&self.function, &JAVA_LIBRARIES);
        }
        let is_in_lib_folder = self.binary.contains(".so")
            && self.binary.rsplit('/').nth(1).is_some_and(|folder| folder.starts_with("lib"));
        let is_of_go = self.file.ends_with(".go") || self.file.ends_with(".s");
        let go_folder = self.function.split(['/', '.']).next().unwrap_or_default();
        // pip writes such a script for each command of a package.
        let is_launcher =
            self.file.rsplit_once("/bin/").is_some_and(|(_, name)| !name.contains(['.', '/']));
        is_installed_path(&self.file)
            || is_launcher
            || is_installed_path(&self.binary)
            || is_in_lib_folder
            || is_of_go && GO_LIBRARIES.split_whitespace().any(|name| name == go_folder)
    }
}

pub(crate) fn is_installed_path(path: &str) -> bool {
    starts_with_any(path, &SYSTEM_FOLDERS)
        || TOOL_FOLDERS.iter().any(|folder| path.contains(folder))
        || path_in_package(path).is_some()
}

/// The rest of an installed package's path, from the package's own folder on.
pub(crate) fn path_in_package(path: &str) -> Option<&str> {
    let after = |folder: &&str| Some(path.rsplit_once(folder)?.1);
    let in_cargo = || Some(CARGO_FOLDERS.iter().find_map(after)?.split_once('/')?.1);
    PACKAGE_FOLDERS.iter().find_map(after).or_else(in_cargo)
}

#[cfg(test)]
mod tests {
    use super::{FrameOrigin::*, *};

    #[test]
    fn own_code_is_what_was_not_installed() {
        for (function, file, binary, origin) in [
            ("shop::pay", "/var/lib/ci/shop/src/main.rs", "/var/lib/ci/shop/shop", Own),
            ("shop+0x1234", "", "/usr/local/bin/shop", Own),
            ("index", "/usr/src/app/views.py", "", Own),
            ("shop.Cart.total(int)", "", "", Own),
            ("main.mix", "/go/src/shop/main.go", "/srv/shop", Own),
            ("shop/cart.Total", "shop/cart/total.go", "/srv/shop", Own),
            ("net/http.(*conn).serve", "/opt/go/src/net/http/server.go", "/srv/shop", Installed),
            ("wsgi_app", "/srv/.venv/lib/python3.13/site-packages/flask/app.py", "", Installed),
            ("handle", "/srv/node_modules/express/lib/router.js", "", Installed),
            ("de", "/c/registry/src/index/serde-1.0.1/src/de.rs", "/srv/shop", Installed),
            ("inflate", "", "/opt/conda/lib/libz.so.1", Installed),
            ("grep+0x249a0", "", "/usr/bin/grep", Installed),
            ("org.apache.Http.read(int)", "", "", Installed),
            ("<module>", "/srv/.venv/bin/gunicorn", "", Installed),
            ("querySelector", "", "", Installed),
            ("wait_for", "", "/usr/bin/bash", System),
            ("__rustc::__rust_alloc", "src/main.rs", "/srv/shop", System),
            ("<cdp_trace::CountingAllocator as GlobalAlloc>::alloc", "a.rs", "/srv/shop", System),
            ("(kernel)", "", "", System),
        ] {
            let frame = Frame::new(function.into(), file.into(), 0, binary.into());
            assert_eq!(frame.origin(), origin, "{function}");
        }
    }
}
