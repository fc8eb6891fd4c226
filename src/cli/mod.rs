//! The command line: arguments in, text and an exit status out.

mod baseline;
mod budget;
mod commands;
mod compare;
mod conflicts;
mod convert;
mod crashes;
mod escape;
mod exit;
mod explain;
mod export;
mod file_list;
mod flag_groups;
mod flavor;
mod functions;
mod help;
mod html;
mod judged_summary;
mod live;
mod markdown;
mod masking;
mod open;
mod output;
mod progress;
mod reading;
mod replacement;
mod selection;
mod shortening;
mod sorted_trace;
mod spelling;
mod stop_signals;
mod streams;
mod summarise;
mod summary;
mod table;
mod trace_notices;
mod units;

pub use self::commands::main;
#[cfg(any(test, fuzzing))]
pub(crate) use self::commands::parse_values;
use self::{
    exit::{BAD_USAGE, CHECK_FAILED, Result, Status, UNDECIDED, status_of, status_of_signal},
    streams::{print, say},
};
use crate::os::child::{is_found, quote as shell_word};
