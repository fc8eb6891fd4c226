//! Says where spans are in the source code, for formats that have no place for that.
//!
//! A location on every span would double a file's size. So it is marked once, and then holds for
//! the spans of that category and name until another is marked.

use foldhash::HashMap;

use super::place::Place;
use crate::{
    model::{self, Event, ProducerId},
    schema::marks::{Marks, SourceMark},
};

/// Spans with further names get no location. Readers have no room for more, either.
const MAX_NAMES: usize = 1 << 14;

#[derive(Default)]
pub(crate) struct SourceMarks {
    /// The location that holds, by a hash of the category and the name.
    marked: HashMap<u64, SourceMark>,
    /// By a site's index, the producer whose site of that index needs no mark. It spares most spans
    /// the hashing of their names.
    settled_sites: Vec<Option<ProducerId>>,
}

impl SourceMarks {
    /// The marks of the event's place, and its location unless a reader would assume that one.
    #[inline(always)]
    pub fn marks_of(&mut self, event: &Event, place: &Place) -> Option<Box<Marks>> {
        let mut marks = place.marks_of(event);
        let is_settled =
            self.settled_sites.get(event.site_id.index()) == Some(&Some(event.producer.id));
        if !is_settled
            && event.span().is_some()
            && let Some(source) = self.change(event)
        {
            marks.get_or_insert_default().source = Some(source);
        }
        marks
    }

    #[inline(never)]
    fn change(&mut self, event: &Event) -> Option<SourceMark> {
        let site = event.site;
        let key = model::hash((&site.category, event.name));
        let is_change = match self.marked.get(&key) {
            Some(marked) => marked.file != site.file || marked.line != site.line,
            None => !site.file.is_empty() && self.marked.len() < MAX_NAMES,
        };
        let source = is_change.then(|| SourceMark { file: site.file.clone(), line: site.line });
        if let Some(source) = &source {
            self.marked.insert(key, source.clone());
            // Another site may have this category and name.
            self.settled_sites.clear();
        }
        // The spans of a site without a name each bring their own.
        if !site.name.is_empty() {
            let index = event.site_id.index();
            self.settled_sites.resize(self.settled_sites.len().max(index + 1), None);
            self.settled_sites[index] = Some(event.producer.id);
        }
        source
    }
}
