use std::{
    env,
    fs::{self, File, Metadata, OpenOptions, Permissions},
    io,
    os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown, symlink},
    path::{self, Path, PathBuf},
};

use rustix::fs::{Mode, OFlags, StatVfsMountFlags, open, openat, statvfs};

/// What stands between the folders of a variable such as `PATH`.
pub(crate) const LIST_SEPARATOR: &str = ":";

pub(crate) fn is_same_file(file: &File, path: &Path) -> bool {
    let identity = |metadata: Metadata| (metadata.dev(), metadata.ino());
    file.metadata().map(identity).ok() == fs::symlink_metadata(path).map(identity).ok()
}

/// A file that is made with these options is as private as the other one, from its first moment.
pub(crate) fn inherit_mode(options: &mut OpenOptions, other: &Metadata) {
    options.mode(other.mode());
}

/// Only root may give a file away.
pub(crate) fn inherit_owner(file: &File, other: &Metadata) -> io::Result<()> {
    fchown(file, Some(other.uid()), Some(other.gid()))
}

pub(crate) fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}

pub(crate) fn is_ours(metadata: &Metadata) -> bool {
    metadata.uid() == rustix::process::geteuid().as_raw()
}

/// It fails if a link has taken the place of any part of `inner`, and does not wait for a pipe.
pub(crate) fn open_beneath(folder: &Path, inner: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let mut opened = open(folder, flags, Mode::empty())?;
    for name in inner {
        opened = openat(&opened, name, flags, Mode::empty())?;
    }
    Ok(opened.into())
}

/// It makes folders that no other user can look into.
pub(crate) fn private_folders() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.permissions(Permissions::from_mode(0o700));
    builder
}

/// The best comes first. A private `/tmp` does not hide `/dev/shm`, and a command does not clean it.
pub(crate) fn temporary_folders() -> io::Result<Vec<PathBuf>> {
    Ok(vec!["/dev/shm".into(), path::absolute(env::temp_dir())?, "/tmp".into()])
}

pub(crate) fn allows_programs(folder: &Path) -> bool {
    let forbids = cfg_select! {
        any(target_os = "linux", target_os = "android") => StatVfsMountFlags::NOEXEC,
        _ => StatVfsMountFlags::empty(),
    };
    statvfs(folder).is_ok_and(|mount| !mount.f_flag.intersects(forbids))
}

/// Gives a program a second name.
pub(crate) fn link_program(program: &Path, link: &Path) -> io::Result<()> {
    symlink(program, link)
}
