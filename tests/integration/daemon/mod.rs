//! The daemon and its producers, as real processes.

mod access;
mod command_line;
mod crashes;
mod faults;
mod files;
mod ingest;
mod joining;
mod limits;
mod processes;
mod record;
mod recordings;
mod sampling;
mod tables;
mod targets;
mod triggers;
mod untrusted;
