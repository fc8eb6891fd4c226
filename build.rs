//! Names the conditions under which much of the code is compiled, and builds the libraries that the
//! binary carries in order to preload them.

use std::{env, path::PathBuf, process::Command};

/// Each is a crate of its own in `src/preload/`.
const PRELOADED: [&str; 2] = ["divert_browsers", "watch_tests"];

fn main() {
    let has_feature = |name| env::var_os(format!("CARGO_FEATURE_{name}")).is_some();
    let target = |what| env::var(format!("CARGO_CFG_TARGET_{what}")).unwrap_or_default();
    let is_linux = target("OS") == "linux";
    let can_unwind = ["x86_64", "aarch64"].contains(&target("ARCH").as_str());

    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(daemon, ingest, sampler)");
    // The commands that record programs, and all that only they use.
    if has_feature("CLI") && is_linux {
        println!("cargo::rustc-cfg=daemon");
        for name in PRELOADED {
            build_preloaded(name);
        }
    }
    // The routes that take other programs' events, and all that only they use.
    if has_feature("SERVER") {
        println!("cargo::rustc-cfg=ingest");
    }
    // Stack samples and scheduling from the kernel.
    if has_feature("SAMPLING") && is_linux && can_unwind {
        println!("cargo::rustc-cfg=sampler");
    }
}

fn build_preloaded(name: &str) {
    let variable = |name| env::var_os(name).expect("Cargo sets it for build scripts");
    let output = PathBuf::from(variable("OUT_DIR")).join(format!("{name}.so"));
    println!("cargo::rerun-if-changed=src/preload");
    println!("cargo::rerun-if-env-changed=CLIPPY_ARGS");
    // Clippy lints them too. It links nothing, and so needs no linker for another target.
    let clippy = env::var_os("CLIPPY_ARGS").and(env::var_os("RUSTC_WORKSPACE_WRAPPER"));
    let mut rustc = Command::new(clippy.clone().unwrap_or_else(|| variable("RUSTC")));
    if clippy.is_some() {
        rustc.arg("--emit=metadata");
    }
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    rustc.args([
        "--edition=2024",
        "--crate-type=cdylib",
        "-Copt-level=2",
        "-Cpanic=abort",
        "-Clto",
    ]);
    rustc
        .args(["-Cstrip=symbols", "-Ctarget-feature=-crt-static", "--target"])
        .arg(variable("TARGET"));
    let status = rustc.arg(format!("src/preload/{name}.rs")).arg("-o").arg(&output).status();
    assert!(status.is_ok_and(|status| status.success()), "cannot build src/preload/{name}.rs");
}
