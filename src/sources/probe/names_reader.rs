//! Passes on what a producer says about itself, within limits that keep it from costing others.

use crate::{
    collector::Sink,
    event::packed,
    model::LossCause,
    probe::{names::Entry, segment::Segment},
};

/// Decoding can make an entry many times larger.
const MAX_ENTRY_BYTES: u64 = 256 << 10;
const MAX_KEYS: usize = 1 << 20;
/// Each may make every session decide on every call site again.
const MAX_DECLARATIONS: usize = 4096;

const FULL: &str = "A program has more call sites and declarations than there is room for. \
                    Those that came last are left out.";

#[derive(Default)]
pub(super) struct NamesReader {
    position: usize,
    keys: usize,
    declarations: usize,
    is_full: bool,
    /// Sites are numbered by their order, so after a gap no more of them can be understood.
    is_broken: bool,
}

impl NamesReader {
    pub fn read(&mut self, segment: &Segment, sink: &mut Sink) {
        if !self.is_full && !self.is_broken {
            let words = segment.names_since(self.position);
            self.position += words.len();
            self.is_broken = self.apply(&words, sink).is_none();
            if self.is_broken {
                sink.lose(None, LossCause::CorruptRing, 1);
            }
        }
        if self.is_full {
            sink.notice(FULL);
        }
    }

    fn apply(&mut self, mut words: &[u64], sink: &mut Sink) -> Option<()> {
        let mut declared = Vec::new();
        while let Some(&len) = words.first()
            && !self.is_full
        {
            self.is_full = len > MAX_ENTRY_BYTES && len / 8 < words.len() as u64;
            match if self.is_full { Entry::Full } else { packed::unpack(&mut words)? } {
                Entry::Site(site) => {
                    self.keys += site.keys.len();
                    sink.add_site(site);
                }
                Entry::ProcessName(name) => sink.set_process_name(name),
                Entry::Full => self.is_full = true,
                declaration => {
                    self.keys +=
                        if let Entry::Category(_, it) = &declaration { it.tags.len() } else { 0 };
                    self.declarations += 1;
                    declared.push(declaration);
                }
            }
            self.is_full |= self.keys > MAX_KEYS || self.declarations > MAX_DECLARATIONS;
        }
        if !declared.is_empty() {
            sink.update_catalog(|catalog| {
                for declaration in declared {
                    match declaration {
                        Entry::Category(name, category) => {
                            _ = catalog.categories.insert(name, category)
                        }
                        Entry::AllowedKey(key) => _ = catalog.allowed_keys.insert(key),
                        _ => {}
                    }
                }
            });
        }
        Some(())
    }
}
