//! Reads what a producer says about itself, within limits that keep it from costing others.

use std::sync::Arc;

use crate::{
    bounded::{Exceeded, Permit, Quota},
    collector::{Describe, Description, Sink},
    event::{catalog::Catalog, packed, site::Site},
    model::LossCause,
    probe::{names::Entry, segment::Segment},
};

/// Decoding can make an entry many times larger.
const MAX_ENTRY_BYTES: u64 = 256 << 10;
const MAX_KEYS: usize = 1 << 20;
/// Each may make every session decide on every call site again.
const MAX_DECLARATIONS: usize = 4096;
const MAX_PROCESS_NAME_BYTES: usize = 1024;
/// About what an entry, and each of its keys or tags, takes beside its text once it is decoded.
const ENTRY_BYTES: usize = 192;
const KEY_BYTES: usize = 48;

const NO_ROOM: &str = "A program has more call sites and declarations than there is room for. \
                       Those that came last are left out.";

#[derive(Debug, thiserror::Error)]
enum NamesFull {
    #[error("{NO_ROOM}")]
    Entries,
    #[error("{NO_ROOM} {0}")]
    Memory(#[from] Exceeded),
}

pub(super) struct NamesReader {
    position: usize,
    keys: usize,
    declarations: usize,
    memory: Permit,
    /// Why nothing more is read, if it is for a limit.
    full: Option<NamesFull>,
    /// Sites are numbered by their order, so after a gap no more of them can be understood.
    is_broken: bool,
}

/// What has been said since the last reading.
#[derive(Default)]
struct NewNames {
    sites: Vec<Site>,
    process_name: Option<String>,
    declared: Catalog,
}

impl NamesReader {
    pub fn new(table_bytes: &Quota) -> Self {
        let memory = table_bytes.empty_permit();
        Self { position: 0, keys: 0, declarations: 0, memory, full: None, is_broken: false }
    }

    pub fn has_news(&self, segment: &Segment) -> bool {
        self.full.is_none() && !self.is_broken && segment.names_len() > self.position
    }

    /// What to blame for a record that makes no sense. Its call site may be one that was left out.
    pub fn cause_of_bad_records(&self) -> LossCause {
        if self.full.is_some() { LossCause::Unreadable } else { LossCause::CorruptRing }
    }

    pub fn read_into(&mut self, segment: &Segment, sink: &mut Sink) {
        if self.has_news(segment) {
            let NewNames { sites, process_name, declared } = self.read(segment);
            for site in sites {
                sink.add_site(site);
            }
            if let Some(name) = process_name {
                sink.set_process_name(name);
            }
            if !declared.is_empty() {
                sink.update_catalog(|catalog| catalog.extend(declared));
            }
            if self.is_broken {
                sink.lose(None, LossCause::CorruptRing, 1);
            }
        }
        if let Some(full) = &self.full {
            sink.notice(&full.to_string());
        }
    }

    fn read(&mut self, segment: &Segment) -> NewNames {
        let words = segment.names_since(self.position);
        self.position += words.len();
        let mut rest = &words[..];
        let mut names = NewNames::default();
        while let Some(&len) = rest.first()
            && self.full.is_none()
        {
            let is_too_long = len > MAX_ENTRY_BYTES && len / 8 < rest.len() as u64;
            let entry = if is_too_long { Some(Entry::Full) } else { packed::unpack(&mut rest) };
            let Some(entry) = entry else {
                self.is_broken = true;
                break;
            };
            self.full = self.add(entry, len as usize, &mut names).err();
        }
        names
    }

    fn add(&mut self, entry: Entry, len: usize, names: &mut NewNames) -> Result<(), NamesFull> {
        let keys = match &entry {
            Entry::Full => return Err(NamesFull::Entries),
            Entry::Site(site) => site.keys.len(),
            Entry::Category(_, category) => category.tags.len(),
            Entry::ProcessName(_) | Entry::AllowedKey(_) => 0,
        };
        self.keys += keys;
        self.declarations +=
            usize::from(matches!(entry, Entry::Category(..) | Entry::AllowedKey(_)));
        if self.keys > MAX_KEYS || self.declarations > MAX_DECLARATIONS {
            return Err(NamesFull::Entries);
        }
        // A new process name takes the place of the old.
        if !matches!(entry, Entry::ProcessName(_)) {
            let bytes = ENTRY_BYTES + len + keys * KEY_BYTES;
            self.memory.grow(bytes)?;
        }
        match entry {
            Entry::Site(site) => names.sites.push(site),
            Entry::ProcessName(mut name) => {
                name.truncate(name.floor_char_boundary(MAX_PROCESS_NAME_BYTES));
                names.process_name = Some(name);
            }
            Entry::Category(name, category) => _ = names.declared.categories.insert(name, category),
            Entry::AllowedKey(key) => _ = names.declared.allowed_keys.insert(key),
            Entry::Full => {}
        }
        Ok(())
    }
}

/// A second reader of the same names, for those who list the producer.
pub(in crate::sources) struct Describer {
    segment: Arc<Segment>,
    reader: NamesReader,
}

impl Describer {
    pub fn new(segment: Arc<Segment>, table_bytes: &Quota) -> Self {
        Self { segment, reader: NamesReader::new(table_bytes) }
    }
}

impl Describe for Describer {
    fn update(&mut self, description: &mut Description) {
        if self.reader.has_news(&self.segment) {
            let NewNames { sites, process_name, declared } = self.reader.read(&self.segment);
            description.site_categories.extend(sites.into_iter().map(|site| site.category));
            description.process_name = process_name.or(description.process_name.take());
            description.catalog.extend(declared);
        }
    }
}
