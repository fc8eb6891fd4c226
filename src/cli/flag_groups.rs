//! The order of the commands, and the order and the headings of their flags, in `--help`.
//!
//! Commands share their flags through structs that follow the code, and not the reader. So the order is given here.

use clap::Command;

/// The commands that have too many flags for one list.
const COMMANDS: [&str; 3] = ["record", "start", "summary"];

/// What most people need comes first, under clap's own heading.
const GROUPS: [(Option<&str>, &[&str]); 7] = [
    (
        None,
        &[
            "output",
            "summary",
            "budget",
            "baseline",
            "update-baseline",
            "browsers",
            "sample",
            "memory",
            "open",
            "background",
            "json",
        ],
    ),
    (Some("Choosing the figures"), &["by", "where", "from", "to", "top"]),
    (Some("Files and reports"), &["budgets", "summary-file", "flavor", "keep-secrets"]),
    (
        Some("What is recorded"),
        &[
            "duration",
            "attach",
            "pid",
            "systrace",
            "categories",
            "sample-rate",
            "all-frames",
            "no-runtime-setup",
        ],
    ),
    (Some("A server that is running"), &["target", "wait-for-target", "port"]),
    (Some("Triggers"), &["trigger", "snapshot-interval", "max-snapshots"]),
    (Some("Buffers"), &["buffering-mode", "buffer-size", "lossless", "flush-timeout"]),
];

/// `start` is mostly for flight recorders, so these leave their groups for the top of its help.
const FIRST_FLAGS_OF_START: &[&str] =
    &["output", "background", "target", "buffering-mode", "buffer-size", "trigger"];

/// The commands that most people need, which come before the others.
const FIRST_COMMANDS: [&str; 6] = ["record", "explain", "summary", "compare", "open", "serve"];

pub(super) fn apply(cli: Command) -> Command {
    let cli = cli.mut_subcommands(|command| {
        let place = FIRST_COMMANDS.iter().position(|&name| name == command.get_name());
        let place = place.unwrap_or(FIRST_COMMANDS.len() + command.get_display_order());
        command.display_order(place)
    });
    cli.mut_subcommands(|command| match COMMANDS.contains(&command.get_name()) {
        true => group(command),
        false => command,
    })
}

fn group(mut command: Command) -> Command {
    let first = if command.get_name() == "start" { FIRST_FLAGS_OF_START } else { &[] };
    let grouped =
        GROUPS.iter().flat_map(|&(heading, flags)| flags.iter().map(move |&it| (heading, it)));
    let others = grouped.filter(|(_, name)| !first.contains(name));
    let flags = first.iter().map(|&name| (None, name)).chain(others);
    for (place, (heading, name)) in flags.enumerate() {
        let flag = command.get_arguments().find(|flag| flag.get_long() == Some(name));
        if let Some(id) = flag.map(|flag| flag.get_id().clone()) {
            // This also moves the flag to the end, and headings come in the order of their first flags.
            command = command.mut_arg(id, |flag| flag.help_heading(heading).display_order(place));
        }
    }
    command
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use clap::{Arg, CommandFactory};

    use super::*;

    #[test]
    fn the_groups_have_every_flag_and_no_other() {
        let cli = crate::cli::commands::Cli::command();
        let commands = COMMANDS.map(|name| cli.find_subcommand(name).unwrap());
        let flags = commands.iter().flat_map(|it| it.get_arguments()).filter_map(Arg::get_long);
        let grouped = GROUPS.iter().flat_map(|(_, flags)| flags.iter().copied());
        assert_eq!(flags.collect::<BTreeSet<_>>(), grouped.collect());
    }
}
