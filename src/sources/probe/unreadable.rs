//! A producer that has joined but whose segment cannot be mapped. It is listed all the same, so
//! that whoever asks for it hears why it gives nothing.

use std::io;

use crate::collector::{Sink, Source};

pub(super) struct Unreadable {
    pub pid: u32,
    pub fault: io::Error,
}

impl Source for Unreadable {
    fn fault(&self) -> Option<String> {
        Some(self.fault.to_string())
    }

    fn drain(&mut self, sink: &mut Sink) -> bool {
        sink.notice(&format!("Process {} cannot be read: {}", self.pid, self.fault));
        false
    }

    fn report_open_spans(&mut self, _: &mut Sink) {}
}
