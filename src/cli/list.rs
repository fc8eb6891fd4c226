//! `list-targets`, `list-providers` and `list-categories`.

use serde_json::{Value, json};

use super::{Result, client::Client, table};

pub(super) struct Listing {
    method: &'static str,
    member: &'static str,
    columns: &'static [&'static str],
}

impl Listing {
    pub const TARGETS: Self = Self {
        method: "Inventory.getTargets",
        member: "targets",
        columns: &["name", "state", "pids"],
    };
    pub const PROVIDERS: Self = Self {
        method: "Inventory.getProviders",
        member: "providers",
        columns: &["pid", "name", "target", "recording"],
    };
    pub const CATEGORIES: Self = Self {
        method: "Inventory.getCategories",
        member: "categories",
        columns: &["name", "tags", "description"],
    };

    pub fn print(&self, mut client: Client, as_json: bool) -> Result {
        let entries = client.call(self.method, json!({}))?[self.member].take();
        if as_json {
            return super::print(&table::json(&entries));
        }
        let row = |entry: &Value| self.columns.iter().map(|&column| cell(&entry[column])).collect();
        let heading = self.columns.iter().map(|column| column.to_uppercase()).collect();
        let rows = entries.as_array().into_iter().flatten().map(row);
        super::print(&table::render([heading].into_iter().chain(rows)))
    }
}

fn cell(value: &Value) -> String {
    const MAX_ITEMS: usize = 8;
    match value {
        Value::String(text) => text.clone(),
        Value::Bool(flag) => if *flag { "yes" } else { "no" }.into(),
        Value::Array(items) => {
            let more =
                (items.len() > MAX_ITEMS).then(|| format!("and {} more", items.len() - MAX_ITEMS));
            items.iter().take(MAX_ITEMS).map(cell).chain(more).collect::<Vec<_>>().join(", ")
        }
        other => other.to_string(),
    }
}
