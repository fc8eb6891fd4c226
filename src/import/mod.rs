//! Other tools' events, and all files.
//!
//! ```text
//! bytes ─► a format's parser ─► Intake ─► Pairs ─► sorted Items ─► Resolver ─► events
//!                                              └──► the rows of a table
//! ```
//!
//! Each format has a folder, and is only a parser: it gives [`Intake`] one [`RawEvent`] at a time,
//! in any order. An [`Archive`] sorts whole traces. A live source does the same a batch at a time.

mod archive;
mod browser_secrets;
#[cfg(feature = "cli")]
mod cpuprofile;
#[cfg(feature = "cli")]
pub(crate) mod edited_file;
mod error;
mod facts;
#[cfg(feature = "cli")]
pub(crate) mod files;
mod foreign;
mod format_v1;
#[cfg(feature = "cli")]
mod fxt;
mod gaps;
mod id_scope;
#[cfg(ingest)]
pub(crate) mod input;
mod intake;
mod item;
mod item_encoding;
mod json;
mod latest_begin;
#[cfg(ingest)]
mod live;
mod live_clock;
mod marks;
mod names;
#[cfg(ingest)]
pub(crate) mod otlp;
mod page;
mod pairs;
#[cfg(feature = "cli")]
mod perfetto;
mod phases;
mod playback;
#[cfg(feature = "cli")]
mod protobuf;
mod raw_event;
mod resolver;
mod stacks;
mod store;
mod tally;
pub(crate) mod trace_event;
mod undrawing;
mod v8;

use self::raw_event::RawEvent;
pub(crate) use self::{
    archive::Archive,
    error::{ReadError, Rejection},
    intake::Intake,
    live_clock::LiveClock,
    names::{Definitions, Pids},
    pairs::Pairs,
    playback::Playback,
    resolver::Resolver,
    tally::Tally,
};
#[cfg(ingest)]
pub(crate) use self::{
    item::{Item, Items},
    live::{Batches, UnpairedItems},
};

/// Times are within some 73 years of zero, so that shifting one and adding a duration cannot
/// overflow.
const MAX_NS: i64 = 1 << 61;

pub(crate) type Bytes<'a> = Box<dyn std::io::Read + 'a>;
