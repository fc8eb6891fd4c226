//! Reads an event's marks, in any format.

use super::{Rejection, json::strict};
use crate::schema::marks::{Marks, TrackMark};

#[inline]
pub(super) fn read(json: &[u8]) -> Result<Box<Marks>, Rejection> {
    let mut marks = Box::default();
    if read_usual(json, &mut marks) {
        return Ok(marks);
    }
    serde_json::from_slice(json).map_err(|error| format!("its marks are damaged: {error}").into())
}

/// Every async span and every poll has marks, and nearly always only these. Reading them here takes a
/// third of the time that serde does. Returns whether there was nothing else.
#[inline]
fn read_usual(json: &[u8], marks: &mut Marks) -> bool {
    let mut is_usual = true;
    let len = strict::object(json, |key, value| match (&json[key], &json[value]) {
        (br#""id""#, digits) if let Some(id) = number(digits) => marks.id = Some(id),
        (br#""parent""#, digits) if let Some(id) = number(digits) => marks.parent = Some(id),
        (br#""tid""#, digits) if let Some(Ok(tid)) = number(digits).map(u32::try_from) => {
            marks.tid = Some(tid)
        }
        (br#""poll""#, b"true") => marks.poll = true,
        (br#""track""#, br#""async""#) => marks.track = Some(TrackMark::Async),
        _ => is_usual = false,
    });
    is_usual && len == Some(json.len())
}

#[inline]
fn number(digits: &[u8]) -> Option<u64> {
    digits.iter().try_fold(0_u64, |number, &digit| {
        number.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)?.into())
    })
}
