//! `--flavor`, which `record` and `convert` share.

use clap::{
    Args,
    builder::{PossibleValuesParser, TypedValueParser},
};

use crate::{formats::json::Flavor, server::Choice};

#[derive(Args, Default)]
pub(super) struct FlavorFlag {
    /// With devtools, JSON shows async spans and counters in the Performance panel
    #[arg(long, value_parser = parser(), default_value = Flavor::default().name())]
    pub flavor: Flavor,
}

fn parser() -> impl TypedValueParser<Value = Flavor> {
    PossibleValuesParser::new(Flavor::CHOICES.iter().map(|&(name, _)| name))
        .try_map(|name| Flavor::named(&name).ok_or("there is no such flavour"))
}
