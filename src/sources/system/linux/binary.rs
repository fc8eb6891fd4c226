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
use object::{Object, ObjectSection, ObjectSegment, ReadCache, read::elf::ElfFile64};

use super::{functions::Functions, proc, record::Mapping, unwind::Unwinder};

const VDSO: &str = "[vdso]";
const DELETED: &str = " (deleted)";

pub(super) struct Binary {
    pub path: String,
    pub contents: Option<Contents>,
}

/// All addresses are the file's own, wherever it is mapped.
pub(super) struct Contents {
    pub file: File,
    /// By `.eh_frame`; and by `.debug_frame`, or failing that by frame pointers.
    unwinders: [Unwinder; 2],
    /// They jump to other libraries, and may be in no table.
    stubs: Range<u64>,
    version: Option<(u64, i64, i64)>,
    /// Ranges of the file, and the address of each.
    segments: Vec<(Range<u64>, u64)>,
    functions: Option<Functions>,
}

impl Binary {
    pub fn is_file(mapping: &Mapping) -> bool {
        mapping.path == Path::new(VDSO)
            || mapping.inode != 0 && !mapping.path.starts_with("/memfd:")
    }

    pub fn load(tid: u32, mapping: &Mapping) -> Self {
        let path = mapping.path.to_string_lossy();
        let file = if path == VDSO { own_vdso() } else { open(tid, mapping) };
        Self {
            path: path.trim_end_matches(DELETED).into(),
            contents: file.and_then(Contents::read),
        }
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
    pub fn function_at(&self, address: u64) -> u64 {
        let functions = self.contents.as_ref().and_then(|contents| contents.functions.as_ref());
        functions.and_then(|functions| functions.start_of(address)).unwrap_or(address)
    }
}

impl Contents {
    fn read(file: File) -> Option<Self> {
        let cache = ReadCache::new(file);
        let elf = ElfFile64::<object::Endianness, _>::parse(&cache).ok()?;
        let section = |name| elf.section_by_name(name);
        let range =
            |name| section(name).map(|it| it.address()..it.address().saturating_add(it.size()));
        let data =
            |name| section(name)?.data().ok().filter(|it| !it.is_empty()).map(Arc::<[u8]>::from);
        let sections = ExplicitModuleSectionInfo {
            text_svma: range(".text"),
            got_svma: range(".got"),
            eh_frame_svma: range(".eh_frame"),
            eh_frame: data(".eh_frame"),
            eh_frame_hdr_svma: range(".eh_frame_hdr"),
            eh_frame_hdr: data(".eh_frame_hdr"),
            debug_frame: data(".debug_frame"),
            ..Default::default()
        };
        let functions = Functions::new(&sections);
        let debug_sections = ExplicitModuleSectionInfo {
            debug_frame: sections.debug_frame.clone(),
            ..Default::default()
        };
        let unwinders = [sections, debug_sections].map(|sections| {
            let mut unwinder = Unwinder::new();
            unwinder.add_module(Module::new(String::new(), 0..u32::MAX.into(), 0, sections));
            unwinder
        });
        let stubs = range(".plt").unwrap_or_default();
        let segments = elf.segments().map(|it| (it.file_range(), it.address()));
        let segments = segments
            .map(|((start, len), address)| (start..start.saturating_add(len), address))
            .collect();
        let file = cache.into_inner();
        Some(Self { version: version(&file), file, unwinders, stubs, segments, functions })
    }

    pub fn unwinder_for(&self, address: u64) -> &Unwinder {
        let is_covered = self.stubs.contains(&address)
            || self
                .functions
                .as_ref()
                .is_none_or(|functions| functions.start_of(address).is_some());
        &self.unwinders[usize::from(!is_covered)]
    }

    /// One that has been overwritten would give wrong names, or fault.
    pub fn is_unchanged(&self) -> bool {
        version(&self.file) == self.version
    }
}

fn version(file: &File) -> Option<(u64, i64, i64)> {
    file.metadata().ok().map(|it| (it.size(), it.mtime(), it.mtime_nsec()))
}

/// The process may be in a container, or gone, and its file replaced.
fn open(tid: u32, mapping: &Mapping) -> Option<File> {
    let Mapping { start, end, inode, path, .. } = mapping;
    let mut in_root = PathBuf::from(format!("/proc/{tid}/root")).into_os_string();
    in_root.push(path);
    let open = |path: &PathBuf| {
        let is_file = fs::metadata(path).ok()?.is_file();
        is_file
            .then(|| File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok())?
    };
    let named = [in_root.into(), path.clone()];
    let kept = [
        format!("/proc/{tid}/exe").into(),
        format!("/proc/{tid}/map_files/{start:x}-{end:x}").into(),
    ];
    let mut files = named.iter().chain(&kept).filter_map(open);
    // Some layered file systems show another inode than the one that is mapped.
    files
        .find(|file| file.metadata().is_ok_and(|it| it.ino() == *inode))
        .or_else(|| open(&named[0]))
}

/// It is the same in every process.
fn own_vdso() -> Option<File> {
    let mappings = proc::code_mappings(std::process::id());
    let vdso = mappings.iter().find(|it| it.path == Path::new(VDSO))?;
    let mut bytes = vec![0; (vdso.end - vdso.start) as usize];
    File::open("/proc/self/mem").ok()?.read_exact_at(&mut bytes, vdso.start).ok()?;
    let mut file =
        File::from(rustix::fs::memfd_create("vdso", rustix::fs::MemfdFlags::CLOEXEC).ok()?);
    file.write_all(&bytes).ok().map(|()| file)
}
