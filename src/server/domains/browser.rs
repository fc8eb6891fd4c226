//! The `Browser` domain.

use serde_json::json;

use super::{ACKNOWLEDGE, Handler::Now, MethodEntry, Reply, done};
use crate::server::{
    access::Access::Client,
    connection::MethodCall,
    product::{PRODUCT, PROTOCOL_VERSION},
};

pub(super) const METHODS: &[MethodEntry] = &[
    ("Browser.getVersion", Client, Now(get_version)),
    ("Browser.close", Client, Now(close)),
    ("Browser.setDownloadBehavior", Client, ACKNOWLEDGE),
];

fn get_version(_: &mut MethodCall) -> Reply {
    Ok(json!({
        "protocolVersion": PROTOCOL_VERSION,
        "product": PRODUCT,
        "revision": "",
        "userAgent": PRODUCT,
        "jsVersion": "",
    }))
}

/// Hangs up. A script's clean-up must not end the program that it traced.
fn close(call: &mut MethodCall) -> Reply {
    call.connection.is_closing = true;
    done()
}
