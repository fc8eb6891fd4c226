//! Writes a file so that an earlier one of its name stays whole until the new one is.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{self, Path, PathBuf},
};

use tempfile::NamedTempFile;

/// A temporary file beside the one that it is to replace, with the same permissions. Dropping it removes it.
pub(super) struct Replacement {
    pub temporary: NamedTempFile,
    path: PathBuf,
}

impl Replacement {
    /// The file need not exist yet. If `path` is a link, the file that it leads to is replaced.
    pub fn of(path: &Path) -> io::Result<Self> {
        let path = resolve(path)?;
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
    // Renaming would replace even a file that its owner has made read-only. This also makes the file that a link
    // leads to, if that is missing.
    File::options().create(true).append(true).open(path)?;
    let mut replacement = Replacement::of(path)?;
    replacement.temporary.write_all(content)?;
    replacement.finish().map(drop)
}

/// Follows links, unless the file is yet to be made.
pub(super) fn resolve(path: &Path) -> io::Result<PathBuf> {
    path.canonicalize().or_else(|_| path::absolute(path))
}
