//! Another tracer as a source: a running Chromium or Node, or the daemon that launched this program.
//!
//! Each session gets a connection, and a trace, of its own.

mod address;
mod error;
mod node;
mod origin;
mod payload;
mod tracer;
mod upstream;

pub(crate) use self::address::DebuggingAddress;
#[cfg(all(feature = "cli", any(test, fuzzing)))]
pub(crate) use self::node::escape_names;
use self::{
    error::UpstreamError,
    origin::UpstreamOrigin,
    upstream::{Upstream, UpstreamKind},
};
use super::relay::Relay;
use crate::collector::{Admission, Collector, Membership, Target};

#[derive(Debug, thiserror::Error)]
pub(crate) enum AttachRefusal {
    #[error("cannot attach to {0}: {1}")]
    Unreachable(DebuggingAddress, #[source] UpstreamError),
    #[error("{0} is this server; give it another port with --port")]
    OwnPort(DebuggingAddress),
}

/// Finds out what is there, and so what its target is called.
pub(crate) fn identify(address: &DebuggingAddress) -> Result<Target, AttachRefusal> {
    let upstream = Upstream::connect(&UpstreamOrigin::DebuggingPort(address.clone()));
    let upstream = upstream.map_err(|cause| AttachRefusal::Unreachable(address.clone(), cause))?;
    let program = if upstream.kind == UpstreamKind::Node { "node" } else { "chrome" };
    Ok(Target::program(&format!("{program}@{address}")))
}

pub(crate) fn join(
    collector: &Collector,
    address: DebuggingAddress,
    target: &Target,
) -> Membership {
    let source = Relay::new(UpstreamOrigin::DebuggingPort(address));
    collector.join_target(Admission::default(), 0, target, Box::new(source))
}

/// For a server in a program whose rings are read by the daemon that launched it. A ring has one
/// reader, so the server asks that daemon for the program's events.
pub(crate) fn launcher() -> impl crate::collector::Source {
    Relay::new(UpstreamOrigin::Launcher)
}
