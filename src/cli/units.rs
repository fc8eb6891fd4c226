//! Times and sizes, as people write them.

use std::time::Duration;

use crate::collector::SystemConfig;

const TIME_UNITS: [(&str, f64); 6] =
    [("ns", 1.0), ("us", 1e3), ("µs", 1e3), ("ms", 1e6), ("s", 1e9), ("m", 60e9)];

/// A number with a unit, such as `20ms`.
pub(super) fn parse_time(text: &str) -> Option<Duration> {
    TIME_UNITS.iter().find_map(|(unit, ns)| {
        let ns = text.strip_suffix(unit)?.trim().parse::<f64>().ok()? * ns;
        (0.0..u64::MAX as f64).contains(&ns).then(|| Duration::from_nanos(ns.round() as u64))
    })
}

/// Like [`parse_time`], but a bare number is seconds.
pub(super) fn parse_seconds(text: &str) -> Result<Duration, String> {
    let time = parse_time(text).or_else(|| parse_time(&format!("{text}s")));
    time.ok_or_else(|| format!("{text:?} is not a time such as 5, 0.5 or 200ms"))
}

pub(super) fn parse_hertz(text: &str) -> Result<u32, String> {
    let range = SystemConfig::SAMPLE_HZ;
    let hz = text.parse().ok().filter(|hz| range.contains(hz));
    hz.ok_or_else(|| {
        format!("{text:?} is not a rate between {} and {}", range.start(), range.end())
    })
}

pub(super) fn time(ns: u64) -> String {
    match ns {
        ..1_000 => format!("{ns}ns"),
        1_000..1_000_000 => format!("{:.2}us", ns as f64 / 1e3),
        1_000_000..1_000_000_000 => format!("{:.2}ms", ns as f64 / 1e6),
        _ => format!("{:.2}s", ns as f64 / 1e9),
    }
}

pub(super) fn size(bytes: u64) -> String {
    match bytes {
        ..1_000 => format!("{bytes} bytes"),
        1_000..1_000_000 => format!("{:.1} kB", bytes as f64 / 1e3),
        _ => format!("{:.1} MB", bytes as f64 / 1e6),
    }
}
