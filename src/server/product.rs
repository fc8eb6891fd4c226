//! What the server calls itself.

pub(super) const PRODUCT: &str = concat!("cdp-trace/", env!("CARGO_PKG_VERSION"));
pub(super) const PROTOCOL_VERSION: &str = "1.3";
