//! Reports as single pages, which have no script and load nothing.
//!
//! The templates escape all the text that they are given, so users' names stay text.

mod comparison;
mod flame_graph;
mod histogram;
mod markup;
mod memory;
mod summary;
mod waterfall;

pub(super) use self::{comparison::comparison_page, summary::summary_page};
