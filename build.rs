//! Names the conditions under which much of the code is compiled.

use std::env;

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
