//! A producer that has joined but whose segment cannot be mapped. It is listed all the same, so
//! that whoever asks for it hears why it gives nothing.

use std::io;

use crate::collector::{Sink, Source, SourceInfo};

pub(super) struct Unreadable {
    pub pid: u32,
    pub fault: io::Error,
}

impl Source for Unreadable {
    fn info(&self) -> SourceInfo {
        SourceInfo { fault: Some(self.fault.to_string()), ..SourceInfo::default() }
    }

    fn drain(&mut self, sink: &mut Sink) -> bool {
        sink.notice(&format!("Process {} cannot be read: {}", self.pid, self.fault));
        false
    }
}
