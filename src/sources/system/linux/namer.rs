//! Names the frames of samples. It has a thread of its own, because reading a program's debug
//! information takes longer than the kernel's rings last.

use std::{
    os::fd::AsRawFd,
    sync::{
        Arc,
        mpsc::{Receiver, SyncSender},
    },
};

use blazesym::symbolize::{
    Input, Symbolizer,
    source::{Elf, Source},
};
use foldhash::{HashMap, HashSet};

use super::{binary::Binary, jit_map::JitMap, unwind::Frame};
use crate::{
    collector::Thread,
    event::{
        site::{Site, SiteId},
        stack::CATEGORY,
    },
    sources::system::{FIXED_SITES, Report},
};

const MAX_NAME_BYTES: usize = 1024;
/// Beyond this it starts afresh, and lets go of their files.
const MAX_BINARIES: usize = 256;

pub(super) enum Work {
    Sample(Arc<Thread>, u64, Vec<Frame>),
    /// The process has ended, or runs another program.
    Forget(u32),
    Pass(Report),
}

#[derive(Default)]
pub(super) struct Namer {
    symbolizer: Symbolizer,
    /// By where the binary is in memory, and then by address.
    addresses: HashMap<usize, (Arc<Binary>, HashMap<u64, u32>)>,
    /// By name, and by the path of the binary.
    functions: HashMap<(String, String), u32>,
    jit_maps: HashMap<u32, JitMap>,
    refreshed: HashSet<u32>,
    reports: Vec<Report>,
}

impl Namer {
    pub fn run(mut self, work: Receiver<Vec<Work>>, reports: SyncSender<Vec<Report>>) {
        for batch in work {
            self.refreshed.clear();
            if self.addresses.len() > MAX_BINARIES {
                (self.symbolizer, self.addresses) = Default::default();
            }
            for work in batch {
                match work {
                    Work::Sample(thread, ns, frames) => {
                        let pid = thread.process.as_ref().map_or(0, |process| process.pid);
                        let frames = frames.iter().map(|frame| self.site_of(frame, pid)).collect();
                        self.reports.push(Report::Sample(thread, ns, frames));
                    }
                    Work::Forget(pid) => _ = self.jit_maps.remove(&pid),
                    Work::Pass(report) => self.reports.push(report),
                }
            }
            if reports.send(std::mem::take(&mut self.reports)).is_err() {
                return;
            }
        }
    }

    fn site_of(&mut self, frame: &Frame, pid: u32) -> u32 {
        let name = match frame {
            Frame::Code(binary, address) => return self.site_in(binary, *address),
            Frame::Anonymous(address) => {
                let map = self.jit_maps.entry(pid).or_default();
                if self.refreshed.insert(pid) {
                    map.refresh(pid);
                }
                map.name(*address).unwrap_or("(unknown)")
            }
            Frame::Kernel => "(kernel)",
            Frame::Truncated => "(truncated)",
        };
        let name = name.into();
        self.site(name, "", |_| None)
    }

    fn site_in(&mut self, binary: &Arc<Binary>, address: u64) -> u32 {
        let key = Arc::as_ptr(binary).addr();
        if let Some(&site) = self.addresses.get(&key).and_then(|(_, sites)| sites.get(&address)) {
            return site;
        }
        let contents = binary.contents.as_ref().filter(|contents| contents.is_unchanged());
        let look_up = |symbolizer: &Symbolizer, address, debug_syms| {
            let elf = Elf {
                debug_syms,
                ..Elf::new(format!("/proc/self/fd/{}", contents?.file.as_raw_fd()))
            };
            let symbol = symbolizer
                .symbolize_single(&Source::Elf(elf), Input::VirtOffset(address))
                .ok()?
                .into_sym()?;
            let place = symbol
                .code_info
                .map(|it| (it.to_path().to_string_lossy().into_owned(), it.line.unwrap_or(0)));
            Some((symbol.name.into_owned(), symbol.addr, place))
        };
        // The symbol table's names are whole, where the debug information's may not be.
        let symbol =
            [false, true].into_iter().find_map(|debug| look_up(&self.symbolizer, address, debug));
        let (name, start, _) = symbol.unwrap_or_else(|| {
            let start = binary.function_at(address);
            (format!("{}+{start:#x}", binary.name()), start, None)
        });
        let site = self.site(name, &binary.path, |symbolizer| look_up(symbolizer, start, true)?.2);
        self.addresses
            .entry(key)
            .or_insert_with(|| (binary.clone(), HashMap::default()))
            .1
            .insert(address, site);
        site
    }

    /// `place` gives its file and line.
    fn site(
        &mut self,
        mut name: String,
        binary: &str,
        place: impl FnOnce(&Symbolizer) -> Option<(String, u32)>,
    ) -> u32 {
        name.truncate(name.floor_char_boundary(MAX_NAME_BYTES));
        let (mut key, next) = ((name, binary.to_owned()), FIXED_SITES + self.functions.len());
        if next >= SiteId::MAX - 1 && !self.functions.contains_key(&key) {
            key = ("(other functions)".into(), String::new());
        }
        *self.functions.entry(key).or_insert_with_key(|(name, binary)| {
            let ((file, line), keys) =
                (place(&self.symbolizer).unwrap_or_default(), vec![binary.clone()]);
            self.reports.push(Report::Function(Site {
                category: CATEGORY.into(),
                name: name.clone(),
                file,
                line,
                keys,
            }));
            next as u32
        })
    }
}
