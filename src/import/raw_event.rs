//! An event as a parser has read it, before it is paired or sorted.

use super::names::ThreadIndex;
use crate::{
    model::{Body, FlowPoint, ImportedAnnotations, Track},
    schema::marks::Marks,
};

pub(crate) struct RawEvent<'a> {
    pub thread: ThreadIndex,
    pub track: Track,
    pub category: &'a str,
    pub name: &'a str,
    /// The file and the line of its call site.
    pub location: Option<(&'a str, u32)>,
    /// Only metadata has no time.
    pub ns: Option<i64>,
    pub phase: RawPhase,
    /// Its `name` is left empty.
    pub annotations: ImportedAnnotations<'a>,
    /// The flows that start, pass or end at this span or instant.
    pub flows: Vec<FlowPoint>,
    pub marks: Option<Box<Marks>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum RawPhase {
    Whole(Body<'static>),
    /// An end closes a begin on its thread, or on its async track.
    Begin,
    End,
    /// A begin that nothing can close.
    Endless,
}

impl<'a> RawEvent<'a> {
    /// An event on its thread's own track, with nothing but a name.
    #[inline(always)]
    pub fn new(
        thread: ThreadIndex,
        category: &'a str,
        name: &'a str,
        ns: i64,
        phase: RawPhase,
    ) -> Self {
        Self {
            thread,
            track: if phase == RawPhase::Whole(Body::Counter) {
                Track::Counter
            } else {
                Track::Thread
            },
            category,
            name,
            location: None,
            ns: Some(ns),
            phase,
            annotations: ImportedAnnotations::default(),
            flows: Vec::new(),
            marks: None,
        }
    }

    pub fn with_fields(mut self, encoded: &'a [u8]) -> Self {
        self.annotations.fields = encoded;
        self
    }
}
