//! The client's side of the DevTools protocol, for talking to a browser, to Node or to a cdp-trace server.

mod blocking;
mod message;
mod websocket;

pub(crate) use self::{
    blocking::{CdpClient, Transport},
    message::{CallNumbers, CdpError, CdpMessage},
    websocket::WebSocketTransport,
};
