//! Finds out who has a port, from `/proc`.

use std::{fs, path::Path};

const LISTENING: &str = "0A";

/// Words to follow "the port is in use".
pub(super) fn holder(port: u16) -> String {
    let holder = listening_inode(port).and_then(|inode| process_with(&format!("socket:[{inode}]")));
    holder.map_or("(Chrome's debugging port?)".into(), |pid| {
        format!("by {}", super::describe_process(pid))
    })
}

fn listening_inode(port: u16) -> Option<String> {
    let tables =
        ["/proc/net/tcp", "/proc/net/tcp6"].map(|it| fs::read_to_string(it).unwrap_or_default());
    let suffix = format!(":{port:04X}");
    tables.iter().flat_map(|table| table.lines()).find_map(|line| {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [_, local, _, LISTENING, _, _, _, _, _, inode, ..] if local.ends_with(&suffix) => {
                Some(inode.into())
            }
            _ => None,
        }
    })
}

/// Only the user's own processes can be searched.
fn process_with(descriptor: &str) -> Option<u32> {
    fs::read_dir("/proc").ok()?.flatten().find_map(|process| {
        let pid = process.file_name().to_str()?.parse().ok()?;
        let mut open = fs::read_dir(process.path().join("fd")).ok()?.flatten();
        open.any(|fd| fs::read_link(fd.path()).is_ok_and(|to| to == Path::new(descriptor)))
            .then_some(pid)
    })
}
