//! Every process knows itself by the number that we do.

use std::io;

pub(crate) fn resolve(pid: u32, _asker: u32) -> io::Result<u32> {
    Ok(pid)
}

pub(crate) enum ThreadNumbers {}

impl ThreadNumbers {
    pub fn of(_: u32) -> Option<Self> {
        None
    }

    pub fn translate(&mut self, _: u32) -> Option<u32> {
        match *self {}
    }
}
