//! The points of an imported flow. Writers join them into arrows between spans.

use serde::{Deserialize, Serialize};

use super::span::SpanId;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FlowPoint {
    /// Shared by the points of one flow. It may be used again once that flow has ended.
    pub flow: u64,
    pub step: FlowStep,
    pub binding: Binding,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum FlowStep {
    Start,
    /// It continues the flow, or starts it if nothing came before.
    Middle,
    End,
}

/// Which span the arrow touches.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Binding {
    /// The one around the point, on its track.
    Enclosing,
    /// The next one to begin on its thread.
    Next,
    /// The span or instant that comes just before it among the events.
    Previous,
    Span(SpanId),
}
