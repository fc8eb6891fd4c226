//! Gives recurring strings numbers, and defines each in the first packet of a sequence to use it.
//!
//! This happens on the way out, so no definition can be lost to a buffer that wrapped.

use foldhash::HashMap;

use super::{
    packets::{Sequence, SequenceSet},
    wire::Wire,
};
use crate::{
    event::site::{Site, SiteId},
    model::{Event, ProducerId},
    schema::perfetto::fields::{interned_data, interned_string, source_location, trace_packet},
};

/// Names made up at run time may never recur, so only so many are remembered.
const MAX_NAMES: usize = 1 << 16;
const MAX_NAME_BYTES: usize = 256;
/// Beyond this they are forgotten, and defined again under new numbers.
const MAX_SITES: usize = 1 << 17;

/// All sequences share its tables, so memory does not grow with their number.
#[derive(Default)]
pub(super) struct Interner {
    sites: HashMap<(ProducerId, SiteId), InternedSite>,
    site_count: u64,
    event_names: InternedNames,
    annotation_names: InternedNames,
    /// The definitions that are yet to be written.
    new: Wire,
}

/// Its category and its location have its own number.
struct InternedSite {
    iid: u64,
    name_iid: Option<u64>,
    defined_in: SequenceSet,
}

pub(super) struct EventIids {
    pub category: u64,
    pub location: Option<u64>,
    /// A name without a number has to be spelled out.
    pub name: Option<u64>,
}

/// Each name's number, and the sequences that have its definition.
#[derive(Default)]
struct InternedNames(HashMap<String, (u64, SequenceSet)>);

impl Interner {
    #[inline]
    pub fn event(&mut self, event: &Event, sequence: Sequence) -> EventIids {
        if self.sites.len() >= MAX_SITES {
            self.sites.clear();
        }
        let interned = self.sites.entry((event.producer.id, event.site_id)).or_insert_with(|| {
            self.site_count += 1;
            InternedSite {
                iid: self.site_count,
                name_iid: None,
                defined_in: SequenceSet::default(),
            }
        });
        let mut intern_name = |name, new: &mut Wire| {
            self.event_names.intern(name, interned_data::EVENT_NAMES, sequence, new)
        };
        let site = event.site;
        if interned.defined_in.insert(sequence) {
            define_site(&mut self.new, interned.iid, site);
            interned.name_iid = intern_name(&site.name, &mut self.new);
        }
        let has_site_name = std::ptr::eq(event.name, site.name.as_str());
        EventIids {
            category: interned.iid,
            location: (!site.file.is_empty()).then_some(interned.iid),
            name: match has_site_name {
                true => interned.name_iid,
                false => intern_name(event.name, &mut self.new),
            },
        }
    }

    #[inline]
    pub fn annotation_name(&mut self, name: &str, sequence: Sequence) -> Option<u64> {
        let field = interned_data::DEBUG_ANNOTATION_NAMES;
        self.annotation_names.intern(name, field, sequence, &mut self.new)
    }

    #[inline]
    pub fn write_definitions(&mut self, packet: &mut Wire) {
        if !self.new.0.is_empty() {
            packet.bytes(trace_packet::INTERNED_DATA, &self.new.0);
            self.new.0.clear();
        }
    }
}

impl InternedNames {
    #[inline]
    fn intern(
        &mut self,
        name: &str,
        field: u32,
        sequence: Sequence,
        new: &mut Wire,
    ) -> Option<u64> {
        let count = self.0.len();
        let (iid, defined_in) = match self.0.get_mut(name) {
            Some(known) => known,
            None if count >= MAX_NAMES || name.len() > MAX_NAME_BYTES => return None,
            None => self.0.entry(name.into()).or_insert((count as u64 + 1, SequenceSet::default())),
        };
        if defined_in.insert(sequence) {
            define(new, field, *iid, name);
        }
        Some(*iid)
    }
}

fn define_site(new: &mut Wire, iid: u64, site: &Site) {
    define(new, interned_data::EVENT_CATEGORIES, iid, &site.category);
    if !site.file.is_empty() {
        new.message(interned_data::SOURCE_LOCATIONS, |location| {
            location.uint(source_location::IID, iid);
            location.bytes(source_location::FILE_NAME, &site.file);
            location.uint(source_location::LINE_NUMBER, site.line);
        });
    }
}

pub(super) fn define(new: &mut Wire, field: u32, iid: u64, name: &str) {
    new.message(field, |entry| {
        entry.uint(interned_string::IID, iid);
        entry.bytes(interned_string::STR, name);
    });
}
