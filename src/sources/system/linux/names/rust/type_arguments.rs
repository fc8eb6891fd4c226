//! Names an inlined closure or async function whose source cannot be read.
//!
//! Its type, such as `shop::pay::{async_fn_env#0}`, is an argument of the generic code that calls it.

use super::without_type_arguments;
use crate::{
    model::frame_role::is_runtime_path, sources::system::linux::names::call::ActiveFunction,
};

/// The nearest caller comes first. It gives nothing for a function that has a name of its own.
pub(crate) fn name_without_source(
    call: &ActiveFunction,
    callers: &[ActiveFunction],
) -> Option<String> {
    let short_name = without_type_arguments(call.name);
    let (kind, number) = short_name.strip_prefix('{')?.split_once('#')?;
    let type_ending = format!("::{{{kind}_env#{number}");
    // The type arguments of the program's own caller are the last that can be about this call.
    let own_caller = callers.iter().position(ActiveFunction::is_own);
    let callers = own_caller.map_or(callers, |depth| &callers[..=depth]);
    // What it has among its own type arguments is something else.
    let others = parents_in(call.name, &type_ending);
    let mut parents = callers.iter().map(|caller| {
        let mut parents = parents_in(caller.name, &type_ending);
        parents.retain(|parent| !others.contains(parent) && !is_runtime_path(parent));
        parents
    });
    if let Some(&[parent]) = parents.find(|parents| !parents.is_empty()).as_deref() {
        return Some(format!("{parent}::{short_name}"));
    }
    // Where it is called at least sets it apart from others.
    let code = callers.get(own_caller?)?.code?;
    Some(format!("{short_name} called at {}:{}", code.file.display(), code.line?))
}

/// The paths that `type_ending` follows in a name, each once.
fn parents_in<'a>(name: &'a str, type_ending: &str) -> Vec<&'a str> {
    let is_of_path = |letter: char| letter.is_alphanumeric() || "_:{}#".contains(letter);
    let paths = name.split(|letter| !is_of_path(letter));
    let mut parents: Vec<_> = paths.filter_map(|path| path.strip_suffix(type_ending)).collect();
    parents.sort_unstable();
    parents.dedup();
    parents
}
