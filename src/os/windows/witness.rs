//! A console gives its events to all of its processes.

pub(crate) struct Witness;

impl Witness {
    pub fn start() -> Self {
        Self
    }

    pub fn has_reached(&mut self, _pid: u32, _signal: i32) -> bool {
        true
    }
}
