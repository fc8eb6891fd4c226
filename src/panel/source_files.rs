//! The source files that one trace names, and that its client may read.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use foldhash::{HashMap, HashSet};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::source_dirs::SourceDirs;
use crate::{
    formats::json::panel::{SourceLink, SourceLinks},
    model::{Body, Event, Trace, allocation},
    schema::json::script_id,
};

/// Looking for a file takes several system calls, and a producer can name any number.
const MAX_NAMED_FILES: usize = 1 << 13;
/// Cargo names the files of every package that is built on its own from here.
const PACKAGE_SOURCE_FOLDER: &str = "src/";
/// The panel makes links only of web addresses. This one is never fetched, and leads nowhere.
const PANEL_ORIGIN: &str = "http://sources.invalid";
const ESCAPED_IN_URLS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'_').remove(b'-');

#[derive(Default)]
pub(crate) struct SourceFiles {
    pub by_script_id: BTreeMap<u32, SourceFile>,
    /// One file may have several names, such as a relative and an absolute one.
    script_ids_by_name: HashMap<String, u32>,
}

#[derive(Clone, PartialEq)]
pub(crate) struct SourceFile {
    pub path: PathBuf,
}

impl SourceFile {
    pub fn file_url(&self) -> String {
        self.url("file://")
    }

    pub fn panel_url(&self) -> String {
        self.url(PANEL_ORIGIN)
    }

    fn url(&self, origin: &str) -> String {
        format!("{origin}{}", utf8_percent_encode(&self.path.to_string_lossy(), ESCAPED_IN_URLS))
    }
}

impl SourceFiles {
    pub fn find(trace: &Trace, folders: &SourceDirs) -> Self {
        let mut files = Self::default();
        if folders.is_empty() {
            return files;
        }
        let (mut found, mut missing) = (Vec::new(), Vec::new());
        for name in named_files(trace) {
            match folders.find(name) {
                Some(path) => found.push((name, path)),
                None => missing.push(name),
            }
        }
        // Where any file is in its own place, the missing ones are other projects'.
        if !found.iter().any(|(name, _)| name.starts_with('/')) {
            found.extend(folders.find_moved(&missing));
        }
        for (name, path) in found {
            let id = script_id(&path.to_string_lossy());
            let file = SourceFile { path };
            // Where two paths have one id, the second must not show the first one's text.
            if *files.by_script_id.entry(id).or_insert_with(|| file.clone()) == file {
                files.script_ids_by_name.insert(name.into(), id);
            }
        }
        files
    }

    /// With its script's id.
    pub fn script_named(&self, name: &str) -> Option<(u32, &SourceFile)> {
        let id = *self.script_ids_by_name.get(name)?;
        Some((id, &self.by_script_id[&id]))
    }

    /// About what it takes in memory.
    pub fn bytes(&self) -> usize {
        let paths = self.by_script_id.values().map(|file| file.path.as_os_str().len());
        let names = self.script_ids_by_name.keys().map(String::len);
        paths.chain(names).map(|len| len + size_of::<(u32, String)>()).sum()
    }

    pub fn links(&self) -> SourceLinks {
        let link =
            |script_id| SourceLink { script_id, url: self.by_script_id[&script_id].panel_url() };
        Arc::new(
            self.script_ids_by_name.iter().map(|(name, &id)| (name.clone(), link(id))).collect(),
        )
    }
}

/// It leaves out a path such as `src/main.rs` if different programs name it, since each may mean a
/// file of its own.
fn named_files(trace: &Trace) -> Vec<&str> {
    // By file, the first event of each process that names it.
    let mut namers = HashMap::<&str, HashMap<u32, Event>>::default();
    for event in trace.events() {
        let frames = if let Body::Sample(sample) = event.body { sample.frames } else { &[] };
        let files = frames.iter().map(|frame| frame.file.as_str()).chain([&*event.site.file]);
        let files = files.chain(allocation::file_of(&event));
        for file in files.filter(|file| !file.is_empty()) {
            if namers.len() == MAX_NAMED_FILES && !namers.contains_key(file) {
                continue;
            }
            let events = namers.entry(file).or_default();
            if file.starts_with(PACKAGE_SOURCE_FOLDER) {
                events.entry(event.pid).or_insert(event);
            }
        }
    }
    namers.retain(|_, events| {
        events.values().map(Event::process_name).collect::<HashSet<_>>().len() <= 1
    });
    namers.into_keys().collect()
}
