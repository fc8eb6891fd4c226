//! The ways in: one for each kind of producer, all behind [`crate::collector::Source`].

pub(crate) mod attach;
#[cfg(feature = "cli")]
pub(crate) mod browsers;
#[cfg(feature = "cli")]
pub(crate) mod descendants;
#[cfg(ingest)]
pub(crate) mod feed;
#[cfg(any(feature = "cli", sampler))]
mod fixed_sites;
#[cfg(ingest)]
pub(crate) mod json_feed;
#[cfg(ingest)]
pub(crate) mod otlp;
pub(crate) mod probe;
#[cfg(feature = "cli")]
mod process_end;
pub(crate) mod process_family;
mod relay;
#[cfg(feature = "cli")]
pub(crate) mod script_pipe;
#[cfg(feature = "cli")]
mod source_maps;
#[cfg(feature = "cli")]
pub(crate) mod suite;
pub(crate) mod system;
#[cfg(feature = "cli")]
pub(crate) mod watched;
#[cfg(feature = "cli")]
mod wire_reader;
