//! A flag for each of the server's limits.

use clap::{Arg, ArgMatches, Args, Command, FromArgMatches, value_parser};

use crate::collector::{Limit, Limits};

pub(super) struct LimitFlags(pub Limits);

impl Args for LimitFlags {
    fn augment_args(command: Command) -> Command {
        command.args(Limit::ALL.iter().map(|&(_, flag, default, what)| {
            let arg = Arg::new(flag)
                .long(flag)
                .value_name("N")
                .value_parser(value_parser!(u32).range(1..));
            arg.help(format!("The most {what} [default: {default}]")).help_heading("Limits")
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for LimitFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = Limit::ALL
            .iter()
            .filter_map(|&(limit, flag, ..)| Some((limit, *matches.get_one::<u32>(flag)?)));
        Ok(Self(
            given.fold(Limits::default(), |limits, (limit, value)| {
                limits.with(limit, value as usize)
            }),
        ))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}
