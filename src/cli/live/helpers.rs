//! The programs that this binary also is. Each is run through a link of its own name, and has no flags.

use std::{env, path::PathBuf};

use super::{
    browser_keeper::{self, KEEPER_NAME, STAND_IN_NAME},
    rust_tests::{self, RUNNER_NAME},
};
use crate::{
    cli::{Status, say},
    os::child,
};

const CANNOT_RUN: Status = 127;

/// Gives nothing if this process is the ordinary command. A helper ends as the program that it ran did.
pub(in crate::cli) fn run_helper() -> Option<Status> {
    let own_path = PathBuf::from(env::args_os().next()?);
    let words: Vec<_> = env::args_os().skip(1).collect();
    let outcome = match own_path.file_stem()?.to_str()? {
        STAND_IN_NAME => browser_keeper::run_stand_in(&own_path, &words),
        KEEPER_NAME => browser_keeper::run_keeper(&own_path, &words),
        RUNNER_NAME => rust_tests::run(&own_path, &words),
        _ => return None,
    };
    match outcome {
        Ok(status) => child::exit_like(status),
        Err(error) => {
            say(format_args!("cdp-trace: cannot run {}: {error}", words.first()?.display()))
        }
    }
    Some(CANNOT_RUN)
}
