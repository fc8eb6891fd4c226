//! The messages of the `Inventory` domain.

use serde::{Deserialize, Serialize};

use super::{methods, parameters, replies};

methods! {
    "Inventory.getTargets": GetTargets -> Targets;
    "Inventory.getProviders": GetProviders -> Providers;
    "Inventory.getCategories": GetCategories -> Categories;
    "Inventory.attach": Attach -> Attached;
    "Inventory.getPanelUrl": GetPanelUrl -> PanelUrl;
}

parameters! {
    struct GetTargets {}
    struct GetProviders {}
    struct GetCategories {}

    /// It has exactly one of the two.
    struct Attach {
        url: Option<String>,
        pid: Option<u64>,
    }

    struct GetPanelUrl {
        /// A target's name, or a part of it.
        target: Option<String>,
        source_dirs: Vec<String>,
    }
}

replies! {
    struct Targets {
        targets: Vec<TargetEntry>,
    }

    struct TargetEntry {
        id: String,
        name: String,
        state: TargetState,
        pids: Vec<u32>,
    }

    struct Providers {
        providers: Vec<ProviderEntry>,
    }

    struct ProviderEntry {
        pid: u32,
        name: String,
        target: String,
        recording: bool,
    }

    struct Categories {
        categories: Vec<CategoryEntry>,
    }

    struct CategoryEntry {
        name: String,
        description: String,
        tags: Vec<String>,
    }

    struct PanelUrl {
        /// It has the token, and the secret that gives the sources.
        url: String,
        /// It has neither.
        public_url: String,
        /// The server's address on its own machine.
        host: String,
    }

    struct Attached {
        name: String,
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum TargetState {
    Live,
    Ended,
}
