//! The daemon and its producers, as real processes.

mod access;
mod cases;
mod command_line;
mod crashes;
mod faults;
mod files;
mod incomplete;
mod ingest;
mod joining;
mod limits;
mod otlp_files;
mod processes;
mod read_back;
mod record;
mod recordings;
mod released;
mod sampling;
mod tables;
mod targets;
mod triggers;
mod untrusted;
