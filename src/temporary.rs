//! Temporary folders that no other user can look into.

use std::{env, io, path::Path};

use tempfile::TempDir;

pub(crate) fn private_folder() -> io::Result<TempDir> {
    private_folder_in(&env::temp_dir())
}

pub(crate) fn private_folder_in(parent: &Path) -> io::Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    // On Windows the temporary folder is the user's own already.
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix("cdp-trace-").tempdir_in(parent)
}
