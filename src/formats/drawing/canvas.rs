//! What a format's writer must do to have a trace drawn on it.

use std::io;

use super::{arrows::Arrow, place::Place, thread_ids::ThreadIds};
use crate::{
    model::{Event, Label, Trace},
    schema::marks::ThreadRole,
};

/// What a format can show.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::formats) enum DrawingStyle {
    Binary,
    /// It holds events that the model has no type for, and has stacks on threads of their own.
    Json,
    /// Like `Json`, and lanes are threads too.
    DevTools,
}

/// A format's writer. A process is announced before its threads, and they before their events.
/// Either may be announced again with a new label.
pub(in crate::formats) trait Canvas {
    const STYLE: DrawingStyle;

    /// Is given the first part, before anything else.
    fn begin(&mut self, _: &Trace) {}
    fn process(&mut self, pid: u32, label: &Label) -> io::Result<()>;
    fn thread(
        &mut self,
        pid: u32,
        tid: u32,
        label: &Label,
        role: Option<ThreadRole>,
    ) -> io::Result<()>;
    /// Lets the format draw an event somewhere else. `index` counts the events of the trace.
    #[inline(always)]
    fn relocate(&mut self, _index: usize, _: &Event, place: Place) -> io::Result<Place> {
        Ok(place)
    }
    fn event(&mut self, event: &Event, place: &Place, ids: &mut ThreadIds) -> io::Result<()>;
    /// Comes after both of its spans. Returns whether the format can hold it.
    fn arrow(&mut self, arrow: &Arrow) -> io::Result<bool>;
    /// The next part may be long in coming, so nothing should be held back.
    fn flush(&mut self) -> io::Result<()>;
    /// A live stream has no end, so between its parts no table may keep all that it has seen.
    fn forget_unused(&mut self) -> io::Result<()>;
}
