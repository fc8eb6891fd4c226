//! What a program can say about itself.

use super::{names::Entry, registry};
use crate::event::catalog::Category;

/// Names this process in traces, in place of its executable's name or the one that it gave to
/// [`connect`](crate::connect).
///
/// ```
/// cdp_trace::set_process_name("checkout-service");
/// ```
pub fn set_process_name(name: &str) {
    let mut registry = registry::lock();
    if registry.process_name.replace(name.into()).as_deref() != Some(name) {
        registry.publish(&Entry::ProcessName(name.into()));
    }
}

/// Describes a category to clients, whether or not any call site has it yet.
///
/// A `perfettoConfig` can choose categories by their tags. One tagged `slow` or `debug` is
/// recorded only when it is asked for by name or by tag.
///
/// ```
/// cdp_trace::declare_category("db.rows", "Every row that a query reads", &["db", "slow"]);
/// ```
pub fn declare_category(name: &str, description: &str, tags: &[&str]) {
    let tags = tags.iter().map(|&tag| tag.into()).collect();
    let category = Category { description: description.into(), tags };
    let mut registry = registry::lock();
    let earlier = registry.catalog.categories.insert(name.into(), category.clone());
    if earlier.as_ref() != Some(&category) {
        registry.publish(&Entry::Category(name.into(), category));
        if registry::is_recording() {
            registry::update_switches(registry);
        }
    }
}

/// Lets the values of arguments with these keys into traces that have `enableArgumentFilter`,
/// which hides all others.
///
/// ```
/// cdp_trace::allow_arguments(&["status", "rows"]);
/// ```
pub fn allow_arguments(keys: &[&str]) {
    let mut registry = registry::lock();
    for &key in keys {
        if registry.catalog.allowed_keys.insert(key.into()) {
            registry.publish(&Entry::AllowedKey(key.into()));
        }
    }
}
