//! The spans of a file that have been read, and wait for their resource and their scope.
//!
//! Writers put those two first, but nothing says that they must.

use std::mem;

use super::{
    DROPPED_NOTICE,
    messages::{OtlpSpan, Resource, Scope},
};
use crate::import::Intake;

/// Beyond this the spans go on with whatever is known by then.
const MAX_PENDING_BYTES: u64 = 4 << 20;

#[derive(Default)]
pub(super) struct Pending {
    pub resource: Resource,
    scopes: Vec<Scope>,
    /// Each with its offset in the input, and the index of its scope.
    spans: Vec<(u64, usize, OtlpSpan)>,
}

impl Pending {
    pub fn begin_scope(&mut self) {
        if self.spans.is_empty() {
            self.scopes.clear();
        }
        self.scopes.push(Scope::default());
    }

    pub fn set_scope(&mut self, scope: Scope) {
        if let Some(current) = self.scopes.last_mut() {
            *current = scope;
        }
    }

    pub fn add_span(&mut self, offset: u64, span: OtlpSpan, intake: &mut Intake) {
        self.spans.push((offset, self.scopes.len().saturating_sub(1), span));
        if offset - self.spans[0].0 > MAX_PENDING_BYTES {
            self.flush(intake);
        }
    }

    pub fn flush(&mut self, intake: &mut Intake) {
        if self.spans.is_empty() {
            return;
        }
        let thread = self.resource.thread(intake, None);
        let mut dropped_count = u64::from(mem::take(&mut self.resource.dropped_attributes_count));
        let mut is_resource_added = false;
        for (offset, scope, span) in self.spans.drain(..) {
            if intake.facts.is_repeated(span.fingerprint()) {
                continue;
            }
            let scope = self.scopes.get(scope).map_or(&[][..], |scope| &scope.name);
            let scope = &String::from_utf8_lossy(scope);
            if str::from_utf8(&span.name).is_err() {
                intake.tally.warn_of_bad_text(offset);
            }
            let added = thread.clone().and_then(|thread| span.add_to(intake, thread, scope));
            if let (Ok(thread), Ok(())) = (&thread, &added) {
                dropped_count += span.dropped_count();
                is_resource_added =
                    is_resource_added || self.resource.add_to(intake, *thread, &span).is_ok();
            }
            intake.tally.count(offset, added);
        }
        if dropped_count > 0 {
            intake.facts.note_upstream_losses(dropped_count, DROPPED_NOTICE);
        }
        self.scopes.drain(..self.scopes.len().saturating_sub(1));
    }
}
