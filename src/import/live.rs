//! What a live source takes from its intake after each message.

use std::{io, mem};

use super::{
    Intake, Pairs,
    item::{Item, Items},
};
use crate::bounded::{Sorted, Sorter};

/// How many begins and ends are paired at a time.
const BEGINS_AND_ENDS_IN_A_STEP: usize = 4096;
/// About how much a batch holds.
const BATCH_BYTES: usize = 512 << 10;

/// A message's items, while its begins and ends are being paired. A large one is on the disk.
pub(crate) struct UnpairedItems {
    begins_and_ends: Sorted<2>,
    wholes: Sorter<3>,
}

/// Items in order, a batch at a time.
pub(crate) struct Batches(Sorted<3>);

impl Intake {
    pub fn take_items(&mut self) -> io::Result<UnpairedItems> {
        self.release_latest_begin();
        self.facts.manifests.clear();
        let wholes = mem::take(&mut self.wholes.items);
        Ok(UnpairedItems {
            begins_and_ends: mem::take(&mut self.begins_and_ends).finish()?,
            wholes,
        })
    }
}

impl UnpairedItems {
    /// Pairs only a few, since others wait for `pairs` meanwhile. Returns whether any are left.
    pub fn pair_some(&mut self, pairs: &mut Pairs) -> io::Result<bool> {
        for _ in 0..BEGINS_AND_ENDS_IN_A_STEP {
            let Some((_, event)) = self.begins_and_ends.next()? else { return Ok(false) };
            pairs.add(event, &mut |item| item.add_to_sorter(&mut self.wholes));
        }
        Ok(true)
    }

    /// Begins and ends that have not been paired are left out.
    pub fn into_batches(self) -> io::Result<Batches> {
        self.wholes.finish().map(Batches)
    }
}

impl Batches {
    pub fn next(&mut self) -> io::Result<Option<Items>> {
        let mut batch = Items::default();
        while batch.bytes() < BATCH_BYTES
            && let Some((_, item)) = self.0.next::<Item>()?
        {
            item.add_to(&mut batch);
        }
        Ok((batch.bytes() > 0).then_some(batch))
    }
}
