//! Trace Event JSON, as tools really write it: from files, from scripts and from browsers.
//!
//! ```text
//! input ─► scanner ─► reader ─► pairs ─┬─► live:    a batch at a time
//!           └ strict, repair           └─► archive: all sorted, on disk if need be ─► replay
//! ```

mod archive;
mod arguments;
mod input;
mod kinds;
mod live;
mod members;
mod pairs;
mod reader;
mod repair;
mod replay;
mod scanner;
mod strict;
mod tally;

pub(crate) use self::{
    archive::Archive,
    input::open,
    live::{JsonFeed, Orders},
    reader::Origin,
};
#[cfg(all(feature = "cli", target_os = "linux"))]
pub(crate) use self::{replay::replay, tally::Tally};
