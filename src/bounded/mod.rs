//! Containers whose memory stays bounded, however much is put in them.

mod recent;
mod sorter;

pub(crate) use self::{
    recent::Recent,
    sorter::{Batch, Sorted, Sorter},
};
