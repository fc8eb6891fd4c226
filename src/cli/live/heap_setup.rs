//! `--memory`: has a command's programs load the library that samples their heaps, and has Node sample V8's.

use std::{io, path::PathBuf, process::Command};

use super::{preloading, runtime_setup::ScriptFolder};
use crate::{
    event::heap_ring::HEAP_SOCKET_VARIABLE,
    os::process,
    server::Context,
    sources::{
        process_family::{self, SeenProcess},
        system::{HEAP_LIBRARY, Heaps},
    },
};

const LIBRARY_NAME: &str = "libcdp_trace_heap.so";
/// `heap.cjs` finds these two beside the first socket.
const V8_ADDON_NAME: &str = "v8.node";
const V8_SOCKET_NAME: &str = "v8";
const V8_ADDON: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/start_v8_sampling.so"));

pub(super) struct HeapSetup {
    library: PathBuf,
    socket: PathBuf,
    _folder: ScriptFolder,
}

impl HeapSetup {
    pub fn start(context: &Context) -> io::Result<Self> {
        let folder = ScriptFolder::for_programs()?;
        let library = folder.add_file(LIBRARY_NAME, HEAP_LIBRARY)?;
        folder.add_file(V8_ADDON_NAME, V8_ADDON)?;
        let [socket, v8_socket] = ["rings", V8_SOCKET_NAME].map(|name| folder.path().join(name));
        let descendants = context.descendants.get().cloned();
        let list_processes = move || match &descendants {
            Some(descendants) => descendants.processes(),
            None => running_descendants(),
        };
        let heaps =
            Heaps::listen(&context.collector, &socket, &v8_socket, Box::new(list_processes))?;
        _ = context.heaps.set(heaps);
        Ok(Self { library, socket, _folder: folder })
    }

    pub fn apply_to(&self, command: &mut Command) {
        // That of a recording around this one would sample the same blocks again.
        preloading::remove(command, LIBRARY_NAME.as_ref());
        preloading::add_first(command, &self.library);
        command.env(&*HEAP_SOCKET_VARIABLE.to_string_lossy(), &self.socket);
    }
}

fn running_descendants() -> Vec<SeenProcess> {
    let family = process_family::with_descendants([std::process::id()]);
    let describe = |pid| Some(SeenProcess { pid, name: process::name(pid)?, watched_ns: 0 });
    family.into_iter().skip(1).filter_map(describe).collect()
}
