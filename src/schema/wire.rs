//! Reads a protobuf message a field at a time, without its schema.

use prost::{
    DecodeError,
    encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field},
};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum WireValue<'a> {
    /// A message, a string or a packed list.
    WithLength(&'a [u8]),
    /// As it is encoded.
    Number(&'a [u8]),
}

/// Takes the first field off `rest`, and gives its number and its value.
pub(crate) fn take_field<'a>(rest: &mut &'a [u8]) -> Result<(u32, WireValue<'a>), DecodeError> {
    let (number, wire_type) = decode_key(rest)?;
    let before = *rest;
    skip_field(wire_type, number, rest, DecodeContext::default())?;
    let mut value = &before[..before.len() - rest.len()];
    if wire_type != WireType::LengthDelimited {
        return Ok((number, WireValue::Number(value)));
    }
    decode_varint(&mut value)?;
    Ok((number, WireValue::WithLength(value)))
}

/// The fields up to the end, or up to the first that is damaged.
pub(crate) fn fields(mut message: &[u8]) -> impl Iterator<Item = (u32, WireValue<'_>)> {
    std::iter::from_fn(move || take_field(&mut message).ok())
}

/// A field's number, and its content if it has a length.
pub(crate) type PeekedField<'a> = (u32, Option<&'a [u8]>);

/// The fields at the start of a message, of which `bytes` may be only a part. Gives nothing if the
/// bytes are not protobuf.
pub(crate) fn peek_fields(mut bytes: &[u8], limit: usize) -> Option<Vec<PeekedField<'_>>> {
    let mut fields = Vec::new();
    while !bytes.is_empty() && fields.len() < limit {
        let (number, wire_type) = decode_key(&mut bytes).ok()?;
        if wire_type == WireType::LengthDelimited {
            let len = decode_varint(&mut bytes).ok()?.min(bytes.len() as u64);
            fields.push((number, bytes.split_off(..len as usize)));
        } else {
            skip_field(wire_type, number, &mut bytes, DecodeContext::default()).ok()?;
            fields.push((number, None));
        }
    }
    Some(fields)
}
