//! Names machine code by its file's symbols, its debug information, or Go's table of functions.

use std::{os::fd::AsRawFd, sync::Arc};

use blazesym::symbolize::{
    CodeInfo, Input, Sym, Symbolizer,
    source::{Elf, Source},
};
use foldhash::HashMap;

use super::{
    frames::{Frames, Named, Place},
    gaps::Gap,
};
use crate::{
    model::Role,
    sources::system::linux::code::{Binary, Contents},
};

/// Beyond this it starts afresh, and lets go of their files.
const MAX_BINARIES: usize = 256;

type FramesByAddress = HashMap<u64, Vec<Named>>;

pub(super) struct NativeNames {
    shows_all_frames: bool,
    symbolizer: Symbolizer,
    /// By where the binary is in our memory.
    binaries: HashMap<usize, (Arc<Binary>, FramesByAddress)>,
}

impl NativeNames {
    pub fn new(shows_all_frames: bool) -> Self {
        Self { shows_all_frames, symbolizer: Symbolizer::default(), binaries: HashMap::default() }
    }

    /// The functions that were inlined there come first, from the innermost out.
    pub fn frames_at(
        &mut self,
        binary: &Arc<Binary>,
        address: u64,
        frames: &mut Frames,
    ) -> &[Named] {
        if self.binaries.len() > MAX_BINARIES {
            *self = Self::new(self.shows_all_frames);
        }
        let key = Arc::as_ptr(binary).addr();
        let (_, known) =
            self.binaries.entry(key).or_insert_with(|| (binary.clone(), HashMap::default()));
        known.entry(address).or_insert_with(|| {
            let lookup = binary
                .current_contents()
                .map(|contents| Lookup { symbolizer: &self.symbolizer, contents });
            let named = lookup.and_then(|lookup| {
                lookup
                    .by_symbols(binary, address, frames)
                    .or_else(|| lookup.by_go_table(binary, address, frames))
            });
            let mut named = named.unwrap_or_else(|| vec![nameless(binary, address, frames)]);
            // An iterator's adapters are the compiler's way to write a loop, and are part of that.
            if !self.shows_all_frames
                && let Some(outermost) = named.pop()
            {
                named.retain(|inlined| inlined.role == Role::Own);
                named.push(outermost);
            }
            named
        })
    }
}

fn nameless(binary: &Binary, address: u64, frames: &mut Frames) -> Named {
    let name = match binary.function_at(address) {
        Some(start) => format!("{}+{start:#x}", binary.name()),
        None => format!("{}+?", binary.name()),
    };
    let gap = if binary.is_32_bit { Gap::Has32Bits } else { Gap::NoSymbols };
    Named { gap: Some(gap), ..frames.get(&name, &binary.path, Place::default()) }
}

#[derive(Clone, Copy, PartialEq)]
enum Tables {
    Symbols,
    DebugInformation,
}

struct Lookup<'a> {
    symbolizer: &'a Symbolizer,
    contents: &'a Contents,
}

impl Lookup<'_> {
    fn by_symbols(&self, binary: &Binary, address: u64, frames: &mut Frames) -> Option<Vec<Named>> {
        let debug = self.symbol(address, Tables::DebugInformation);
        // The symbol table's names are whole, where the debug information's may not be.
        let symbol = self.symbol(address, Tables::Symbols).or_else(|| debug.clone())?;
        let first =
            self.symbol(symbol.addr, Tables::DebugInformation).and_then(|start| start.code_info);
        let mut place = current_place(debug.as_ref().and_then(|debug| debug.code_info.as_deref()));
        if let Some(first) = first {
            let file = path_of(&first);
            // A macro from another file has that file's lines.
            let current_line = if file == place.file { place.current_line } else { 0 };
            place = Place { file, line: first.line.unwrap_or(0), current_line };
        }
        let outermost = frames.get(&symbol.name, &binary.path, place);

        let inlined = debug.iter().flat_map(|debug| debug.inlined.iter().rev());
        let inlined = inlined.map(|function| {
            frames.get(&function.name, &binary.path, current_place(function.code_info.as_ref()))
        });
        Some(inlined.chain([outermost]).collect())
    }

    fn by_go_table(
        &self,
        binary: &Binary,
        address: u64,
        frames: &mut Frames,
    ) -> Option<Vec<Named>> {
        let function = self.contents.go_table.as_ref()?.function_at(address)?;
        let (file, line) = function.file_and_line_at(function.start).unwrap_or_default();
        let current =
            function.file_and_line_at(address).filter(|(current_file, _)| *current_file == file);
        let place = Place { file, line, current_line: current.map_or(0, |(_, line)| line) };
        Some(vec![frames.get(&function.name()?, &binary.path, place)])
    }

    fn symbol(&self, address: u64, tables: Tables) -> Option<Sym<'_>> {
        let mut files = self.contents.debug_file.iter().chain([&self.contents.file]);
        files.find_map(|file| {
            let elf = Elf {
                debug_syms: tables == Tables::DebugInformation,
                ..Elf::new(format!("/proc/self/fd/{}", file.as_raw_fd()))
            };
            self.symbolizer
                .symbolize_single(&Source::Elf(elf), Input::VirtOffset(address))
                .ok()?
                .into_sym()
        })
    }
}

fn current_place(code: Option<&CodeInfo>) -> Place {
    let place = |code: &CodeInfo| Place {
        file: path_of(code),
        line: 0,
        current_line: code.line.unwrap_or(0),
    };
    code.map(place).unwrap_or_default()
}

fn path_of(code: &CodeInfo) -> String {
    code.to_path().to_string_lossy().into_owned()
}
