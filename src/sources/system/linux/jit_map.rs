//! `/tmp/perf-PID.map`, in which a JIT names its code.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{BufRead, BufReader, Read},
    os::unix::fs::OpenOptionsExt,
};

use crate::sources::process_status;

const MAX_LINE_BYTES: u64 = 64 << 10;
const MAX_ENTRIES: usize = 1 << 20;

#[derive(Default)]
pub(super) struct JitMap {
    file: Option<BufReader<File>>,
    /// What has been written of the last line.
    line: Vec<u8>,
    /// By start, each with its end.
    code: BTreeMap<u64, (u64, String)>,
}

impl JitMap {
    /// Reads what has been added.
    pub fn refresh(&mut self, pid: u32) {
        self.file = self.file.take().or_else(|| open(pid).map(BufReader::new));
        let Some(file) = &mut self.file else { return };
        while self.code.len() < MAX_ENTRIES
            && file.take(MAX_LINE_BYTES).read_until(b'\n', &mut self.line).is_ok_and(|len| len > 0)
        {
            if self.line.ends_with(b"\n") || self.line.len() as u64 >= MAX_LINE_BYTES {
                self.code.extend(parse(&String::from_utf8_lossy(&self.line)));
                self.line.clear();
            }
        }
    }

    pub fn name(&self, address: u64) -> Option<&str> {
        let (_, (end, name)) = self.code.range(..=address).next_back()?;
        (address < *end).then_some(name)
    }
}

fn parse(line: &str) -> Option<(u64, (u64, String))> {
    let mut words = line.trim_end().splitn(3, ' ');
    let mut hex = || u64::from_str_radix(words.next()?.trim_start_matches("0x"), 16).ok();
    let (start, len) = (hex()?, hex()?);
    Some((start, (start.saturating_add(len), words.next()?.into())))
}

/// In a container it has another `/tmp`, and knows itself by another pid.
fn open(pid: u32) -> Option<File> {
    let pid_in_namespace = process_status::read(pid).and_then(|status| status.nspid?.pop());
    let own_pid = pid_in_namespace.map_or(pid, i32::cast_unsigned);
    let paths =
        [format!("/proc/{pid}/root/tmp/perf-{own_pid}.map"), format!("/tmp/perf-{pid}.map")];
    let open = |path| {
        File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path).ok()
    };
    paths
        .into_iter()
        .filter_map(open)
        .find(|file| file.metadata().is_ok_and(|metadata| metadata.is_file()))
}
