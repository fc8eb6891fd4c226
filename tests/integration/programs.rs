//! The programs that tests run, and what those print.

use std::{
    env::{self, consts::EXE_SUFFIX},
    path::{Path, PathBuf},
    process::{Command, Output},
};

pub const CLI: &str = env!("CARGO_BIN_EXE_cdp-trace");

/// `cargo test` builds examples, but not when it is given a test's name. Under Wine, Cargo cannot be called.
pub fn example(name: &str) -> PathBuf {
    let folder = Path::new(CLI).parent().unwrap();
    if env::var_os("TEST_EXAMPLES_ARE_BUILT").is_none() {
        let release = folder.ends_with("release").then_some("--release");
        let status = Command::new(env!("CARGO"))
            .args(["build", "--quiet", "--example", name])
            .args(release)
            .status();
        assert!(status.unwrap().success());
    }
    folder.join("examples").join(format!("{name}{EXE_SUFFIX}"))
}

pub fn printed(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into()
}
