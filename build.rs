//! Names the conditions under which much of the code is compiled, and builds the libraries that the
//! binary carries in order to preload them.

use std::{env, path::PathBuf, process::Command};

fn main() {
    let has_feature = |name| env::var_os(format!("CARGO_FEATURE_{name}")).is_some();
    let target = |what| env::var(format!("CARGO_CFG_TARGET_{what}")).unwrap_or_default();
    let is_portable = env::var_os("CDP_TRACE_PORTABLE").is_some_and(|value| value == "1");
    let is_linux = ["linux", "android"].contains(&target("OS").as_str()) && !is_portable;
    let can_unwind = ["x86_64", "aarch64"].contains(&target("ARCH").as_str());

    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-env-changed=CDP_TRACE_PORTABLE");
    println!("cargo::rustc-env=CDP_TRACE_TARGET={}", env::var("TARGET").unwrap_or_default());
    println!("cargo::rustc-check-cfg=cfg(ingest, linux_back_end, sampler)");
    // What `src/os/` has for Linux alone.
    if is_linux {
        println!("cargo::rustc-cfg=linux_back_end");
    }
    if has_feature("CLI") && is_linux {
        build_preloaded("divert_browsers", "divert_browsers.rs");
        build_preloaded("follow_harness", "follow_harness.rs");
        build_preloaded("start_v8_sampling", "start_v8_sampling.rs");
    }
    // The routes that take other programs' events, and all that only they use.
    if has_feature("SERVER") {
        println!("cargo::rustc-cfg=ingest");
    }
    // Stack samples and scheduling from the kernel, and samples of heaps.
    if has_feature("SAMPLING") && is_linux && can_unwind {
        println!("cargo::rustc-cfg=sampler");
        build_preloaded("sample_heap", "sample_heap/lib.rs");
    }
}

/// Each is a crate of its own, whose root is in `src/preload/`.
fn build_preloaded(name: &str, root: &str) {
    let variable = |name| env::var_os(name).expect("Cargo sets it for build scripts");
    let output = PathBuf::from(variable("OUT_DIR")).join(format!("{name}.so"));
    println!("cargo::rerun-if-changed=src/preload");
    println!("cargo::rerun-if-changed=src/event/heap_ring.rs");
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
    // A static binary also runs where programs have glibc, and those could not start with a library that asks for musl.
    // So it asks for none, and uses the one that the program has.
    if variable("CARGO_CFG_TARGET_ENV") == "musl" {
        rustc.arg("-Clink-arg=-nostdlib");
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
    let status = rustc
        .arg(format!("src/preload/{root}"))
        .args(["--crate-name", name, "-o"])
        .arg(&output)
        .status();
    assert!(status.is_ok_and(|status| status.success()), "cannot build src/preload/{root}");
}
