//! The `Browser` domain.

use serde_json::json;

use super::{ACKNOWLEDGE, Handler::Now, Method, Reply, done};
use crate::server::{PRODUCT, PROTOCOL_VERSION, connection::Call};

pub(super) const METHODS: &[Method] = &[
    ("Browser.getVersion", Now(get_version)),
    ("Browser.close", Now(close)),
    ("Browser.setDownloadBehavior", ACKNOWLEDGE),
];

fn get_version(_: &mut Call) -> Reply {
    Ok(json!({
        "protocolVersion": PROTOCOL_VERSION,
        "product": PRODUCT,
        "revision": "",
        "userAgent": PRODUCT,
        "jsVersion": "",
    }))
}

/// Hangs up. A script's clean-up must not end the program that it traced.
fn close(call: &mut Call) -> Reply {
    call.connection.is_closing = true;
    done()
}
