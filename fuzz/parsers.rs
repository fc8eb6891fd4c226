//! One program for all targets, since each would take as long to link.
#![no_main]

use std::{env, sync::LazyLock};

static TARGET: LazyLock<String> = LazyLock::new(|| env::var("FUZZ_TARGET").expect("use fuzz/run"));

libfuzzer_sys::fuzz_target!(|input: &[u8]| cdp_trace::fuzz::run(&TARGET, input));
