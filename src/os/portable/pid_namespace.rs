//! Every process knows itself by the number that we do.

pub(crate) fn resolve(pid: u32, _asker: u32) -> Result<u32, String> {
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
