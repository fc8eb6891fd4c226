//! Times, sizes and counts, as people write them.

use std::time::Duration;

use crate::analysis::summary::{Statistic, SummaryRow, Unit, Unseen};

const TIME_UNITS: [(&str, f64); 6] =
    [("ns", 1.0), ("us", 1e3), ("µs", 1e3), ("ms", 1e6), ("s", 1e9), ("m", 60e9)];

const SIZE_UNITS: [(&str, f64); 7] = [
    ("b", 1.0),
    ("kb", 1e3),
    ("mb", 1e6),
    ("gb", 1e9),
    ("kib", (1 << 10) as f64),
    ("mib", (1 << 20) as f64),
    ("gib", (1 << 30) as f64),
];

/// A time in nanoseconds, a size in bytes, or a plain number.
pub(super) fn parse_amount(text: &str) -> Option<(f64, Unit)> {
    let number = |text: &str| text.trim().parse::<f64>().ok().filter(|number| number.is_finite());
    let lowercase = text.to_lowercase();
    let size = SIZE_UNITS
        .iter()
        .find_map(|(unit, bytes)| Some(number(lowercase.strip_suffix(unit)?)? * bytes));
    let time = parse_time(text).map(|time| (time.as_nanos() as f64, Unit::Time));
    time.or(size.map(|bytes| (bytes.round(), Unit::Bytes)))
        .or(number(text).map(|number| (number, Unit::Number)))
}

/// A number with a unit, such as `20ms`.
///
/// `humantime` is not used because it refuses `.5s`, `1e3ms` and `1.5ns`, which scripts produce.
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
    let range = crate::collector::SystemConfig::SAMPLE_HZ;
    let hz = text.parse().ok().filter(|hz| range.contains(hz));
    hz.ok_or_else(|| {
        format!("{text:?} is not a rate between {} and {}", range.start(), range.end())
    })
}

pub(super) fn time(ns: u64) -> String {
    match ns {
        ..1_000 => format!("{ns}ns"),
        1_000..999_995 => format!("{:.2}us", ns as f64 / 1e3),
        999_995..999_995_000 => format!("{:.2}ms", ns as f64 / 1e6),
        _ => format!("{:.2}s", ns as f64 / 1e9),
    }
}

/// A time that rests on an unfinished span is only a lower bound.
pub(super) fn time_or_more(ns: u64, is_lower_bound: bool) -> String {
    if is_lower_bound { format!("≥{}", time(ns)) } else { time(ns) }
}

pub(super) fn counted(count: u64, noun: &str) -> String {
    if count == 1 { format!("1 {noun}") } else { format!("{count} {noun}s") }
}

pub(super) fn time_change(ns: i128) -> String {
    let sign = if ns < 0 { '-' } else { '+' };
    format!("{sign}{}", time(ns.unsigned_abs().try_into().unwrap_or(u64::MAX)))
}

pub(super) fn amount(unit: Unit, value: f64) -> String {
    match unit {
        Unit::Time => time(value as u64),
        Unit::Bytes if value >= 0.0 => size(value as u64),
        // Six digits are enough to read, and hide the error of binary fractions.
        _ if value.fract() != 0.0 => format!("{value:.5e}").parse().unwrap_or(value).to_string(),
        _ => value.to_string(),
    }
}

/// For a cell of a table.
pub(super) fn figure(row: &SummaryRow, statistic: Statistic) -> String {
    let figure = row.figure(statistic);
    let show = |value| amount(row.unit(statistic), value);
    match (figure.unseen(), figure.greatest()) {
        (None | Some(Unseen::Sampling), _) => show(figure.seen),
        (Some(Unseen::Concurrency), Some(greatest)) => {
            format!("{}–{}", show(figure.seen), show(greatest))
        }
        (Some(_), _) => format!("≥{}", show(figure.seen)),
    }
}

pub(super) fn size(bytes: u64) -> String {
    match bytes {
        ..1_000 => format!("{bytes} bytes"),
        1_000..1_000_000 => format!("{:.1} kB", bytes as f64 / 1e3),
        1_000_000..10_000_000_000 => format!("{:.1} MB", bytes as f64 / 1e6),
        _ => format!("{:.1} GB", bytes as f64 / 1e9),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_any_decimal_number_with_a_unit() {
        let spellings = [
            ("0.5s", 500_000_000),
            (".5s", 500_000_000),
            ("5.s", 5_000_000_000),
            ("+5s", 5_000_000_000),
            ("1e3ms", 1_000_000_000),
            ("20 ms", 20_000_000),
            ("7us", 7_000),
            ("7µs", 7_000),
            ("1.5ns", 2),
            ("0.3333333333s", 333_333_333),
            ("2m", 120_000_000_000),
        ];
        for (text, ns) in spellings {
            assert_eq!(parse_time(text), Some(Duration::from_nanos(ns)), "{text}");
        }
        for text in ["5", "-1s", "1 0s", "infs", "s"] {
            assert_eq!(parse_time(text), None, "{text}");
        }
        assert_eq!(parse_seconds(".5"), Ok(Duration::from_millis(500)));
    }
}
