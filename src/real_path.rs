//! The one spelling of a path, so that two names of a file compare equal.

use std::{
    fs, io,
    path::{Component, Path, PathBuf},
};

pub(crate) const MAX_PATH_BYTES: usize = 4096;
const MAX_LINKS: usize = 40;

/// Like `fs::canonicalize`, for a path whose end need not exist yet.
pub(crate) fn resolve(path: &Path) -> io::Result<PathBuf> {
    if path.as_os_str().len() > MAX_PATH_BYTES {
        return Err(io::ErrorKind::InvalidFilename.into());
    }
    let mut resolved = PathBuf::new();
    let mut rest = std::path::absolute(path)?;
    let mut links = 0;
    loop {
        let mut components = rest.components();
        match components.next() {
            None => return Ok(resolved),
            Some(Component::ParentDir) => _ = resolved.pop(),
            Some(Component::CurDir) => {}
            Some(component) => resolved.push(component),
        }
        rest = components.as_path().into();
        if let Ok(link) = fs::read_link(&resolved) {
            links += 1;
            if links > MAX_LINKS {
                return Err(io::Error::other("its links go round in a circle"));
            }
            resolved.pop();
            rest = link.join(rest);
        }
    }
}
