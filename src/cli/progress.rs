//! Progress bars, which show only on a terminal.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ProgressBars {
    Shown,
    /// The command has a bar of its own.
    Hidden,
}

impl ProgressBars {
    pub fn bar(self, what: &str, length: Option<u64>) -> ProgressBar {
        let (bar, template) = match length {
            _ if self == Self::Hidden => return ProgressBar::hidden(),
            Some(length) => (ProgressBar::new(length), "{msg} {wide_bar} {percent}%"),
            None => (ProgressBar::no_length(), "{msg} {bytes}"),
        };
        let style = ProgressStyle::with_template(template).unwrap_or(ProgressStyle::default_bar());
        bar.with_style(style).with_message(what.to_owned()).with_finish(ProgressFinish::AndClear)
    }
}
