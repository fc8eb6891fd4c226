//! Adds arguments to a span that is still open.

use std::ops::Range;

use crate::{
    collector::Sink,
    event::{
        args::{Arg, Args, Encode},
        site::{Site, SiteId},
    },
    model::LossCause,
};

/// Without limits, a span that stays open could grow for ever outside any buffer, and take ever
/// longer to add to.
const MAX_WORDS: usize = 128 << 10;
const MAX_FIELDS: usize = 256;

/// Adds `late` to `args`, where a field replaces any that has the same key.
pub(super) fn merge(args: &mut Vec<u64>, late: &[u64], site: SiteId, sink: &mut Sink) {
    let mut encoded = Vec::new();
    for arg in Args(late) {
        let description = &sink.sites()[site.index()];
        let place = match arg {
            Arg::Field(key, _) => place_for(description.key(key), args, description),
            _ => Some(args.len()..args.len()),
        };
        match place.filter(|place| args.len() - place.len() + arg.words() <= MAX_WORDS) {
            Some(place) => {
                arg.append_to(&mut encoded);
                if !sink.hold(site, &encoded).is_empty() {
                    sink.let_go(place.len());
                    args.splice(place, encoded.iter().copied());
                }
                encoded.clear();
            }
            None => sink.lose(Some(site), LossCause::PartOfSpan, 1),
        }
    }
}

/// The words of the field with this key, or else where a new one goes: ahead of the flows, so
/// that no search has to pass those.
fn place_for(wanted: &str, args: &[u64], site: &Site) -> Option<Range<usize>> {
    let (mut rest, mut fields) = (Args(args), 0);
    while fields < MAX_FIELDS {
        let start = args.len() - rest.0.len();
        match rest.next() {
            Some(Arg::Field(key, _)) if site.key(key) == wanted => {
                return Some(start..args.len() - rest.0.len());
            }
            Some(Arg::Name(_)) if start == 0 => {}
            Some(Arg::Field(..)) => fields += 1,
            _ => return Some(start..start),
        }
    }
    None
}
