//! Targets as CDP describes them. Each of the collector's poses as a page, because that is the
//! only type which every client will trace.

use serde_json::{Value, json};

use super::PRODUCT;
use crate::collector::Target;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum TargetInfo {
    Browser,
    Page(Target),
}

impl TargetInfo {
    pub fn id(&self) -> &str {
        match self {
            Self::Browser => "browser",
            Self::Page(target) => &target.id,
        }
    }

    /// Puppeteer leaves out a page whose URL is empty.
    pub fn url(&self) -> String {
        match self {
            Self::Browser => String::new(),
            Self::Page(target) => format!("app://{}/", target.id),
        }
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
        if let Self::Page(target) = self {
            info["type"] = "page".into();
            info["title"] = target.name.as_str().into();
            info["browserContextId"] = "default".into();
        }
        info
    }
}
