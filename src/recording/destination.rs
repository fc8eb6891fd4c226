//! Where a client may have a file written, and under which names.

use std::{
    fs, io,
    path::{Component, Path, PathBuf},
};

use crate::formats::{Encoding, json::Flavor};

const MAX_LINKS: usize = 40;

/// How far a client's paths may lead.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum AllowedPaths {
    OutputFolder,
    Anywhere,
}

impl AllowedPaths {
    /// Says whether a file may be written at or beside `path`. Both paths must be [resolved](resolve).
    pub(super) fn check(self, path: &Path, output_folder: &Path) -> Result<(), String> {
        if self == Self::Anywhere
            || path.parent().is_some_and(|parent| parent.starts_with(output_folder))
        {
            return Ok(());
        }
        Err(format!(
            "{path:?} is outside the output folder, {}, which TCP clients may not leave",
            output_folder.display()
        ))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Destination {
    /// Absolute, with no links, so that two spellings of a file are equal.
    pub path: PathBuf,
    pub encoding: Encoding,
    stem: String,
    extensions: String,
    /// The output folder, if the file is in it: the one folder that is made when it is missing.
    pub folder_to_make: Option<PathBuf>,
}

impl Destination {
    /// A relative `file` is in the output folder. Nothing is touched.
    pub fn new(
        file: &str,
        folder: &Path,
        allowed: AllowedPaths,
        flavor: Flavor,
    ) -> Result<Self, String> {
        let describe = |error| format!("Cannot write {file:?}: {error}");
        let folder = resolve(folder).map_err(describe)?;
        let path = resolve(&folder.join(file)).map_err(describe)?;
        allowed.check(&path, &folder)?;
        if fs::metadata(&path).is_ok_and(|metadata| !metadata.is_file()) {
            return Err(format!("{} is there already, and is not a file", path.display()));
        }
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let (encoding, stem) = Encoding::of_file(&name, flavor)
            .ok_or_else(|| format!("{name:?} must end in {}", Encoding::EXTENSIONS))?;
        let (stem, extensions) = (stem.into(), name[stem.len()..].into());
        let folder_to_make = (path.parent() == Some(&folder)).then_some(folder);
        Ok(Self { path, encoding, stem, extensions, folder_to_make })
    }

    /// `trace.json` becomes `trace.LABEL.json`, which opens in the same programs.
    pub fn labelled(&self, label: &str) -> Self {
        let stem = format!("{}.{label}", self.stem);
        Self {
            path: self.path.with_file_name(format!("{stem}{}", self.extensions)),
            stem,
            ..self.clone()
        }
    }
}

/// Like `fs::canonicalize`, for a path whose end need not exist yet.
pub(super) fn resolve(path: &Path) -> io::Result<PathBuf> {
    let (mut resolved, mut rest, mut links) = (PathBuf::new(), std::path::absolute(path)?, 0);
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
