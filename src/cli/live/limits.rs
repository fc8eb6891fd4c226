//! A flag for each of the server's limits.

use clap::{Arg, ArgMatches, Args, Command, FromArgMatches, value_parser};

use crate::server::{Limit, Limits};

pub(super) struct LimitFlags(pub Limits);

impl Args for LimitFlags {
    fn augment_args(command: Command) -> Command {
        command.args(Limit::FLAGS.iter().map(|flag| {
            Arg::new(flag.name)
                .long(flag.name)
                .value_name("N")
                .value_parser(value_parser!(u32).range(1..))
                .help(format!("The most {} [default: {}]", flag.counts, flag.default))
                .help_heading("Limits (the defaults for memory are lower where there is little)")
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for LimitFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut limits = Limits::default();
        for flag in Limit::FLAGS {
            if let Some(&value) = matches.get_one::<u32>(flag.name) {
                limits = limits.with(flag.limit, value as usize);
            }
        }
        Ok(Self(limits))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}
