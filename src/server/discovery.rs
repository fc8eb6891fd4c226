//! The `/json` documents and the URLs in them. `host` is the address as the client knows it, and
//! may be followed by the token's path.

use serde_json::{Value, json};

use super::{
    Context,
    api::inventory::PanelUrl,
    guards,
    product::{PRODUCT, PROTOCOL_VERSION},
    source_offers::PrivateOffer,
    target_info::TargetInfo,
};
use crate::{collector::Target, panel::SourceDirs};

pub(super) const SCHEMA: &str = include_str!("../../protocol/cdp.json");
pub(super) const BROWSER_PATH: &str = "/devtools/browser/";
pub(super) const PAGE_PATH: &str = "/devtools/page/";

pub(crate) fn browser_url(context: &Context, host: &str) -> String {
    format!("ws://{host}{BROWSER_PATH}{}", context.browser_id)
}

/// A URL of the Performance panel at which these folders' sources are shown too, for as long as
/// the offer is kept.
pub(crate) fn private_panel(
    context: &Context,
    target: &Target,
    folders: SourceDirs,
) -> (PanelUrl, PrivateOffer) {
    let offer = context.source_offers.offer_privately(folders);
    let host = context.local_host();
    let url = devtools_url(&(context.with_token(&host) + &offer.path), target);
    (PanelUrl { url, public_url: devtools_url(&host, target), host }, offer)
}

/// Opens the Performance panel on a target. Of DevTools' entry pages only this one both records
/// and fills the window.
pub(crate) fn devtools_url(host: &str, target: &Target) -> String {
    let target_id = TargetInfo::Page(target.clone()).id();
    // The page's security policy blocks the name `localhost`.
    let host = match guards::without_port(host.split('/').next().unwrap_or(host)) {
        name if name.eq_ignore_ascii_case("localhost") => host.replacen(name, "127.0.0.1", 1),
        _ => host.to_owned(),
    };
    // It is a query's value here, and is decoded once.
    let host = host.replace('%', "%25");
    format!(
        "devtools://devtools/bundled/devtools_app.html?ws={host}{PAGE_PATH}{target_id}&panel=timeline"
    )
}

pub(super) fn version(context: &Context, host: &str) -> Value {
    json!({
        "Browser": PRODUCT,
        "Protocol-Version": PROTOCOL_VERSION,
        "User-Agent": PRODUCT,
        "webSocketDebuggerUrl": browser_url(context, host),
    })
}

pub(super) fn list(context: &Context, host: &str) -> Value {
    context.collector.directory().targets().iter().map(|target| entry(host, target)).collect()
}

pub(super) fn entry(host: &str, target: &Target) -> Value {
    let page = TargetInfo::Page(target.clone());
    json!({
        "id": page.id(),
        "type": "page",
        "title": target.name(),
        "description": "",
        "webSocketDebuggerUrl": format!("ws://{host}{PAGE_PATH}{}", page.id()),
        "devtoolsFrontendUrl": devtools_url(host, target),
        "url": page.url(),
    })
}
