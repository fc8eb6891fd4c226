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
    CodeInfo, Input, Sym, Symbolizer,
    source::{Elf, Source},
};
use foldhash::{HashMap, HashSet};

use super::{binary::Binary, jit_map::JitMap, unwind::Frame as Address};
use crate::{
    model::{Frame, FrameId, Thread},
    sources::system::Report,
};

const MAX_FUNCTIONS: usize = 1 << 18;
/// Beyond this, frames come without their current line.
const MAX_LINES: usize = 1 << 16;
const MAX_NAME_BYTES: usize = 1024;
/// Beyond this it starts afresh, and lets go of their files.
const MAX_BINARIES: usize = 256;

pub(super) enum Work {
    Sample(Arc<Thread>, u64, Vec<Address>),
    /// The process has ended, or runs another program.
    Forget(u32),
    Pass(Report),
}

type FramesByAddress = HashMap<u64, Arc<Frame>>;

#[derive(Default)]
pub(super) struct Namer {
    symbolizer: Symbolizer,
    /// By where the binary is in memory, and then by address.
    addresses: HashMap<usize, (Arc<Binary>, FramesByAddress)>,
    /// By name, and by the path of the binary.
    functions: HashMap<(String, String), Arc<Frame>>,
    /// By the function's frame, and by the current line.
    lines: HashMap<(FrameId, u32), Arc<Frame>>,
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
                    Work::Sample(thread, ns, addresses) => {
                        let pid = thread.process.as_ref().map_or(0, |process| process.pid);
                        let frames =
                            addresses.iter().map(|address| self.frame_at(address, pid)).collect();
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

    fn frame_at(&mut self, address: &Address, pid: u32) -> Arc<Frame> {
        let name = match address {
            Address::Code(binary, address) => return self.frame_in(binary, *address),
            Address::Anonymous(address) => {
                let map = self.jit_maps.entry(pid).or_default();
                if self.refreshed.insert(pid) {
                    map.refresh(pid);
                }
                map.name(*address).unwrap_or("(unknown)")
            }
            Address::Kernel => "(kernel)",
            Address::Truncated => "(truncated)",
        };
        let name = name.into();
        self.frame(name, "", |_| None)
    }

    fn frame_in(&mut self, binary: &Arc<Binary>, address: u64) -> Arc<Frame> {
        let key = Arc::as_ptr(binary).addr();
        if let Some(frame) = self.addresses.get(&key).and_then(|(_, frames)| frames.get(&address)) {
            return frame.clone();
        }
        let frame = self.describe(binary, address);
        let (_, frames) =
            self.addresses.entry(key).or_insert_with(|| (binary.clone(), HashMap::default()));
        frames.insert(address, frame.clone());
        frame
    }

    fn describe(&mut self, binary: &Binary, address: u64) -> Arc<Frame> {
        // The symbol table's names are whole, where the debug information's may not be.
        let symbol = [Tables::Symbols, Tables::DebugInformation]
            .into_iter()
            .find_map(|tables| look_up(&self.symbolizer, binary, address, tables));
        let (name, start) = match symbol {
            Some(symbol) => (symbol.name.into_owned(), symbol.addr),
            None => {
                let start = binary.function_at(address);
                (format!("{}+{start:#x}", binary.name()), start)
            }
        };
        let function = self.frame(name, &binary.path, |symbolizer| {
            let code = look_up(symbolizer, binary, start, Tables::DebugInformation)?.code_info?;
            Some((path_of(&code), code.line.unwrap_or(0)))
        });
        let Some(line) = self.current_line(binary, address, &function.file) else {
            return function;
        };
        if self.lines.len() >= MAX_LINES && !self.lines.contains_key(&(function.id, line)) {
            return function;
        }
        self.lines.entry((function.id, line)).or_insert_with(|| function.at_line(line)).clone()
    }

    /// Code that was inlined from another file counts for the line of `file` that called it.
    fn current_line(&self, binary: &Binary, address: u64, file: &str) -> Option<u32> {
        if file.is_empty() {
            return None;
        }
        let symbol = look_up(&self.symbolizer, binary, address, Tables::DebugInformation)?;
        let inlined = symbol.inlined.iter().filter_map(|function| function.code_info.as_ref());
        let mut innermost_first = symbol.code_info.as_deref().into_iter().chain(inlined).rev();
        innermost_first.find_map(|code| code.line.filter(|&line| line > 0 && path_of(code) == file))
    }

    /// `place` gives its file and line.
    fn frame(
        &mut self,
        mut name: String,
        binary: &str,
        place: impl FnOnce(&Symbolizer) -> Option<(String, u32)>,
    ) -> Arc<Frame> {
        name.truncate(name.floor_char_boundary(MAX_NAME_BYTES));
        let mut key = (name, binary.to_owned());
        if self.functions.len() >= MAX_FUNCTIONS && !self.functions.contains_key(&key) {
            key = (Frame::OTHER_FUNCTIONS.into(), String::new());
        }
        let frame = self.functions.entry(key).or_insert_with_key(|(name, binary)| {
            let (file, line) = place(&self.symbolizer).unwrap_or_default();
            Frame::new(name.clone(), file, line, binary.clone())
        });
        frame.clone()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Tables {
    Symbols,
    DebugInformation,
}

fn look_up<'a>(
    symbolizer: &'a Symbolizer,
    binary: &Binary,
    address: u64,
    tables: Tables,
) -> Option<Sym<'a>> {
    let contents = binary.contents.as_ref().filter(|contents| contents.is_unchanged())?;
    let elf = Elf {
        debug_syms: tables == Tables::DebugInformation,
        ..Elf::new(format!("/proc/self/fd/{}", contents.file.as_raw_fd()))
    };
    symbolizer.symbolize_single(&Source::Elf(elf), Input::VirtOffset(address)).ok()?.into_sym()
}

fn path_of(code: &CodeInfo) -> String {
    code.to_path().to_string_lossy().into_owned()
}
