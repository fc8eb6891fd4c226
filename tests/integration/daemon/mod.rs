//! The daemon and its producers, as real processes.

mod command_line;
mod crashes;
mod joining;
mod processes;
mod targets;
mod untrusted;
