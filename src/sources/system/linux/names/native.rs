//! Names machine code by its file's symbols, its debug information, or Go's table of functions.

use std::{os::fd::AsRawFd, path::PathBuf, sync::Arc};

use blazesym::symbolize::{
    Input, Sym, Symbolizer,
    source::{Elf, Source},
};
use foldhash::HashMap;

use super::{
    call::ActiveFunction,
    frames::{Named, NamedFrames, SourcePosition},
    gaps::NamingGap,
    rust::{self, Definition, Position, RustSources},
};
use crate::{
    model::FrameRole,
    sources::system::linux::code::{Binary, Contents},
};

/// Beyond this it starts afresh, and lets go of their files.
const MAX_BINARIES: usize = 256;
/// For code that has no line, a neighbour that has one is sought this far away, in such steps.
const NEIGHBOURHOOD_BYTES: i64 = 512;
const NEIGHBOUR_STEP_BYTES: usize = 3;

type FramesByAddress = HashMap<u64, Vec<Named>>;

pub(super) struct NativeNames {
    shows_all_frames: bool,
    symbolizer: Symbolizer,
    rust_sources: RustSources,
    /// By where the binary is in our memory.
    binaries: HashMap<usize, (Arc<Binary>, FramesByAddress)>,
}

impl NativeNames {
    pub fn new(shows_all_frames: bool) -> Self {
        Self {
            shows_all_frames,
            symbolizer: Symbolizer::default(),
            rust_sources: RustSources::default(),
            binaries: HashMap::default(),
        }
    }

    /// The functions that were inlined there come first, from the innermost out.
    pub fn frames_at(
        &mut self,
        binary: &Arc<Binary>,
        address: u64,
        frames: &mut NamedFrames,
    ) -> &[Named] {
        if self.binaries.len() > MAX_BINARIES {
            *self = Self::new(self.shows_all_frames);
        }
        let key = Arc::as_ptr(binary).addr();
        let (_, known) =
            self.binaries.entry(key).or_insert_with(|| (binary.clone(), HashMap::default()));
        known.entry(address).or_insert_with(|| {
            let named = binary.current_contents().and_then(|contents| {
                let lookup = AddressLookup { symbolizer: &self.symbolizer, contents, address };
                lookup
                    .by_symbols(binary, &mut self.rust_sources, frames)
                    .or_else(|| by_go_table(binary, address, frames))
            });
            let mut named = named.unwrap_or_else(|| vec![nameless(binary, address, frames)]);
            // An iterator's adapters are the compiler's way to write a loop, and are part of that.
            if !self.shows_all_frames
                && let Some(outermost) = named.pop()
            {
                named.retain(|inlined| inlined.role == FrameRole::Application);
                named.push(outermost);
            }
            named
        })
    }
}

fn nameless(binary: &Binary, address: u64, frames: &mut NamedFrames) -> Named {
    let name = match binary.function_at(address) {
        Some(start) => format!("{}+{start:#x}", binary.name()),
        None => format!("{}+?", binary.name()),
    };
    let gap = if binary.is_32_bit { NamingGap::Has32Bits } else { NamingGap::NoSymbols };
    Named { gap: Some(gap), ..frames.get(&name, &binary.path, SourcePosition::default()) }
}

#[derive(Clone, Copy, PartialEq)]
enum NameTables {
    Symbols,
    DebugInformation,
}

struct AddressLookup<'a> {
    symbolizer: &'a Symbolizer,
    contents: &'a Contents,
    address: u64,
}

impl AddressLookup<'_> {
    fn by_symbols(
        &self,
        binary: &Binary,
        sources: &mut RustSources,
        frames: &mut NamedFrames,
    ) -> Option<Vec<Named>> {
        let debug = self.symbol(self.address, NameTables::DebugInformation);
        // The symbol table's names are whole, where the debug information's may not be.
        let symbol = self.symbol(self.address, NameTables::Symbols).or_else(|| debug.clone())?;
        let calls = ActiveFunction::all_in(debug.as_ref().unwrap_or(&symbol));

        let mut named = Vec::new();
        for depth in 0..calls.len() - 1 {
            let (call, callers) = (&calls[depth], &calls[depth + 1..]);
            let mut place = call.place();
            let name = if is_ambiguous_rust(call.name, call) {
                match self.rust_definition(call.name, &calls[depth..], sources) {
                    Some(Definition { name, start }) => {
                        (place.line, place.column) = (start.line, start.column);
                        Some(name)
                    }
                    None => rust::name_without_source(call, callers),
                }
            } else {
                None
            };
            named.push(frames.get(name.as_deref().unwrap_or(call.name), &binary.path, place));
        }

        let outermost = &calls[calls.len() - 1..];
        let mut place = self.place_of_symbol(&symbol, &outermost[0]);
        if rust::is_closure(&symbol.name)
            && is_ambiguous_rust(&symbol.name, &outermost[0])
            && let Some(Definition { start, .. }) =
                self.rust_definition(&symbol.name, outermost, sources)
        {
            (place.line, place.column) = (start.line, start.column);
        }
        named.push(frames.get(&symbol.name, &binary.path, place));
        Some(named)
    }

    fn place_of_symbol(&self, symbol: &Sym, call: &ActiveFunction) -> SourcePosition {
        let current = call.place();
        let start = self.symbol(symbol.addr, NameTables::DebugInformation);
        let Some(code) = start.and_then(|start| start.code_info) else { return current };
        let file = code.to_path().to_string_lossy().into_owned();
        // A macro from another file has that file's lines.
        let current_line = if file == current.file { current.current_line } else { 0 };
        SourcePosition { file, line: code.line.unwrap_or(0), column: 0, current_line }
    }

    /// That of the first of `calls`, which the others have called.
    fn rust_definition(
        &self,
        name: &str,
        calls: &[ActiveFunction],
        sources: &mut RustSources,
    ) -> Option<Definition> {
        let built = self.contents.file.metadata().ok()?.modified().ok()?;
        let (path, position) = position_of(&calls[0]).or_else(|| self.position_nearby(calls))?;
        sources.definition(name, &path, position, built)
    }

    /// An instruction that serves several lines has none, and a prologue has no column. This finds
    /// where the same call is in the instructions around it.
    fn position_nearby(&self, calls: &[ActiveFunction]) -> Option<(PathBuf, Position)> {
        let (call, callers) = calls.split_first()?;
        let start = self.symbol(self.address, NameTables::DebugInformation)?.addr;
        let distances = (1..NEIGHBOURHOOD_BYTES).step_by(NEIGHBOUR_STEP_BYTES);
        distances.flat_map(|distance| [distance, -distance]).find_map(|distance| {
            let address = self.address.checked_add_signed(distance)?;
            let symbol = self.symbol(address, NameTables::DebugInformation)?;
            let others = ActiveFunction::all_in(&symbol);
            let other = others.strip_suffix(callers)?.last()?;
            (symbol.addr == start && other.name == call.name).then(|| position_of(other))?
        })
    }

    fn symbol(&self, address: u64, tables: NameTables) -> Option<Sym<'_>> {
        let mut files = self.contents.debug_file.iter().chain([&self.contents.file]);
        files.find_map(|file| {
            let elf = Elf {
                debug_syms: tables == NameTables::DebugInformation,
                ..Elf::new(format!("/proc/self/fd/{}", file.as_raw_fd()))
            };
            self.symbolizer
                .symbolize_single(&Source::Elf(elf), Input::VirtOffset(address))
                .ok()?
                .into_sym()
        })
    }
}

fn by_go_table(binary: &Binary, address: u64, frames: &mut NamedFrames) -> Option<Vec<Named>> {
    let function = binary.go_function_at(address)?;
    let (file, line) = function.file_and_line_at(function.start).unwrap_or_default();
    let current =
        function.file_and_line_at(address).filter(|(current_file, _)| *current_file == file);
    let place =
        SourcePosition { file, line, column: 0, current_line: current.map_or(0, |(_, line)| line) };
    Some(vec![frames.get(&function.name()?, &binary.path, place)])
}

/// The sources of the standard library and of runtimes are not worth reading, as their frames are folded away.
fn is_ambiguous_rust(name: &str, call: &ActiveFunction) -> bool {
    let is_rust = call.code.is_some_and(|code| code.file.as_encoded_bytes().ends_with(b".rs"));
    is_rust && rust::is_ambiguous(name) && call.is_own()
}

fn position_of(call: &ActiveFunction) -> Option<(PathBuf, Position)> {
    let code = call.code?;
    let position = Position { line: code.line?, column: code.column?.into() };
    (position.line != 0 && position.column != 0).then(|| (code.to_path().into_owned(), position))
}
