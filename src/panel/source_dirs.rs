//! The folders whose source files a client may read.
//!
//! Any producer can put any path in a trace, and whoever can write in a folder can put links there.
//! So a file is judged by where it really is, and is then opened without following any link.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    io::{self, Read},
    path::{Component, Path, PathBuf},
};

use crate::os::files::open_beneath;

use percent_encoding::percent_decode_str;

use crate::model::frame_origin::is_installed_path;

const MAX_FILE_BYTES: u64 = 8 << 20;

/// Each is a real path, with no link in it.
#[derive(Clone, Debug, Default)]
pub(crate) struct SourceDirs(Vec<PathBuf>);

impl SourceDirs {
    /// The error names the folder.
    pub fn new(folders: impl IntoIterator<Item = impl AsRef<Path>>) -> io::Result<Self> {
        let real_path = |folder: &Path| {
            // The dot makes it fail for anything but a folder.
            folder.join(".").canonicalize().map_err(|error| {
                io::Error::new(
                    error.kind(),
                    format!("cannot show sources from {}: {error}", folder.display()),
                )
            })
        };
        folders
            .into_iter()
            .map(|folder| real_path(folder.as_ref()))
            .collect::<io::Result<_>>()
            .map(Self)
    }

    pub fn extend(&mut self, others: &Self) {
        self.0.extend_from_slice(&others.0);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The real path of the file that a trace names, if that file may be read.
    ///
    /// A compiler's relative paths begin at the root of the project, which may be above the folder.
    /// A path that leads to different files from different folders gives none of them.
    pub(super) fn find(&self, named: &str) -> Option<PathBuf> {
        // V8 names a module by its URL, in which a space is `%20`.
        let decoded = percent_decode_str(named).decode_utf8_lossy();
        let find_from =
            |folder| self.find_from(folder, named).or_else(|| self.find_from(folder, &decoded));
        let mut found = self.0.iter().map(PathBuf::as_path).filter_map(find_from);
        let first = found.next()?;
        found.all(|other| other == first).then_some(first)
    }

    /// Finds the files of a trace that was recorded in another place, as in CI. They must share one root: the
    /// one under which most are found. By itself, each `src/lib.rs` of any package would match.
    pub(super) fn find_moved<'a>(&self, missing: &[&'a str]) -> Vec<(&'a str, PathBuf)> {
        let mut by_root = BTreeMap::<&str, Vec<_>>::new();
        for &named in
            missing.iter().filter(|named| named.starts_with('/') && !is_installed_path(named))
        {
            for (slash, _) in named.match_indices('/') {
                if let Some(path) = self.find(&named[slash + 1..]) {
                    by_root.entry(&named[..slash]).or_default().push((named, path));
                }
            }
        }
        let best =
            by_root.into_iter().max_by_key(|(root, files)| (files.len(), Reverse(root.len())));
        best.map(|(_, files)| files).unwrap_or_default()
    }

    fn find_from(&self, folder: &Path, named: &str) -> Option<PathBuf> {
        let is_small_file = |path: &Path| {
            path.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_FILE_BYTES)
        };
        let mut candidates =
            folder.ancestors().filter_map(|root| root.join(named).canonicalize().ok());
        candidates.find(|path| self.split(path).is_some() && is_small_file(path))
    }

    /// Reads a file that [`find`](Self::find) gave.
    pub fn read(&self, path: &Path) -> io::Result<String> {
        let (folder, inner) = self.split(path).ok_or(io::ErrorKind::PermissionDenied)?;
        let file = open_beneath(folder, inner)?;
        let metadata = file.metadata()?;
        if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES {
            return Err(io::Error::other(format!(
                "it is not a file of up to {MAX_FILE_BYTES} bytes"
            )));
        }
        let mut bytes = Vec::new();
        file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// The folder that a path lies in, and the rest of the path. Hidden files such as `.env` and
    /// `.git/config` are no sources, and may hold secrets.
    fn split<'a>(&'a self, path: &'a Path) -> Option<(&'a Path, &'a Path)> {
        let is_visible = |part: Component| matches!(part, Component::Normal(name) if !name.as_encoded_bytes().starts_with(b"."));
        self.0.iter().find_map(|folder| {
            let inner = path.strip_prefix(folder).ok()?;
            inner.components().all(is_visible).then_some((folder.as_path(), inner))
        })
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn files_are_found_by_their_url_and_from_another_machines_path() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        fs::create_dir(root.join("src")).unwrap();
        for name in ["src/lib.rs", "src/my cart.rs"] {
            fs::write(root.join(name), "").unwrap();
        }
        let folders = SourceDirs::new([&root]).unwrap();
        let encoded = format!("{}/src/my%20cart.rs", root.display());
        assert_eq!(folders.find(&encoded), Some(root.join("src/my cart.rs")));

        let own = ["/ci/shop/src/lib.rs", "/ci/shop/src/my cart.rs"];
        let others = ["/ci/helper/src/lib.rs", "/c/registry/src/index/a-1.0.0/src/lib.rs"];
        let expected = [(own[0], root.join("src/lib.rs")), (own[1], root.join("src/my cart.rs"))];
        assert_eq!(folders.find_moved(&[own, others].concat()), expected);
    }
}
