//! Targets as CDP describes them. Each of the collector's poses as a page, because that is the
//! only type which every client will trace.

use serde_json::{Value, json};

use super::product::PRODUCT;
use crate::collector::Target;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum TargetInfo {
    Browser,
    Page(Target),
    /// A page that a client has opened, under this id. It is another view of `all`.
    View(String),
}

impl TargetInfo {
    /// What a trace started here records.
    pub fn traces(&self) -> Target {
        if let Self::Page(target) = self { target.clone() } else { Target::All }
    }

    pub fn id(&self) -> String {
        match self {
            Self::Browser => Target::BROWSER_ID.into(),
            Self::Page(target) => target.page_id(),
            Self::View(id) => id.clone(),
        }
    }

    /// Puppeteer leaves out a page whose URL is empty.
    pub fn url(&self) -> String {
        if *self == Self::Browser { String::new() } else { format!("app://{}/", self.id()) }
    }

    pub fn to_json(&self, attached: bool) -> Value {
        let mut info = json!({
            "targetId": self.id(),
            "type": "browser",
            "title": PRODUCT,
            "url": self.url(),
            "attached": attached,
            "canAccessOpener": false,
        });
        if *self != Self::Browser {
            info["type"] = "page".into();
            info["title"] = self.traces().name().into();
            info["browserContextId"] = "default".into();
        }
        info
    }
}
