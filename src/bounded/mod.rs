//! Keeps memory bounded, however much is asked for: quotas, and containers that spill or forget.

mod aging;
mod column;
mod disposal;
mod pages;
mod quota;
mod recent;
mod sorter;
mod spill_file;

pub(crate) use self::{
    aging::Aging,
    column::Column,
    disposal::{DroppedInBackground, FREED, drop_in_background},
    quota::{Exceeded, Permit, Quota},
    recent::Recent,
    sorter::{MemoryBatch, Sorted, Sorter},
    spill_file::SpillFile,
};
