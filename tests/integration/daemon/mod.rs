//! The daemon and its producers, as real processes.

mod command_line;
mod crashes;
mod files;
mod ingest;
mod joining;
mod processes;
mod record;
mod recordings;
mod sampling;
mod targets;
mod triggers;
mod untrusted;
