//! Finds Go's table of functions in a binary, and the address that the table counts from.
//!
//! That address is `runtime.text`. It is the start of `.text` only if Go's own linker made the
//! binary: the system's, which cgo needs, puts C's start-up code first.

use std::sync::Arc;

use object::{Object, ObjectSection};

use super::go_table::{GoTable, MAGIC_OF_1_18, MAGIC_OF_1_20};

/// Where `text` is in the runtime's `moduledata`, which has the section `.go.module` from Go 1.26 on.
const TEXT_IN_MODULE: u64 = 22 * 8;
/// Where earlier versions have it in the table's header.
const TEXT_IN_TABLE: u64 = 3 * 8;

pub(super) fn find_table<'data>(elf: &impl Object<'data>) -> Option<GoTable> {
    let (address, bytes) = table_in_own_section(elf).or_else(|| table_among_other_data(elf))?;
    let text_pointer = match elf.section_by_name(".go.module") {
        Some(module) => module.address().checked_add(TEXT_IN_MODULE)?,
        None => address.checked_add(TEXT_IN_TABLE)?,
    };
    GoTable::new(Arc::from(bytes), pointer_at(elf, text_pointer)?)
}

fn table_in_own_section<'data>(elf: &impl Object<'data>) -> Option<(u64, &'data [u8])> {
    let names = [".gopclntab", ".data.rel.ro.gopclntab"];
    let section = names.into_iter().find_map(|name| elf.section_by_name(name))?;
    Some((section.address(), section.data().ok()?))
}

/// Before Go 1.26, the system's linker merges the table into this section if the code can be moved.
fn table_among_other_data<'data>(elf: &impl Object<'data>) -> Option<(u64, &'data [u8])> {
    elf.section_by_name(".go.buildinfo")?;
    let section = elf.section_by_name(".data.rel.ro")?;
    let bytes = section.data().ok()?;
    // After its magic number the header has padding, and the sizes of an instruction and a pointer.
    let is_header = |word: &[u8; 8]| match *word {
        [a, b, c, d, 0, 0, 1 | 4, 8] => {
            [MAGIC_OF_1_18, MAGIC_OF_1_20].contains(&u32::from_le_bytes([a, b, c, d]))
        }
        _ => false,
    };
    let (words, _) = bytes.as_chunks();
    let offset = 8 * words.iter().position(is_header)?;
    Some((section.address().checked_add(offset as u64)?, &bytes[offset..]))
}

/// In code that can be moved, a pointer may be left for the loader to fill in.
fn pointer_at<'data>(elf: &impl Object<'data>, address: u64) -> Option<u64> {
    let section = elf.sections().find(|section| {
        let offset = address.checked_sub(section.address());
        section.address() != 0 && offset.is_some_and(|offset| offset < section.size())
    })?;
    let bytes = section.data_range(address, 8).ok()??;
    match u64::from_le_bytes(*bytes.first_chunk()?) {
        0 => {
            let (_, relocation) = elf.dynamic_relocations()?.find(|&(at, _)| at == address)?;
            relocation.addend().try_into().ok()
        }
        pointer => Some(pointer),
    }
}
