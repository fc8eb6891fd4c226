//! The Collector may write logs and metrics to the same file as spans. In protobuf nothing says
//! which a request holds, so a record is told from a span by the types of its fields.

use prost::encoding::{WireType, decode_key};

use crate::schema::wire::{WireValue, take_field};

const METRIC_NAME: u32 = 1;
/// A metric has one of these: a gauge, a sum, either kind of histogram, or a summary.
const METRIC_DATA: [u32; 5] = [5, 7, 9, 10, 11];

/// A span's ids and times fit neither, and so a damaged span is not taken for one.
pub(super) fn is_log_or_metric(record: &[u8]) -> bool {
    has_only(record, is_field_of_log) || is_metric(record)
}

fn is_field_of_log(number: u32, wire_type: WireType, _: WireValue) -> bool {
    match wire_type {
        WireType::SixtyFourBit => matches!(number, 1 | 11),
        WireType::Varint => matches!(number, 2 | 7),
        WireType::ThirtyTwoBit => number == 8,
        WireType::LengthDelimited => matches!(number, 3 | 5 | 6 | 9 | 10 | 12),
        _ => false,
    }
}

fn is_metric(record: &[u8]) -> bool {
    let mut has_data = false;
    let fits = has_only(record, |number, _, value| match value {
        WireValue::WithLength(name) if number == METRIC_NAME => str::from_utf8(name).is_ok(),
        WireValue::WithLength(data) if METRIC_DATA.contains(&number) => {
            has_data = true;
            has_only(data, |number, _, _| number <= 3)
        }
        WireValue::WithLength(_) => matches!(number, 2 | 3 | 12),
        WireValue::Number(_) => false,
    });
    fits && has_data
}

/// Whether a message is well formed, and all its fields fit.
fn has_only(mut message: &[u8], mut fits: impl FnMut(u32, WireType, WireValue) -> bool) -> bool {
    while !message.is_empty() {
        let key = decode_key(&mut { message });
        match (key, take_field(&mut message)) {
            (Ok((_, wire_type)), Ok((number, value))) if fits(number, wire_type, value) => {}
            _ => return false,
        }
    }
    true
}
