//! Press Record in Chrome DevTools, or call Puppeteer's `page.tracing`, on a program that is not
//! a browser.
//!
//! ```
//! # #[cfg(feature = "embedded")] {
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
//! what a library needs in order to be traceable. The feature `embedded` adds `serve`.

// A smaller build leaves whole modules out, and so has no use for parts of the others. The full one finds dead code.
#![cfg_attr(not(all(feature = "cli", sampler)), allow(dead_code, unused_imports))]

mod event;
mod os;
mod probe;

#[cfg(all(test, feature = "cli"))]
mod agreement_tests;
#[cfg(feature = "embedded")]
mod analysis;
#[cfg(feature = "embedded")]
mod bounded;
#[cfg(feature = "embedded")]
mod cdp_client;
#[cfg(feature = "cli")]
mod cli;
#[cfg(feature = "embedded")]
mod collector;
#[cfg(feature = "cli")]
mod daemon;
#[cfg(feature = "embedded")]
mod embedded;
#[cfg(feature = "cli")]
mod export;
#[cfg(feature = "embedded")]
mod formats;
#[cfg(all(feature = "cli", unix, any(test, fuzzing)))]
#[doc(hidden)]
pub mod fuzz;
#[cfg(feature = "cli")]
mod https;
#[cfg(feature = "embedded")]
mod import;
#[cfg(feature = "embedded")]
mod model;
#[cfg(feature = "embedded")]
mod panel;
#[cfg(feature = "embedded")]
mod real_path;
#[cfg(feature = "embedded")]
mod recording;
#[cfg(all(test, feature = "cli"))]
mod round_trip_tests;
#[cfg(feature = "embedded")]
mod schema;
#[cfg(feature = "embedded")]
mod secrets;
#[cfg(feature = "embedded")]
mod server;
#[cfg(feature = "embedded")]
mod short_list;
#[cfg(feature = "embedded")]
mod sources;
#[cfg(feature = "embedded")]
mod spelling;
#[cfg(feature = "embedded")]
mod table;
#[cfg(feature = "cli")]
mod temporary;

#[cfg(feature = "embedded")]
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

    #[cfg(feature = "cli")]
    pub use crate::cli::main;
    pub use crate::{
        event::demand::SYNTHETIC_DELAY,
        probe::{
            call_site::{CDP_TRACE_CALL_SITES, CallSite, MacroArguments},
            delays::Pause,
        },
    };

    #[inline(always)]
    pub fn number<T: crate::event::value::Number>(value: &T) -> &T {
        value
    }
}
