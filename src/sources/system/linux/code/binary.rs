//! An executable or a library. It is kept open, so that it can be read after it has been deleted.

use std::{
    fs::{self, File},
    io::Write,
    ops::Range,
    os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::Arc,
};

use framehop::{ExplicitModuleSectionInfo, Module, Unwinder as _};
use object::{FileKind, Object, ObjectSection, ObjectSegment, ReadCache, read::elf::ElfFile64};

use super::{
    cpython, debug_file,
    functions::FunctionStarts,
    go_sections,
    go_table::{GoFunction, GoTable},
    unwind::Unwinder,
};
use crate::{
    model::hull,
    sources::system::linux::{proc, record::Mapping},
};

const VDSO: &str = "[vdso]";
const DELETED: &str = " (deleted)";
/// How the paths of shared memory begin.
const MEMORY_PATHS: [&str; 4] = ["/memfd:", "/dev/zero", "/dev/shm/", "/SYSV"];

pub(crate) struct Binary {
    pub path: String,
    /// Such a file has no contents.
    pub is_32_bit: bool,
    pub contents: Option<Contents>,
}

/// All addresses are the file's own, wherever it is mapped.
pub(crate) struct Contents {
    pub file: File,
    pub debug_file: Option<File>,
    go_table: Option<GoTable>,
    is_free_threaded_python: bool,
    #[cfg(target_arch = "x86_64")]
    pub(super) text: Range<u64>,
    /// By `.eh_frame`; and by `.debug_frame`, or failing that by frame pointers.
    unwinders: [Unwinder; 2],
    /// They jump to other libraries, and may be in no table.
    pub(super) stubs: Range<u64>,
    version: Option<(u64, i64, i64)>,
    /// Ranges of the file, and the address of each.
    pub(super) segments: Vec<(Range<u64>, u64)>,
    pub(super) functions: Option<FunctionStarts>,
}

impl Binary {
    pub fn is_file(mapping: &Mapping) -> bool {
        mapping.path == Path::new(VDSO) || mapping.inode != 0
    }

    pub fn load(tid: u32, mapping: &Mapping) -> Self {
        let path = mapping.path.to_string_lossy();
        let file = if path == VDSO { own_vdso() } else { open(tid, mapping) };
        let kind = file.as_ref().and_then(|file| FileKind::parse(&ReadCache::new(file)).ok());
        let path = path.trim_end_matches(DELETED);
        Self {
            path: path.into(),
            is_32_bit: kind == Some(FileKind::Elf32),
            contents: file.and_then(|file| Contents::read(file, path.as_ref())),
        }
    }

    /// It reads far less of the file than [`Self::load`] does.
    #[cfg(feature = "cli")]
    pub fn maps_free_threaded_python(tid: u32, mapping: &Mapping) -> bool {
        let Some(file) = open(tid, mapping) else { return false };
        let cache = ReadCache::new(file);
        let elf = ElfFile64::<object::Endianness, _>::parse(&cache);
        elf.is_ok_and(|elf| cpython::is_free_threaded(&elf))
    }

    /// Some JITs write their code to shared memory. A whole program may be run from there too.
    pub fn is_jit_memory(&self) -> bool {
        self.contents.is_none() && MEMORY_PATHS.iter().any(|start| self.path.starts_with(start))
    }

    /// A file that has been overwritten would give wrong names, or fault.
    pub fn current_contents(&self) -> Option<&Contents> {
        self.contents.as_ref().filter(|contents| version(&contents.file) == contents.version)
    }

    /// It differs between files, and between builds of one.
    pub fn identity(&self) -> impl std::hash::Hash {
        (&self.path, self.contents.as_ref().and_then(|contents| contents.version))
    }

    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    pub fn address_of(&self, file_offset: u64) -> u64 {
        let mut segments = self.contents.iter().flat_map(|contents| &contents.segments);
        let segment = segments.find(|(range, _)| range.contains(&file_offset));
        segment
            .map_or(file_offset, |(range, address)| address.wrapping_add(file_offset - range.start))
    }

    /// The start of the function there, if that is known.
    pub fn function_at(&self, address: u64) -> Option<u64> {
        self.contents.as_ref()?.functions.as_ref()?.start_of(address)
    }

    pub fn go_function_at(&self, address: u64) -> Option<GoFunction<'_>> {
        self.contents.as_ref()?.go_table.as_ref()?.function_at(address)
    }

    pub fn is_free_threaded_python(&self) -> bool {
        self.contents.as_ref().is_some_and(|contents| contents.is_free_threaded_python)
    }
}

impl Contents {
    fn read(file: File, path: &Path) -> Option<Self> {
        let cache = ReadCache::new(file);
        let elf = ElfFile64::<object::Endianness, _>::parse(&cache).ok()?;
        let section = |name| elf.section_by_name(name);
        let range = |name| {
            section(name).map(|found| found.address()..found.address().saturating_add(found.size()))
        };
        let data = |name| section_data(&elf, name);
        let debug_file = debug_file::find(&elf, path);
        let separate_debug_frame = || {
            let cache = ReadCache::new(debug_file.as_ref()?);
            section_data(&ElfFile64::<object::Endianness, _>::parse(&cache).ok()?, ".debug_frame")
        };
        let sections = ExplicitModuleSectionInfo {
            text_svma: range(".text"),
            got_svma: range(".got"),
            eh_frame_svma: range(".eh_frame"),
            eh_frame: data(".eh_frame"),
            eh_frame_hdr_svma: range(".eh_frame_hdr"),
            eh_frame_hdr: data(".eh_frame_hdr"),
            debug_frame: data(".debug_frame").or_else(separate_debug_frame),
            ..Default::default()
        };
        let functions = FunctionStarts::new(&sections);
        let debug_sections = ExplicitModuleSectionInfo {
            debug_frame: sections.debug_frame.clone(),
            ..Default::default()
        };
        let unwinders = [sections, debug_sections].map(|sections| {
            let mut unwinder = Unwinder::new();
            unwinder.add_module(Module::new(String::new(), 0..u32::MAX.into(), 0, sections));
            unwinder
        });
        #[cfg(target_arch = "x86_64")]
        let text = range(".text").unwrap_or_default();
        let go_table = go_sections::find_table(&elf);
        let is_free_threaded_python = cpython::is_free_threaded(&elf);
        let stubs = [".plt", ".plt.got", ".plt.sec"].into_iter().filter_map(range);
        let stubs = stubs.reduce(|a, b| hull(&a, &b)).unwrap_or_default();
        let segments = elf.segments().map(|segment| (segment.file_range(), segment.address()));
        let segments = segments
            .map(|((start, len), address)| (start..start.saturating_add(len), address))
            .collect();
        let file = cache.into_inner();
        Some(Self {
            version: version(&file),
            file,
            debug_file,
            go_table,
            is_free_threaded_python,
            #[cfg(target_arch = "x86_64")]
            text,
            unwinders,
            stubs,
            segments,
            functions,
        })
    }

    pub(super) fn unwinder_for(&self, address: u64) -> &Unwinder {
        let is_covered = self.stubs.contains(&address)
            || self
                .functions
                .as_ref()
                .is_none_or(|functions| functions.start_of(address).is_some());
        &self.unwinders[usize::from(!is_covered)]
    }
}

fn section_data<'data>(elf: &impl Object<'data>, name: &str) -> Option<Arc<[u8]>> {
    let bytes = elf.section_by_name(name)?.uncompressed_data().ok()?;
    (!bytes.is_empty()).then(|| bytes.into())
}

/// It does not open a device, or wait for a pipe.
pub(crate) fn open_regular(path: &Path) -> Option<File> {
    let is_file = fs::metadata(path).ok()?.is_file();
    is_file.then(|| File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok())?
}

fn version(file: &File) -> Option<(u64, i64, i64)> {
    file.metadata().ok().map(|metadata| (metadata.size(), metadata.mtime(), metadata.mtime_nsec()))
}

/// The process may be in a container, or gone, and its file replaced.
fn open(tid: u32, mapping: &Mapping) -> Option<File> {
    let Mapping { start, end, inode, path, .. } = mapping;
    let mut in_root = PathBuf::from(format!("/proc/{tid}/root")).into_os_string();
    in_root.push(path);
    let named = [in_root.into(), path.clone()];
    let kept = [
        format!("/proc/{tid}/exe").into(),
        format!("/proc/{tid}/map_files/{start:x}-{end:x}").into(),
    ];
    // A file in memory has no name, but its process may have kept it open.
    let is_in_memory = path.as_os_str().as_encoded_bytes().starts_with(MEMORY_PATHS[0].as_bytes());
    let descriptors = is_in_memory.then(|| fs::read_dir(format!("/proc/{tid}/fd")).ok()).flatten();
    let descriptors = descriptors.into_iter().flatten().flatten().map(|entry| entry.path());
    let is_mapped =
        |path: &PathBuf| fs::metadata(path).is_ok_and(|metadata| metadata.ino() == *inode);
    let paths = named.iter().cloned().chain(kept).chain(descriptors.filter(is_mapped));
    let mut files = paths.filter_map(|path| open_regular(&path));
    // Some layered file systems show another inode than the one that is mapped.
    files
        .find(|file| file.metadata().is_ok_and(|metadata| metadata.ino() == *inode))
        .or_else(|| open_regular(&named[0]))
}

/// It is the same in every process.
fn own_vdso() -> Option<File> {
    let mappings = proc::code_mappings(std::process::id());
    let vdso = mappings.iter().find(|mapping| mapping.path == Path::new(VDSO))?;
    let mut bytes = vec![0; (vdso.end - vdso.start) as usize];
    File::open("/proc/self/mem").ok()?.read_exact_at(&mut bytes, vdso.start).ok()?;
    let mut file =
        File::from(rustix::fs::memfd_create("vdso", rustix::fs::MemfdFlags::CLOEXEC).ok()?);
    file.write_all(&bytes).ok().map(|()| file)
}
