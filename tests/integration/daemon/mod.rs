//! The daemon and its producers, as real processes.

mod access;
mod budgets;
mod command_line;
mod compare;
mod cpu_time;
mod crashes;
mod descendants;
mod earlier_files;
mod endings;
mod explain;
mod exports;
mod faults;
#[cfg(sampler)]
mod heap_hosts;
#[cfg(sampler)]
mod heaps;
mod incomplete;
mod ingest;
mod joining;
mod languages;
mod limits;
pub mod machine;
mod mistakes;
mod open;
mod other_tools;
mod otlp_files;
mod otlp_spellings;
mod own_log;
mod pressure;
mod process_spans;
mod processes;
mod read_back;
mod record;
mod recordings;
mod resident;
mod sampling;
mod scripted;
mod secrets;
mod selection;
mod set_ups;
mod signals;
mod sources;
mod targets;
mod triggers;
mod untrusted;
mod waits;
