//! The commands that only read and write files, and so run on every system.

pub mod cases;
mod pages;
mod reading;
mod released;
mod tables;
mod verdicts;
