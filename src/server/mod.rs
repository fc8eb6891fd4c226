//! The CDP server: HTTP discovery, WebSocket connections, and one file for each domain.

mod access;
pub(crate) mod api;
mod attachment;
mod connection;
mod context;
mod discovery;
mod domains;
mod error;
#[cfg(all(feature = "cli", unix, any(test, fuzzing)))]
pub(crate) mod fuzzing;
mod guards;
mod home_page;
mod http;
mod incoming;
#[cfg(ingest)]
mod ingest;
mod limits;
mod listener;
mod message;
mod options;
mod pages;
mod params;
mod product;
mod replay;
mod routes;
mod shutdown;
mod source_offers;
mod stream;
mod target_info;
mod task;
mod token;
mod transport;
mod websocket;

pub(crate) use self::{
    access::{Access, Peer},
    context::Context,
    discovery::{browser_url, devtools_url},
    limits::{Limit, Limits},
    listener::{listen, run},
    options::Options,
    replay::Replay,
    shutdown::shut_down,
    token::Token,
};
#[cfg(feature = "cli")]
pub(crate) use self::{
    discovery::private_panel,
    domains::recording::reply::file_report,
    ingest::forwarder::{Forwarder, OwnEndpoint},
    listener::{ACCEPT_RETRY, runtime},
    params::Choice,
    token::TOKEN_VARIABLE,
    transport::{HANDSHAKE_TIMEOUT, serve as serve_client},
};
