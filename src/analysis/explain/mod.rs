//! Why a program died, and why its slowest spans were slow.
//!
//! It takes two passes over a trace, so that memory does not grow with the trace. A [`Survey`]
//! chooses the instances and finds the crashes. A [`Study`] then collects what lies inside them.

mod choice;
mod context;
mod critical_path;
mod errors;
mod instance;
mod open_spans;
mod study;
#[cfg(test)]
mod tests;
mod thread_time;
mod tree_builder;

use std::io;

use serde::Serialize;

use self::{choice::Chooser, study::StudyVisitor};
pub(crate) use self::{
    choice::Query,
    context::{Args, SpanBrief},
    errors::LoggedErrors,
    instance::{Figures, Group, Instance},
    open_spans::ExplainedCrash,
    thread_time::{ThreadTime, Wait},
};
use super::{crashes::CrashFinder, tree::TreeWalk};
use crate::model::{Body, Trace};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Explanation {
    pub crashes: Vec<ExplainedCrash>,
    pub unlisted_crashes: u64,
    #[serde(flatten)]
    pub errors: LoggedErrors,
    /// How many spans the slowest were chosen from.
    pub instance_count: u64,
    pub slowest: Vec<Instance>,
}

pub(crate) struct Survey {
    chooser: TreeWalk<Chooser>,
    crashes: CrashFinder,
}

impl Survey {
    pub fn new(query: Query) -> Self {
        Self { chooser: TreeWalk::new(Chooser::new(query)), crashes: CrashFinder::default() }
    }

    /// The events of all the parts together must be in order of their start.
    pub fn add(&mut self, part: &Trace) {
        self.chooser.add(part);
        for event in part.events().filter(|event| matches!(event.body, Body::Instant { .. })) {
            self.crashes.add(&event);
        }
    }

    pub fn finish(self) -> io::Result<Study> {
        let choice = self.chooser.finish()?.finish()?;
        Ok(Study(TreeWalk::new(StudyVisitor::new(choice, self.crashes.finish()))))
    }
}

pub(crate) struct Study(TreeWalk<StudyVisitor>);

impl Study {
    /// It must be given the same parts as the survey was.
    pub fn add(&mut self, part: &Trace) {
        self.0.add(part);
    }

    pub fn finish(self) -> io::Result<Explanation> {
        Ok(self.0.finish()?.finish())
    }
}
