//! Gives recurring strings numbers, and defines each in the packet that first uses it.
//!
//! This happens on the way out, so no definition can be lost to a buffer that wrapped.

use foldhash::HashMap;

use super::wire::Wire;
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

#[derive(Default)]
pub(super) struct Interner {
    sites: HashMap<(ProducerId, SiteId), SiteIids>,
    site_count: u64,
    event_names: HashMap<String, u64>,
    annotation_names: HashMap<String, u64>,
    /// The definitions that are yet to be written.
    new: Wire,
}

#[derive(Clone, Copy)]
pub(super) struct SiteIids {
    pub category: u64,
    pub location: Option<u64>,
    name: Option<u64>,
}

impl Interner {
    #[inline]
    pub fn site(&mut self, event: &Event) -> SiteIids {
        let site = event.site;
        let key = (event.producer.id, event.site_id);
        if let Some(&iids) = self.sites.get(&key) {
            return iids;
        }
        if self.sites.len() >= MAX_SITES {
            self.sites.clear();
        }
        self.site_count += 1;
        let iid = self.site_count;
        define(&mut self.new, interned_data::EVENT_CATEGORIES, iid, &site.category);
        let location = (!site.file.is_empty()).then(|| {
            self.new.message(interned_data::SOURCE_LOCATIONS, |location| {
                location.uint(source_location::IID, iid);
                location.bytes(source_location::FILE_NAME, &site.file);
                location.uint(source_location::LINE_NUMBER, site.line);
            });
            iid
        });
        let name =
            intern(&mut self.event_names, &mut self.new, interned_data::EVENT_NAMES, &site.name);
        let iids = SiteIids { category: iid, location, name };
        self.sites.insert(key, iids);
        iids
    }

    #[inline]
    pub fn event_name(&mut self, name: &str, site: &Site, iids: SiteIids) -> Option<u64> {
        if std::ptr::eq(name, site.name.as_str()) {
            return iids.name;
        }
        intern(&mut self.event_names, &mut self.new, interned_data::EVENT_NAMES, name)
    }

    #[inline]
    pub fn annotation_name(&mut self, name: &str) -> Option<u64> {
        intern(
            &mut self.annotation_names,
            &mut self.new,
            interned_data::DEBUG_ANNOTATION_NAMES,
            name,
        )
    }

    #[inline]
    pub fn write_definitions(&mut self, packet: &mut Wire) {
        if !self.new.0.is_empty() {
            packet.bytes(trace_packet::INTERNED_DATA, &self.new.0);
            self.new.0.clear();
        }
    }
}

#[inline]
fn intern(table: &mut HashMap<String, u64>, new: &mut Wire, field: u32, name: &str) -> Option<u64> {
    if let Some(&iid) = table.get(name) {
        return Some(iid);
    }
    (table.len() < MAX_NAMES && name.len() <= MAX_NAME_BYTES).then(|| {
        let iid = table.len() as u64 + 1;
        table.insert(name.into(), iid);
        define(new, field, iid, name);
        iid
    })
}

pub(super) fn define(new: &mut Wire, field: u32, iid: u64, name: &str) {
    new.message(field, |entry| {
        entry.uint(interned_string::IID, iid);
        entry.bytes(interned_string::STR, name);
    });
}
