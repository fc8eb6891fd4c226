//! Which source files each connection may read.
//!
//! The server's owner may offer folders to every client. `cdp-trace open` offers more, but only to
//! the browser that it starts, which shows that it is that browser by a secret in its URL.

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;
use uuid::Uuid;

use crate::panel::SourceDirs;

const PATH_PREFIX: &str = "/sources/";

#[derive(Default)]
pub(crate) struct SourceOffers {
    for_everyone: Mutex<SourceDirs>,
    by_secret: Mutex<HashMap<Uuid, Weak<SourceDirs>>>,
}

/// Dropping it withdraws the offer, also from the connections that have taken it up.
pub(crate) struct PrivateOffer {
    /// It goes before the endpoint's own path.
    pub path: String,
    _folders: Arc<SourceDirs>,
}

/// A connection's hold on a private offer. The default has none.
#[derive(Clone, Default)]
pub(super) struct OfferClaim(Weak<SourceDirs>);

impl SourceOffers {
    pub fn offer_to_everyone(&self, folders: &SourceDirs) {
        self.for_everyone.lock().extend(folders);
    }

    pub fn offer_privately(&self, folders: SourceDirs) -> PrivateOffer {
        let secret = Uuid::new_v4();
        let folders = Arc::new(folders);
        let mut by_secret = self.by_secret.lock();
        by_secret.retain(|_, folders| folders.strong_count() > 0);
        by_secret.insert(secret, Arc::downgrade(&folders));
        PrivateOffer { path: format!("{PATH_PREFIX}{secret}"), _folders: folders }
    }

    /// The offer that a request's path begins with, if any, and the rest of the path.
    pub(super) fn claim<'p>(&self, path: &'p str) -> (OfferClaim, &'p str) {
        let claim = path.strip_prefix(PATH_PREFIX).and_then(|path| {
            let (secret, rest) = path.split_at(path.find('/')?);
            let folders = self.by_secret.lock().get(&secret.parse().ok()?)?.clone();
            Some((OfferClaim(folders), rest))
        });
        claim.unwrap_or((OfferClaim::default(), path))
    }

    pub(super) fn folders_for(&self, claim: &OfferClaim) -> SourceDirs {
        let mut folders = claim.0.upgrade().as_deref().cloned().unwrap_or_default();
        folders.extend(&self.for_everyone.lock());
        folders
    }
}
