//! Writes protobuf in one pass, with no message built in memory first.

const VARINT: u32 = 0;
const FIXED64: u32 = 1;
const BYTES: u32 = 2;

#[derive(Default)]
pub(super) struct Wire(pub Vec<u8>);

impl Wire {
    #[inline]
    fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
    }

    #[inline]
    fn tag(&mut self, field: u32, wire_type: u32) {
        self.varint(u64::from(field << 3 | wire_type));
    }

    /// Also for signed integers, booleans and enums.
    #[inline]
    pub fn uint(&mut self, field: u32, value: impl Into<u64>) {
        self.tag(field, VARINT);
        self.varint(value.into());
    }

    /// Also for the bits of a double.
    #[inline]
    pub fn fixed64(&mut self, field: u32, value: u64) {
        self.tag(field, FIXED64);
        self.0.extend(value.to_le_bytes());
    }

    #[inline]
    pub fn bytes(&mut self, field: u32, bytes: impl AsRef<[u8]>) {
        self.tag(field, BYTES);
        self.varint(bytes.as_ref().len() as u64);
        self.0.extend_from_slice(bytes.as_ref());
    }

    /// Bets that the length takes one byte, as it nearly always does, and makes room if not.
    #[inline]
    pub fn message(&mut self, field: u32, write: impl FnOnce(&mut Self)) {
        self.tag(field, BYTES);
        self.0.push(0);
        let start = self.0.len();
        write(self);
        match self.0.len() - start {
            len @ ..0x80 => self.0[start - 1] = len as u8,
            len => self.widen(start - 1, len),
        }
    }

    #[cold]
    fn widen(&mut self, at: usize, len: usize) {
        let mut prefix = Self::default();
        prefix.varint(len as u64);
        self.0.splice(at..=at, prefix.0);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use prost::Message;

    use super::*;

    #[derive(Clone, PartialEq, Message)]
    struct Sample {
        #[prost(int64, optional, tag = "1")]
        number: Option<i64>,
        #[prost(bytes, optional, tag = "2")]
        bytes: Option<Vec<u8>>,
        #[prost(message, optional, boxed, tag = "3")]
        inner: Option<Box<Sample>>,
        #[prost(fixed64, optional, tag = "300")]
        fixed: Option<u64>,
    }

    proptest! {
        #[test]
        fn it_agrees_with_prost(number: i64, fixed: u64, len in prop_oneof![100..140usize, 16_370..16_390usize]) {
            let mut wire = Wire::default();
            wire.uint(1, number as u64);
            wire.message(3, |inner| inner.bytes(2, vec![7; len]));
            wire.fixed64(300, fixed);
            let inner = Some(Box::new(Sample { bytes: Some(vec![7; len]), ..Sample::default() }));
            let sample = Sample { number: Some(number), bytes: None, inner, fixed: Some(fixed) };
            prop_assert_eq!(wire.0, sample.encode_to_vec());
        }
    }
}
