//! Starts a browser to show a trace, for `open` and for the `--open` of `serve` and `record`.

mod advice;
mod browser;
mod devtools;
mod file;
mod installation;
mod live_panel;
mod page;
mod perfetto;
mod pipe;
mod replay_server;

pub(super) use self::{
    advice::hint,
    browser::stop_on_signals,
    file::{Viewer, show_file, source_dirs},
    live_panel::show_live,
    pipe::StopFlag,
};
