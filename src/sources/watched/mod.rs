//! A process that writes no events, and is a target only so that it can be sampled and measured.

use std::io;

use super::{process_end, process_family};
use crate::{
    collector::{Admission, Arrival, Collector, Sink, Source, SourceInfo, Target},
    event::memory_dump::{DumpRequest, MemoryDump},
    os::{pid_namespace, process},
    probe::memory,
};

/// Why a process cannot be made a target.
#[derive(Debug, thiserror::Error)]
pub(crate) enum WatchError {
    #[error(transparent)]
    Hidden(#[from] io::Error),
    #[error("there is no process {0}")]
    NoProcess(u32),
    #[error("{tid} is a thread; its process is {pid}")]
    Thread { tid: u32, pid: u32 },
}

struct Watched;

impl Source for Watched {
    fn info(&self) -> SourceInfo {
        SourceInfo { arrival: Arrival::Never, ..SourceInfo::default() }
    }

    fn has_news(&self) -> bool {
        false
    }

    fn drain(&mut self, _: &mut Sink) -> bool {
        false
    }
}

/// It is a target until the future ends, which it does with the process, or is dropped.
/// `pid` is as the process `asker` knows it.
pub(crate) fn join(
    collector: &Collector,
    pid: u32,
    asker: Option<u32>,
    given_name: Option<&str>,
) -> Result<(Target, impl Future<Output = ()> + use<>), WatchError> {
    process::check_visible()?;
    let missing = move || WatchError::NoProcess(pid);
    let pid = asker.map_or(Ok(pid), |asker| pid_namespace::resolve(pid, asker))?;
    let process_id = process::of_thread(pid).ok_or_else(missing)?;
    if process_id != pid {
        return Err(WatchError::Thread { tid: pid, pid: process_id });
    }
    let name = process::name(pid).ok_or_else(missing)?;
    // A process that has joined already is listed only under the name that it gave.
    let joined = collector.directory().producers().into_iter().find(|producer| producer.pid == pid);
    let joined_name = joined.as_ref().map(|producer| producer.target.name());
    let target = Target::program(given_name.or(joined_name).unwrap_or(&name));
    let membership = collector.join_target(Admission::default(), pid, &target, Box::new(Watched));
    let exit = process_end::wait(pid);
    Ok((target, async move {
        exit.await;
        drop(membership);
    }))
}

/// The descendants are included, since the process may be only a shell or a server's master.
pub(crate) fn dump_memory(pids: &[u32], except: &[u32], request: DumpRequest) -> Vec<MemoryDump> {
    if pids.is_empty() {
        return Vec::new();
    }
    let family = process_family::with_descendants(pids.iter().copied());
    let others = family.into_iter().filter(|pid| !except.contains(pid));
    let dumps = others.map(|pid| memory::dump_from_outside(pid, request));
    // A process that has ended has no memory.
    dumps.filter(|dump| dump.totals.is_some_and(|totals| totals.resident > 0)).collect()
}
