//! `.gopclntab`, the table of functions that Go's runtime needs, and that stripping therefore leaves.
//!
//! Its layout is that of `pcHeader` and `_func` in Go's `runtime` package, from version 1.18 on.

use std::{ffi::CStr, sync::Arc};

pub(super) const MAGIC_OF_1_18: u32 = 0xffff_fff0;
/// From this version on a function's entry has its first line, before its flags.
pub(super) const MAGIC_OF_1_20: u32 = 0xffff_fff1;

// Where the members of a function's entry are.
const NAME: usize = 4;
#[cfg(target_arch = "x86_64")]
const FRAME_SIZES: usize = 16;
const FILES: usize = 20;
const LINES: usize = 24;
const COMPILATION_UNIT: usize = 32;
const FLAGS_OF_1_18: usize = 37;
const FLAGS_OF_1_20: usize = 41;

// The bits of a function's flags.
#[cfg(target_arch = "x86_64")]
const BEGINS_STACK: u8 = 0b01;
#[cfg(target_arch = "x86_64")]
const SWITCHES_STACKS: u8 = 0b10;

/// The fields that end in `_at` are offsets in `bytes`.
pub(crate) struct GoTable {
    bytes: Arc<[u8]>,
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
    flags_offset: usize,
    instruction_bytes: u64,
    function_count: usize,
    text_start: u64,
    names_at: usize,
    units_at: usize,
    files_at: usize,
    values_at: usize,
    index_at: usize,
}

pub(crate) struct GoFunction<'a> {
    table: &'a GoTable,
    entry_at: usize,
    pub start: u64,
}

impl GoTable {
    /// `text_start` is the address of `runtime.text`, from which the table counts.
    pub(super) fn new(bytes: Arc<[u8]>, text_start: u64) -> Option<Self> {
        let flags_offset = match u32::from_le_bytes(*bytes.first_chunk()?) {
            MAGIC_OF_1_18 => FLAGS_OF_1_18,
            MAGIC_OF_1_20 => FLAGS_OF_1_20,
            _ => return None,
        };
        let (words, _) = bytes.get(8..)?.as_chunks();
        let [function_count, _, _, names_at, units_at, files_at, values_at, index_at] =
            words.first_chunk::<8>()?.map(u64::from_le_bytes);
        // This keeps sums of offsets from overflowing.
        let within =
            |number: u64| usize::try_from(number).ok().filter(|&number| number < bytes.len());
        Some(Self {
            flags_offset,
            instruction_bytes: bytes[6].into(),
            function_count: within(function_count)?,
            text_start,
            names_at: within(names_at)?,
            units_at: within(units_at)?,
            files_at: within(files_at)?,
            values_at: within(values_at)?,
            index_at: within(index_at)?,
            bytes,
        })
    }

    pub fn function_at(&self, address: u64) -> Option<GoFunction<'_>> {
        let offset = u32::try_from(address.checked_sub(self.text_start)?).ok()?;
        // The index has a start and an entry for each function, and then the end of the last.
        let (rows, _) = self.bytes[self.index_at..].as_chunks::<8>();
        let rows = rows.get(..self.function_count)?;
        let start_of = |&[a, b, c, d, ..]: &[u8; 8]| u32::from_le_bytes([a, b, c, d]);
        let row = rows.partition_point(|row| start_of(row) <= offset).checked_sub(1)?;
        let end = self.number(self.index_at + 8 * (row + 1))?;
        let entry_at = self.index_at + self.number(self.index_at + 8 * row + 4)?;
        let start = self.text_start.checked_add(start_of(&rows[row]).into())?;
        ((offset as usize) < end).then_some(GoFunction { table: self, entry_at, start })
    }

    fn number(&self, at: usize) -> Option<usize> {
        Some(u32::from_le_bytes(*self.bytes.get(at..)?.first_chunk()?) as usize)
    }

    fn text(&self, at: usize) -> Option<String> {
        Some(CStr::from_bytes_until_nul(self.bytes.get(at..)?).ok()?.to_string_lossy().into())
    }
}

impl GoFunction<'_> {
    pub fn name(&self) -> Option<String> {
        self.table.text(self.table.names_at + self.member(NAME)?)
    }

    /// In code that was inlined, these are the inlined function's.
    pub fn file_and_line_at(&self, address: u64) -> Option<(String, u32)> {
        let table = self.table;
        let file_index = self.member(COMPILATION_UNIT)? + self.value_at(FILES, address)? as usize;
        let file = table.text(table.files_at + table.number(table.units_at + 4 * file_index)?)?;
        Some((file, self.value_at(LINES, address)?))
    }

    /// How far the return address is above the stack pointer.
    #[cfg(target_arch = "x86_64")]
    pub(super) fn frame_bytes_at(&self, address: u64) -> Option<u64> {
        self.value_at(FRAME_SIZES, address).map(u64::from)
    }

    #[cfg(target_arch = "x86_64")]
    pub(super) fn begins_stack(&self) -> bool {
        self.has_flag(BEGINS_STACK)
    }

    /// Whether its caller's frame may be on another stack. `cgocallback` does switch, but leaves
    /// a frame on each stack that can be followed like any other.
    #[cfg(target_arch = "x86_64")]
    pub(super) fn switches_stacks(&self) -> bool {
        self.has_flag(SWITCHES_STACKS) && !self.is_named("runtime.cgocallback")
    }

    #[cfg(target_arch = "x86_64")]
    pub(super) fn is_named(&self, name: &str) -> bool {
        self.name().is_some_and(|own_name| own_name == name)
    }

    #[cfg(target_arch = "x86_64")]
    fn has_flag(&self, flag: u8) -> bool {
        let flags = self.table.bytes.get(self.entry_at + self.table.flags_offset);
        flags.is_some_and(|flags| flags & flag != 0)
    }

    fn member(&self, offset: usize) -> Option<usize> {
        self.table.number(self.entry_at + offset)
    }

    /// Such a member leads to pairs of a change in the value and the instructions that it holds for.
    fn value_at(&self, member: usize, address: u64) -> Option<u32> {
        let offset = self.member(member).filter(|&offset| offset != 0)?;
        let mut pairs = self.table.bytes.get(self.table.values_at + offset..)?;
        let mut value = -1_i32;
        let mut end = self.start;
        while end <= address {
            let zigzag = prost::encoding::decode_varint(&mut pairs).ok()? as u32;
            if zigzag == 0 && end != self.start {
                return None;
            }
            value = value.wrapping_add(((zigzag >> 1) ^ (zigzag & 1).wrapping_neg()).cast_signed());
            let instructions = prost::encoding::decode_varint(&mut pairs).ok()?;
            end = end.checked_add(instructions.checked_mul(self.table.instruction_bytes)?)?;
        }
        value.try_into().ok()
    }
}
