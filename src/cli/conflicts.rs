//! Flags that would be ignored beside others, in ways that clap's own rules cannot state.

use std::time::Duration;

use clap::ArgMatches;

use super::output::ReportStyle;
use crate::analysis::select::FILE;

/// Says what is wrong with a command line that has such a pair.
pub(super) fn find(matches: &ArgMatches) -> Option<String> {
    let (command, flags) = matches.subcommand()?;
    let has = |id| flags.try_contains_id(id).unwrap_or(false);
    // It is a global flag, so that it may also come before the subcommand.
    if has("socket") {
        let other = match command {
            "convert" | "summary" | "explain" | "compare" | "completions" => Some(command),
            "record" if has("command") => Some("a command to record"),
            "open" if has("file") => Some("a file to open"),
            "serve" => None,
            _ => has("port").then_some("--port"),
        };
        if let Some(other) = other {
            return Some(format!("--socket names a daemon, so it cannot be used with {other}"));
        }
    }
    let time = |id| flags.try_get_one::<Duration>(id).ok().flatten().copied();
    if time("to").is_some_and(|to| to <= time("from").unwrap_or_default()) {
        return Some("--to must be later than --from".into());
    }
    let mut keys = flags.try_get_many::<String>("by").ok().flatten().into_iter().flatten();
    if command == "compare" && keys.any(|key| key == FILE) {
        return Some("each run is a file, so --by file would leave nothing to compare".into());
    }
    let style = flags.try_get_one::<ReportStyle>("summary").ok().flatten();
    let is_json = flags.try_get_one("json").is_ok_and(|flag| flag == Some(&true));
    let is_lost =
        matches!(style, Some(ReportStyle::Markdown | ReportStyle::Html)) && !has("summary_file");
    (is_json && is_lost).then(|| "--json takes stdout, so that summary needs --summary-file".into())
}
