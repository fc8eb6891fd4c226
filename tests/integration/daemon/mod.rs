//! The daemon and its producers, as real processes.

mod access;
mod cases;
mod command_line;
mod crashes;
mod endings;
mod faults;
mod files;
mod incomplete;
mod ingest;
mod joining;
mod limits;
mod machine;
mod otlp_files;
mod pressure;
mod processes;
mod read_back;
mod record;
mod recordings;
mod released;
mod sampling;
mod set_ups;
mod tables;
mod targets;
mod triggers;
mod untrusted;
