//! `/tmp/perf-PID.map`, in which a JIT names its code.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{BufRead, BufReader, Read, Seek, SeekFrom},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use crate::sources::system::linux::proc;

const MAX_LINE_BYTES: u64 = 64 << 10;
const MAX_ENTRIES: usize = 1 << 20;

pub(crate) struct JitMap {
    /// As the process sees it, and as we do once the process has gone.
    pub paths: [PathBuf; 2],
    /// It is kept open, in case the process removes it.
    file: Option<File>,
    read_bytes: u64,
    /// The line that ends at `read_bytes`.
    last_line: Vec<u8>,
    /// By start, each with its end. No two overlap.
    code: BTreeMap<u64, (u64, String)>,
}

impl JitMap {
    pub fn new(pid: u32) -> Self {
        let name = |pid| format!("perf-{pid}.map");
        let paths = [proc::temporary_file(pid, name), Path::new("/tmp").join(name(pid))];
        Self { paths, file: None, read_bytes: 0, last_line: Vec::new(), code: BTreeMap::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.code.is_empty()
    }

    /// Reads the whole lines that have been added.
    pub fn refresh(&mut self) {
        let reopened = self.paths.iter().find_map(|path| open(path));
        let Some(file) = reopened.or(self.file.take()) else { return };
        if self.is_rewritten(&file) {
            self.rewind();
        }
        let mut lines = BufReader::new(&file);
        _ = lines.seek(SeekFrom::Start(self.read_bytes));
        let mut line = Vec::new();
        while self.code.len() < MAX_ENTRIES
            && lines.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line).is_ok()
            && (line.ends_with(b"\n") || line.len() as u64 == MAX_LINE_BYTES)
        {
            self.add(&String::from_utf8_lossy(&line));
            self.read_bytes += line.len() as u64;
            self.last_line = std::mem::take(&mut line);
        }
        self.file = Some(file);
    }

    /// Has the next refresh read the file from its start.
    pub fn rewind(&mut self) {
        self.read_bytes = 0;
        self.last_line.clear();
    }

    pub fn name(&self, address: u64) -> Option<&str> {
        let (_, (end, name)) = self.code.range(..=address).next_back()?;
        (address < *end).then_some(name)
    }

    /// The JVM writes its whole map anew each time.
    fn is_rewritten(&self, file: &File) -> bool {
        let mut bytes = vec![0; self.last_line.len()];
        let offset = self.read_bytes - bytes.len() as u64;
        file.read_exact_at(&mut bytes, offset).is_err() || bytes != self.last_line
    }

    /// The code that was there before has been freed.
    fn add(&mut self, line: &str) {
        let Some((start, end, name)) = parse(line).filter(|(start, end, _)| start < end) else {
            return;
        };
        while let Some((&old_start, (old_end, _))) = self.code.range(..end).next_back()
            && *old_end > start
        {
            self.code.remove(&old_start);
        }
        self.code.insert(start, (end, name.into()));
    }
}

fn parse(line: &str) -> Option<(u64, u64, &str)> {
    let mut words = line.trim_end().splitn(3, ' ');
    let mut hex = || u64::from_str_radix(words.next()?.trim_start_matches("0x"), 16).ok();
    let (start, len) = (hex()?, hex()?);
    Some((start, start.saturating_add(len), words.next()?))
}

fn open(path: &Path) -> Option<File> {
    let file = File::options()
        .read(true)
        .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
        .open(path)
        .ok()?;
    file.metadata().is_ok_and(|metadata| metadata.is_file()).then_some(file)
}
