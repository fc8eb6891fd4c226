//! A process that writes no events, and is a target only so that it can be sampled.

use std::fs;

use rustix::process::{Pid, PidfdFlags};
use tokio::net::unix::pipe;

use crate::collector::{Arrival, Collector, Sink, Source, Target};

struct Watched;

impl Source for Watched {
    fn arrival(&self) -> Arrival {
        Arrival::Never
    }

    fn drain(&mut self, _: &mut Sink) -> bool {
        false
    }

    fn report_open_spans(&mut self, _: &mut Sink) {}
}

/// It is a target until the future ends, which it does with the process, or is dropped.
pub(crate) fn join(
    collector: &Collector,
    pid: u32,
    given_name: Option<&str>,
) -> Result<(Target, impl Future<Output = ()> + use<>), String> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let field = |key| status.lines().find_map(|line| line.strip_prefix(key)).map(str::trim);
    let name = match (field("Name:"), field("Tgid:")) {
        (Some(name), Some(process)) if process == pid.to_string() => name,
        (_, Some(process)) => return Err(format!("{pid} is a thread; its process is {process}")),
        _ => return Err(format!("there is no process {pid}")),
    };
    // The kernel keeps only the start of a long name.
    let program = fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default();
    let whole = program
        .file_name()
        .and_then(|it| it.to_str())
        .filter(|it| name.len() == 15 && it.starts_with(name));
    let target = Target::program(given_name.or(whole).unwrap_or(name));
    let (membership, exit) =
        (collector.join(pid, target.name(), Some(target.clone()), Watched), exit_of(pid));
    Ok((target, async move {
        exit.await;
        drop(membership);
    }))
}

pub(super) fn exit_of(pid: u32) -> impl Future<Output = ()> {
    let pid = Pid::from_raw(pid.cast_signed());
    let pidfd = pid.and_then(|pid| rustix::process::pidfd_open(pid, PidfdFlags::NONBLOCK).ok());
    async {
        // To tokio, anything that becomes readable can pass for a pipe.
        match pidfd.and_then(|pidfd| pipe::Receiver::from_owned_fd_unchecked(pidfd).ok()) {
            Some(pidfd) => drop(pidfd.readable().await),
            None => std::future::pending().await,
        }
    }
}
