//! Shows the Performance panel of a running server.

use super::{
    advice::{self, CLOSING_HINT},
    browser::Network,
    devtools,
    installation::Installation,
    pipe::StopFlag,
};
use crate::{
    cli::{Result, say},
    server::api::inventory::PanelUrl,
};

/// Returns when the user closes it, or `stop` is set.
pub(in crate::cli) fn show_live(panel: &PanelUrl, stop: &StopFlag) -> Result {
    let shown = Installation::find().and_then(|browser| {
        browser.show(Network::LoopbackOnly, stop, |page| {
            devtools::open_panel(page, &panel.url)?;
            say(format_args!("The Performance panel is open; press Record there. {CLOSING_HINT}"));
            Ok(())
        })
    });
    shown.map_err(|reason| advice::for_server(reason, &panel.host, &panel.public_url))
}
