//! A stack sample's words, in place of arguments: 32-bit halves that give the time it stands for,
//! and then a site for each function, the innermost first.
//!
//! A function's site has its name, its file and line if known, and its binary as its one key.

use super::site::Site;

/// DevTools and Puppeteer ask for samples by this name.
pub(crate) const CATEGORY: &str = "disabled-by-default-v8.cpu_profiler";
const PADDING: u32 = u32::MAX;

pub(crate) fn pack(period_ns: u32, sites: &[u32]) -> Vec<u64> {
    let mut words = vec![u64::MAX; sites.len() / 2 + 1];
    let halves = bytemuck::cast_slice_mut(&mut words);
    halves[0] = period_ns;
    halves[1..=sites.len()].copy_from_slice(sites);
    words
}

pub(crate) fn unpack(words: &[u64]) -> (u32, &[u32]) {
    match bytemuck::cast_slice(words) {
        [period_ns, sites @ .., PADDING] | [period_ns, sites @ ..] => (*period_ns, sites),
        [] => (0, &[]),
    }
}

pub(crate) fn binary(function: &Site) -> &str {
    function.keys.first().map_or("", |it| it)
}

/// Its source file, or else its binary.
pub(crate) fn path(function: &Site) -> &str {
    if function.file.is_empty() { binary(function) } else { &function.file }
}
