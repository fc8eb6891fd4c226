//! The server's parsers, for the fuzzers.

pub(crate) use super::ingest::grpc::remove_prefix as remove_grpc_prefix;
use super::{Access, Options, domains, message};

/// All that a start command's text goes through before anything is started.
pub(crate) fn parse_command(text: &str) {
    let Ok(mut command) = message::ClientCommand::parse(text) else { return };
    if !command.method.starts_with('R') {
        _ = domains::tracing::Config::read(&mut command.params, Options::default());
    } else if let Ok(params) = command.params.take_all() {
        _ = domains::recording::request::read(
            params,
            Access::Client,
            Options::default(),
            Default::default(),
        );
    }
}
