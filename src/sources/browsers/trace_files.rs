//! The files into which browsers trace themselves.
//!
//! They hold every URL and header as it was, so none may outlive this process, however that ends. Each
//! is opened and unlinked as soon as its browser has made it. The browsers are given their folder by
//! way of our own descriptor, so one that starts after we have been killed cannot write there.

use std::{
    fs::{self, File},
    io,
    os::fd::AsRawFd,
    path::{Path, PathBuf},
    process,
    sync::{Arc, Weak},
    thread,
    time::Duration,
};

use parking_lot::Mutex;

use crate::probe::thread::mark_as_server_thread;

/// Chromium writes a temporary file beside its output, and renames it at the end. This output is a
/// folder, so that fails, and no browser's trace replaces another's.
const OUTPUT_NAME: &str = "output";
/// A browser takes far longer than this from making its file to loading a page.
const CLAIM_INTERVAL: Duration = Duration::from_millis(20);

pub(super) struct TraceFiles {
    folder: PathBuf,
    open_folder: File,
    claimed: Mutex<Vec<File>>,
}

impl TraceFiles {
    /// `folder` is empty and private.
    pub fn new(folder: &Path) -> io::Result<Arc<Self>> {
        fs::create_dir(folder.join(OUTPUT_NAME))?;
        let open_folder = File::open(folder)?;
        let files =
            Arc::new(Self { folder: folder.into(), open_folder, claimed: Mutex::default() });
        let watched = Arc::downgrade(&files);
        thread::Builder::new()
            .name("cdp-trace-fetch".into())
            .spawn(move || keep_claiming(&watched))?;
        Ok(files)
    }

    /// What a browser is told to write.
    pub fn output_path(&self) -> PathBuf {
        format!("/proc/{}/fd/{}/{OUTPUT_NAME}", process::id(), self.open_folder.as_raw_fd()).into()
    }

    /// The files so far, in the order in which their browsers ended.
    pub fn take(&self) -> io::Result<Vec<File>> {
        self.claim()?;
        let mut files = std::mem::take(&mut *self.claimed.lock());
        files.sort_by_cached_key(|file| file.metadata().and_then(|it| it.modified()).ok());
        Ok(files)
    }

    /// A file stays in the folder if it cannot be opened, so that `take` reports why.
    fn claim(&self) -> io::Result<()> {
        let mut claimed = self.claimed.lock();
        for entry in fs::read_dir(&self.folder)? {
            let path = entry?.path();
            if !path.ends_with(OUTPUT_NAME) {
                let file = File::open(&path)?;
                fs::remove_file(path)?;
                claimed.push(file);
            }
        }
        Ok(())
    }
}

fn keep_claiming(files: &Weak<TraceFiles>) {
    mark_as_server_thread();
    while files.upgrade().map(|files| files.claim()).is_some() {
        thread::sleep(CLAIM_INTERVAL);
    }
}
