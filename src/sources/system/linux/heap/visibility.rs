//! Tells whether a program's heap can be seen. Many that load our library allocate without it.

use std::{fs::File, os::unix::fs::MetadataExt};

use foldhash::HashMap;
use memchr::memmem;
use object::{Object, ObjectSection, ReadCache};
use parking_lot::Mutex;

use crate::{
    event::heap_ring::facts,
    model::{allocation::Heap, frame_role::is_python},
    sources::system::linux::record::Mapping,
};

/// How the names of the files begin that hold a runtime with a heap of its own.
const RUNTIME_FILES: [&str; 10] = [
    "libjvm.",
    "libcoreclr.",
    "libmono",
    "libruby",
    "libphp",
    "beam.smp",
    "libHSrts",
    "libjulia",
    "libluajit",
    "libR.so",
];
const RUNTIME_PROGRAMS: [&str; 4] = ["ruby", "php", "deno", "bun"];
const GO_SECTIONS: [&str; 2] = [".go.buildinfo", ".gopclntab"];
/// These begin the messages of allocators that a program may have under other names than `malloc`.
const ALLOCATOR_TEXTS: [&str; 2] = ["<jemalloc>: ", "mimalloc: "];

/// What is known of a program. Each sign, once seen, stays.
#[derive(Clone, Copy, Default)]
pub(super) struct Signs {
    has_runtime_heap: bool,
    has_own_allocator: bool,
    has_counting_allocator: bool,
    has_v8: bool,
    pub has_v8_samples: bool,
    pub has_v8_failed: bool,
}

impl Signs {
    pub fn of_executable(pid: u32) -> Self {
        /// A device, an inode and a time of change.
        type FileKey = (u64, u64, [i64; 2]);
        /// A script may run one program thousands of times.
        static KNOWN: Mutex<Option<HashMap<FileKey, Signs>>> = Mutex::new(None);
        const MAX_KNOWN: usize = 4096;

        let Ok(file) = File::open(format!("/proc/{pid}/exe")) else { return Self::default() };
        let Ok(metadata) = file.metadata() else { return Self::default() };
        let mut known = KNOWN.lock();
        known.take_if(|known| known.len() >= MAX_KNOWN);
        let key = (metadata.dev(), metadata.ino(), [metadata.ctime(), metadata.ctime_nsec()]);
        *known.get_or_insert_default().entry(key).or_insert_with(|| Self::of_file(file))
    }

    fn of_file(file: File) -> Self {
        let cache = ReadCache::new(file);
        let Ok(elf) = object::read::elf::ElfFile64::<object::Endianness, _>::parse(&cache) else {
            return Self::default();
        };
        // Only Rust swaps its allocator without replacing `malloc`, and only its programs are worth the search.
        let data_of =
            |name| elf.section_by_name(name).and_then(|it| it.data().ok()).unwrap_or_default();
        let has_own_allocator = memmem::find(data_of(".comment"), b"rustc").is_some() && {
            let constants = data_of(".rodata");
            // This crate has those texts too, but with no NUL before them as C's have.
            ALLOCATOR_TEXTS
                .iter()
                .any(|text| memmem::find(constants, format!("\0{text}").as_bytes()).is_some())
        };
        let has_runtime_heap = GO_SECTIONS.iter().any(|name| elf.section_by_name(name).is_some());
        Self { has_runtime_heap, has_own_allocator, ..Self::default() }
    }

    pub fn of_running(facts: u32, mappings: &[Mapping]) -> Self {
        let has = |fact: u32| facts & fact != 0;
        let is_runtime = |name: &str| {
            let program = name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.');
            RUNTIME_FILES.iter().any(|start| name.starts_with(start))
                || RUNTIME_PROGRAMS.contains(&program)
                || name.starts_with("libpython")
                    && is_python(name)
                    && has(facts::ARE_NOTED)
                    && !has(facts::HAS_PYTHON)
        };
        let mut names = mappings.iter().filter_map(|mapping| mapping.path.file_name()?.to_str());
        Self {
            has_runtime_heap: has(facts::HAS_UNKNOWN_PYTHON) || names.any(is_runtime),
            has_own_allocator: has(facts::HAS_OWN_MALLOC),
            has_counting_allocator: has(facts::HAS_COUNTING_ALLOCATOR),
            has_v8: has(facts::HAS_V8),
            ..Self::default()
        }
    }

    pub fn add(&mut self, other: Self) {
        self.has_runtime_heap |= other.has_runtime_heap;
        self.has_own_allocator |= other.has_own_allocator;
        self.has_counting_allocator |= other.has_counting_allocator;
        self.has_v8 |= other.has_v8;
    }

    /// Why its heap cannot be seen, if that is so.
    pub fn obstacle(&self) -> Option<&'static str> {
        if self.has_runtime_heap {
            Some("its runtime has a heap of its own")
        } else if self.has_own_allocator && !self.has_counting_allocator {
            Some(
                "it has an allocator of its own; in Rust, wrap that in cdp_trace::CountingAllocator",
            )
        } else if self.has_v8 && (!self.has_v8_samples || self.has_v8_failed) {
            Some(
                "V8 gave no samples, as when NODE_OPTIONS is replaced, or under Node's permission model",
            )
        } else {
            None
        }
    }

    pub fn heap(&self) -> Heap {
        Heap { is_seen: self.obstacle().is_none(), is_counted: self.has_counting_allocator }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shared_python_is_unseen_only_once_its_program_has_said_that_it_found_none() {
        let path = "/usr/lib/libpython3.11.so.1.0".into();
        let mappings = [Mapping { start: 0, end: 1, file_offset: 0, inode: 1, path }];
        let is_seen = |facts| Signs::of_running(facts, &mappings).heap().is_seen;
        assert!(is_seen(0) && is_seen(facts::ARE_NOTED | facts::HAS_PYTHON));
        assert!(!is_seen(facts::ARE_NOTED));
    }
}
