//! A file takes its permissions from its folder, and the temporary folder is the user's own.

use std::{
    env,
    fs::{self, File, Metadata, OpenOptions},
    io,
    path::{self, Path, PathBuf},
};

pub(crate) const LIST_SEPARATOR: &str = ";";

pub(crate) fn is_same_file(_: &File, path: &Path) -> bool {
    path.exists()
}

pub(crate) fn inherit_mode(_: &mut OpenOptions, _: &Metadata) {}

pub(crate) fn inherit_owner(_: &File, _: &Metadata) -> io::Result<()> {
    Ok(())
}

pub(crate) fn set_mode(_: &Path, _: u32) -> io::Result<()> {
    Ok(())
}

pub(crate) fn is_ours(_: &Metadata) -> bool {
    true
}

/// Ordinary users cannot make symbolic links.
pub(crate) fn open_beneath(folder: &Path, inner: &Path) -> io::Result<File> {
    File::open(folder.join(inner))
}

pub(crate) fn private_folders() -> tempfile::Builder<'static, 'static> {
    tempfile::Builder::new()
}

pub(crate) fn temporary_folders() -> io::Result<Vec<PathBuf>> {
    Ok(vec![path::absolute(env::temp_dir())?])
}

pub(crate) fn allows_programs(_: &Path) -> bool {
    true
}

/// A hard link would not do: no name of a running program can be removed.
pub(crate) fn link_program(program: &Path, link: &Path) -> io::Result<()> {
    fs::copy(program, link).map(drop)
}
