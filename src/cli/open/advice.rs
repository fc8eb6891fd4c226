//! Tells the user how to see a trace, also where no browser can be started, as over SSH.

use std::{error::Error, fmt::Display, path::Path};

use super::perfetto;
use crate::cli::{say, shell_word};

pub(super) const CLOSING_HINT: &str = "Close the window, or press Ctrl-C, when you are done";

/// The line that follows any news of a finished file.
pub(in crate::cli) fn hint(path: &str) -> String {
    format!("To see it: cdp-trace open {}", shell_word(path))
}

pub(super) fn for_file(reason: impl Display, path: &Path) -> Box<dyn Error> {
    let file = shell_word(&path.to_string_lossy());
    say(
        "To see the trace on another machine, copy it there and run `cdp-trace open` on it. Or convert it first:",
    );
    say(format_args!(
        "  cdp-trace convert {file} -o panel.json --flavor devtools   # drag it into Chrome's Performance panel"
    ));
    say(format_args!(
        "  cdp-trace convert {file} -o perfetto.pftrace               # drag it into {}",
        perfetto::USUAL_URL
    ));
    format!("cannot show {}: {reason}", path.display()).into()
}

/// `host` is the server's address on this machine.
pub(super) fn for_server(reason: impl Display, host: &str, panel_url: &str) -> Box<dyn Error> {
    let port = host.rsplit(':').next().unwrap_or_default();
    say(
        "To record from another machine, forward the port there, and paste this URL into Chrome's address bar:",
    );
    say(format_args!("  ssh -L {port}:{host} THIS-MACHINE"));
    say(format_args!("  {panel_url}"));
    format!("cannot open the panel: {reason}").into()
}
