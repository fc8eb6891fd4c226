//! The segment's names: a log of what a producer says about itself, once, outside the rings.
//!
//! An entry is one word, `words that follow << 8 | type`, and then its body.

use super::segment::Segment;
use crate::event::{
    args::{Arg, Args, Encode},
    site::Site,
};

#[derive(Debug, PartialEq)]
pub(crate) enum Entry {
    /// Describes the next call site.
    Site(Site),
    ProcessName(String),
    /// A call site did not fit, so it will never be switched on.
    SiteLeftOut,
}

const SITE: u64 = 1;
const PROCESS_NAME: u64 = 2;
const SITE_LEFT_OUT: u64 = 3;

impl Entry {
    /// Returns whether there was room. Callers take turns.
    pub fn publish(&self, segment: &Segment) -> bool {
        let mut words = vec![0];
        let tag = match self {
            Self::Site(site) => {
                site.append_to(&mut words);
                SITE
            }
            Self::ProcessName(name) => {
                Arg::Name(name).append_to(&mut words);
                PROCESS_NAME
            }
            Self::SiteLeftOut => SITE_LEFT_OUT,
        };
        words[0] = (words.len() as u64 - 1) << 8 | tag;
        // The log's last word is kept for saying that it is full.
        segment.append_names(&words, usize::from(tag != SITE_LEFT_OUT))
    }

    /// Takes the first entry off `words`, unless there is none or it is garbage.
    pub fn take(words: &mut &[u64]) -> Option<Self> {
        let &header = words.split_off_first()?;
        let body = words.split_off(..usize::try_from(header >> 8).ok()?)?;
        match (header & 0xff, Args(body).next()) {
            (SITE, _) => Site::decode(body).map(Self::Site),
            (PROCESS_NAME, Some(Arg::Name(name))) => Some(Self::ProcessName(name.into())),
            (SITE_LEFT_OUT, _) => Some(Self::SiteLeftOut),
            _ => None,
        }
    }
}
