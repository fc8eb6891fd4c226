//! Stands in for `heap_setup` in a build that has no sampler.

use std::{io, process::Command};

use crate::{server::Context, sources::system::NO_SAMPLER};

pub(super) enum HeapSetup {}

impl HeapSetup {
    pub fn start(_: &Context) -> io::Result<Self> {
        Err(io::Error::other(NO_SAMPLER))
    }

    pub fn apply_to(&self, _: &mut Command) {
        match *self {}
    }
}
