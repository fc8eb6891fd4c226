//! Keeps memory bounded, however much is asked for: quotas, and containers that spill or forget.

mod disposal;
mod quota;
mod recent;
mod sorter;

pub(crate) use self::{
    disposal::{DroppedInBackground, drop_in_background},
    quota::{Exceeded, Permit, Quota},
    recent::Recent,
    sorter::{Batch, Sorted, Sorter},
};
