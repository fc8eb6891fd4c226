//! Writes a file so that an earlier one of its name stays whole until the new one is.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;

use crate::real_path;

/// A temporary file beside the one that it is to replace, with the same permissions. Dropping it removes it.
pub(super) struct Replacement {
    pub temporary: NamedTempFile,
    path: PathBuf,
}

impl Replacement {
    /// The file need not exist yet. If `path` is a link, the file that it leads to is replaced.
    pub fn of(path: &Path) -> io::Result<Self> {
        let path = real_path::resolve(path)?;
        // Unlike tempfile's own files, this one follows the umask.
        let create = |path: &Path| File::create_new(path);
        let folder = path.parent().unwrap_or(&path);
        let temporary = tempfile::Builder::new().prefix(".cdp-trace-").make_in(folder, create)?;
        if let Ok(earlier) = fs::metadata(&path) {
            temporary.as_file().set_permissions(earlier.permissions())?;
        }
        Ok(Self { temporary, path })
    }

    pub fn finish(self) -> io::Result<File> {
        Ok(self.temporary.persist(self.path)?)
    }
}

pub(super) fn write(path: &Path, content: &[u8]) -> io::Result<()> {
    // Renaming would replace even a file that its owner has made read-only.
    if path.exists() {
        File::options().append(true).open(path)?;
    }
    let mut replacement = Replacement::of(path)?;
    replacement.temporary.write_all(content)?;
    replacement.finish().map(drop)
}
