//! The ways in: one for each kind of producer, all behind [`crate::collector::Source`].

pub(crate) mod attach;
#[cfg(daemon)]
pub(crate) mod browsers;
#[cfg(daemon)]
pub(crate) mod descendants;
#[cfg(ingest)]
pub(crate) mod feed;
#[cfg(ingest)]
pub(crate) mod otlp;
#[cfg(daemon)]
pub(crate) mod pid_namespace;
pub(crate) mod probe;
#[cfg(target_os = "linux")]
pub(crate) mod proc_mount;
#[cfg(any(daemon, sampler))]
pub(crate) mod process_exit;
#[cfg(target_os = "linux")]
pub(crate) mod process_family;
#[cfg(target_os = "linux")]
pub(crate) mod process_status;
#[cfg(target_os = "linux")]
pub(crate) mod process_usage;
mod relay;
#[cfg(ingest)]
pub(crate) mod script;
#[cfg(daemon)]
pub(crate) mod script_pipe;
#[cfg(daemon)]
mod source_maps;
#[cfg(daemon)]
pub(crate) mod suite;
pub(crate) mod system;
#[cfg(target_os = "linux")]
#[cfg_attr(not(daemon), expect(dead_code))]
pub(crate) mod tcp_sockets;
#[cfg(daemon)]
pub(crate) mod watched;
