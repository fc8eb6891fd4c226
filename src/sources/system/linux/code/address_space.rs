//! Which memory can be executed, and which file is mapped there.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use foldhash::HashMap;

use super::binary::Binary;
#[cfg(target_arch = "x86_64")]
use super::goroutine::KnownCallers;
use crate::{model::frame_role::is_python, sources::system::linux::record::Mapping};

/// Beyond this, those that no process has are closed.
const MAX_IDLE_BINARIES: usize = 256;

/// Files are opened when a stack first passes through them.
#[derive(Clone, Default)]
pub(crate) struct AddressSpace {
    by_start: BTreeMap<u64, (Mapping, Option<Arc<Binary>>)>,
    pub has_python: bool,
    #[cfg(target_arch = "x86_64")]
    pub(super) go_callers: KnownCallers,
}

/// The files that are open, by path and inode. Processes share them.
#[derive(Default)]
pub(super) struct Binaries(HashMap<(PathBuf, u64), Arc<Binary>>);

impl AddressSpace {
    pub fn add(&mut self, new: Mapping) {
        let file_name = new.path.file_name().unwrap_or_default();
        self.has_python |= is_python(&file_name.to_string_lossy());
        let overlapping =
            self.by_start.range(..new.end).rev().take_while(|(_, (old, _))| old.end > new.start);
        let starts: Vec<_> = overlapping.map(|(&start, _)| start).collect();
        for start in starts {
            let Some((old, binary)) = self.by_start.remove(&start) else { continue };
            let after = Mapping {
                start: new.end,
                file_offset: old.file_offset + (new.end - start),
                ..old.clone()
            };
            let before = Mapping { end: new.start, ..old };
            for rest in [after, before].into_iter().filter(|rest| rest.start < rest.end) {
                self.by_start.insert(rest.start, (rest, binary.clone()));
            }
        }
        self.by_start.insert(new.start, (new, None));
    }

    pub(super) fn is_executable(&self, address: u64) -> bool {
        let before = self.by_start.range(..=address).next_back();
        before.is_some_and(|(_, (mapping, _))| address < mapping.end)
    }

    /// The file that an address is in, and that file's own address for it.
    pub(super) fn locate(
        &mut self,
        address: u64,
        tid: u32,
        binaries: &mut Binaries,
    ) -> Option<(Arc<Binary>, u64)> {
        let (_, (mapping, binary)) = self.by_start.range_mut(..=address).next_back()?;
        if address >= mapping.end || !Binary::is_file(mapping) {
            return None;
        }
        let binary = binary.get_or_insert_with(|| binaries.open(mapping, tid));
        let file_offset = address - mapping.start + mapping.file_offset;
        (!binary.is_jit_memory()).then(|| (binary.clone(), binary.address_of(file_offset)))
    }
}

impl Binaries {
    fn open(&mut self, mapping: &Mapping, tid: u32) -> Arc<Binary> {
        if self.0.len() > MAX_IDLE_BINARIES {
            self.0.retain(|_, binary| Arc::strong_count(binary) > 1);
        }
        let key = (mapping.path.clone(), mapping.inode);
        let known = self.0.remove(&key).filter(|binary| binary.current_contents().is_some());
        let binary = known.unwrap_or_else(|| Binary::load(tid, mapping).into());
        self.0.insert(key, binary.clone());
        binary
    }
}
