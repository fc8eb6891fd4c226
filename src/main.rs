//! The `cdp-trace` command.

fn main() -> std::process::ExitCode {
    cdp_trace::__private::main()
}
