//! Press Record in Chrome DevTools, or call Puppeteer's `page.tracing`, on a program that is not
//! a browser.
//!
//! ```
//! # #[cfg(feature = "server")] {
//! use tracing_subscriber::prelude::*;
//!
//! let server = cdp_trace::serve("127.0.0.1:0").unwrap();
//! tracing_subscriber::registry().with(cdp_trace::layer()).init();
//! println!("Open {} in Chrome and press Record", server.devtools_url());
//!
//! let _span = cdp_trace::span!("db", "query", rows = 3u64, table = "users");
//! cdp_trace::instant!("db", "cache_miss", key = 7u64);
//! cdp_trace::counter!("db", "queue_depth", 3);
//! # }
//! ```
//!
//! With `default-features = false` the crate is the macros and the layer alone, without tokio:
//! what a library needs in order to be traceable.

// Modules keep both halves of a format together, and only the daemon uses all of them.
#![cfg_attr(not(all(feature = "cli", feature = "sampling", target_os = "linux")), allow(dead_code))]

mod event;
mod probe;

#[cfg(feature = "server")]
mod analysis;
#[cfg(feature = "server")]
mod bounded;
#[cfg(all(feature = "cli", target_os = "linux"))]
mod cli;
#[cfg(feature = "server")]
mod collector;
#[cfg(all(feature = "cli", target_os = "linux"))]
mod daemon;
#[cfg(feature = "server")]
mod embedded;
#[cfg(feature = "server")]
mod formats;
#[cfg(all(any(test, fuzzing), feature = "cli", target_os = "linux"))]
#[doc(hidden)]
pub mod fuzz;
#[cfg(feature = "server")]
mod import;
#[cfg(feature = "server")]
mod model;
#[cfg(feature = "server")]
mod panel;
#[cfg(feature = "server")]
mod recording;
#[cfg(all(test, feature = "cli"))]
mod round_trip_tests;
#[cfg(feature = "server")]
mod schema;
#[cfg(feature = "server")]
mod server;
#[cfg(feature = "server")]
mod sources;

#[cfg(feature = "server")]
pub use embedded::{ServeError, Server, serve, serve_with_token};
pub use event::value::Argument;
pub use probe::{
    async_span::AsyncSpan,
    call_site::alert,
    declarations::{allow_arguments, declare_category, set_process_name},
    layer::{layer, layer_with_level},
    link::connect,
    memory::{CountingAllocator, MemoryProvider, MemoryRegistration, register_memory_provider},
    span::{Flow, Span},
    thread::set_thread_name,
};

/// What the macros expand to. None of it is public API.
#[doc(hidden)]
pub mod __private {
    pub use linkme;

    #[cfg(all(feature = "cli", target_os = "linux"))]
    pub use crate::cli::main;
    pub use crate::{
        event::demand::SYNTHETIC_DELAY,
        probe::{
            call_site::{CDP_TRACE_CALL_SITES, CallSite, Fields},
            delays::Pause,
        },
    };

    #[inline(always)]
    pub fn number<T: crate::event::value::Number>(value: &T) -> &T {
        value
    }
}
