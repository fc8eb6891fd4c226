//! Temporary folders that no other user can look into.

use std::{env, io, path::Path};

use tempfile::TempDir;

use crate::os::files;

pub(crate) fn private_folder() -> io::Result<TempDir> {
    private_folder_in(&env::temp_dir())
}

pub(crate) fn private_folder_in(parent: &Path) -> io::Result<TempDir> {
    files::private_folders().prefix("cdp-trace-").tempdir_in(parent).map_err(|error| {
        io::Error::new(error.kind(), format!("cannot make a temporary folder: {error}"))
    })
}
