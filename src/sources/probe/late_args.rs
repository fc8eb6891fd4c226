//! Adds arguments to a span that is still open.

use crate::{
    collector::{LossCause, Sink},
    event::{
        args::{Arg, Args, Encode},
        site::{Site, SiteId},
    },
};

/// One MiB: without a limit, a span that stays open could grow for ever outside any buffer.
const MAX_WORDS: usize = 128 << 10;

/// Appends `late` to `args`, where a field replaces any that has the same key.
pub(super) fn merge(args: &mut Vec<u64>, late: &[u64], site: SiteId, sink: &mut Sink) {
    for arg in Args(late) {
        let description = &sink.sites()[site.index()];
        let replaced = match arg {
            Arg::Field(key, _) => find(args, description.key(key), description),
            _ => None,
        };
        let replaced = replaced.unwrap_or_default();
        if args.len() - replaced.len() + arg.words() > MAX_WORDS {
            sink.lose(Some(site), LossCause::PartOfSpan, 1);
        } else {
            args.drain(replaced);
            arg.append_to(args);
        }
    }
}

/// The words that hold the field with this key.
fn find(args: &[u64], wanted: &str, site: &Site) -> Option<std::ops::Range<usize>> {
    let mut rest = Args(args);
    loop {
        let start = args.len() - rest.0.len();
        if matches!(rest.next()?, Arg::Field(key, _) if site.key(key) == wanted) {
            return Some(start..args.len() - rest.0.len());
        }
    }
}
