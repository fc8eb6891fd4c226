//! Finds the file that a binary's debug information has been moved to, where GDB would.

use std::{
    ffi::OsStr,
    fs::File,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use object::{Object, ReadCache, read::elf::ElfFile64};

use super::binary::open_regular;

const SYSTEM_FOLDER: &str = "/usr/lib/debug";

/// Only a file with the same build id is taken, since any other would give wrong names.
pub(super) fn find<'data>(binary: &impl Object<'data>, path: &Path) -> Option<File> {
    let build_id = binary.build_id().ok()??;
    let hex: String = build_id.iter().map(|byte| format!("{byte:02x}")).collect();
    let (first, rest) = hex.split_at_checked(2)?;
    let mut candidates =
        vec![PathBuf::from(format!("{SYSTEM_FOLDER}/.build-id/{first}/{rest}.debug"))];
    if let (Ok(Some((name, _))), Some(folder)) = (binary.gnu_debuglink(), path.parent()) {
        let in_system_folder = Path::new(SYSTEM_FOLDER).join(folder.strip_prefix("/").ok()?);
        let folders = [folder.into(), folder.join(".debug"), in_system_folder];
        candidates.extend(folders.map(|folder| folder.join(OsStr::from_bytes(name))));
    }
    let others = candidates.iter().filter(|candidate| *candidate != path);
    others.filter_map(|candidate| open_regular(candidate)).find(|file| has_build_id(file, build_id))
}

fn has_build_id(file: &File, build_id: &[u8]) -> bool {
    let cache = ReadCache::new(file);
    let elf = ElfFile64::<object::Endianness, _>::parse(&cache);
    elf.is_ok_and(|elf| elf.build_id() == Ok(Some(build_id)))
}
