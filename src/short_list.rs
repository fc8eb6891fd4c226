//! A list in a message, which stays short however many items there are.

const USUAL_ITEMS: usize = 5;

pub(crate) fn short_list(items: impl IntoIterator<Item = impl ToString>) -> String {
    list_at_most(USUAL_ITEMS, items)
}

/// The first items with commas between them, and then how many more there are.
pub(crate) fn list_at_most(count: usize, items: impl IntoIterator<Item = impl ToString>) -> String {
    let mut items = items.into_iter();
    let mut listed: Vec<_> = items.by_ref().take(count).map(|item| item.to_string()).collect();
    match items.count() {
        0 => {}
        more => listed.push(format!("and {more} more")),
    }
    listed.join(", ")
}
