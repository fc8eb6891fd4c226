//! The sites of a source that makes up its events itself, and knows their names in advance.

use std::sync::Arc;

use crate::{
    collector::Sink,
    event::{
        args::encode_fields,
        site::{Site, SiteId},
        value::RecordedValue,
    },
    model::{Body, StoredEvent, Thread},
};

pub(super) struct FixedSites {
    pub category: &'static str,
    pub names: &'static [&'static str],
}

impl FixedSites {
    /// Call it in each drain. It does nothing after the first.
    pub fn describe(&self, sink: &mut Sink) {
        for name in &self.names[sink.sites().len()..] {
            sink.add_site(Site::named(self.category, name));
        }
    }

    pub fn push<'a>(
        &self,
        name: &str,
        body: Body,
        thread: &Arc<Thread>,
        ns: u64,
        fields: impl IntoIterator<Item = (&'a str, RecordedValue<'a>)>,
        sink: &mut Sink,
    ) {
        let Some(index) = self.names.iter().position(|&known| known == name) else { return };
        let (site, args) = (SiteId::from_index(index), encode_fields(fields));
        sink.push(&StoredEvent::recorded(site, thread, ns, body, &args), sink.epoch());
    }
}
