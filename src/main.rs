//! The `cdp-trace` command.

use std::process::ExitCode;

#[cfg(target_os = "linux")]
fn main() -> ExitCode {
    cdp_trace::__private::main()
}

#[cfg(not(target_os = "linux"))]
fn main() -> ExitCode {
    eprintln!("cdp-trace: the daemon needs Linux; call cdp_trace::serve in your program instead");
    ExitCode::FAILURE
}
