//! The events of sampled allocations. All are instants with arguments, so every format holds them as it is.
//!
//! An [`Allocation`] names its stack by the id of the innermost [`AllocationCall`], and a call names its caller and its frame.
//! Ids are hashes of what they stand for, so they agree between files, and the definitions may come in any order.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Event, Frame, SpanId, Value, stable_hash};
use crate::event::value::RecordedValue;

pub(crate) const ALLOCATION: &str = "allocation";
pub(crate) const CALL: &str = "allocation.call";
pub(crate) const FRAME: &str = "allocation.frame";
pub(crate) const HEAP: &str = "allocation.heap";

type AllocationFields<'a> = Vec<(&'static str, RecordedValue<'a>)>;

/// One sampled block. Its event has the thread that allocated it, and the time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Allocation {
    /// The allocated bytes that it stands for.
    pub bytes: u64,
    /// Its own size. That is all that it stands for if it was too large to be passed over.
    pub size: u64,
    pub stack: u64,
    /// It is `None` if the block was live when its program began to exit, or when the trace ended.
    pub life_ns: Option<u64>,
    pub witness: AllocationWitness,
    /// It was freed only as a Node program exited, by the collection that we force or by one just before that.
    pub is_left_over: bool,
}

/// What saw an allocation.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum AllocationWitness {
    /// A hook in `malloc`, or in Python's allocator.
    Hook,
    /// It has counted the block too.
    CountingAllocator,
    /// It is asked for its samples now and then, so their times are rough.
    V8,
}

impl AllocationWitness {
    const NAMES: [(&str, Self); 2] =
        [("CountingAllocator", Self::CountingAllocator), ("V8", Self::V8)];
}

impl Allocation {
    pub fn live(bytes: u64, size: u64, stack: u64, witness: AllocationWitness) -> Self {
        Self { bytes, size, stack, life_ns: None, witness, is_left_over: false }
    }

    pub fn fields(&self) -> AllocationFields<'static> {
        let numbers = [("bytes", self.bytes), ("size", self.size), ("stack", self.stack)];
        let numbers = numbers.into_iter().chain(self.life_ns.map(|ns| ("lifeNs", ns)));
        let witness = AllocationWitness::NAMES.iter().find(|(_, witness)| *witness == self.witness);
        let witness = witness.map(|(name, _)| ("by", RecordedValue::Str(name)));
        let left_over = self.is_left_over.then_some(("leftOver", RecordedValue::Bool(true)));
        let numbers = numbers.map(|(key, number)| (key, RecordedValue::Unsigned(number)));
        numbers.chain(witness).chain(left_over).collect()
    }

    pub fn of(event: &Event) -> Option<Self> {
        let named = AllocationWitness::NAMES.iter().find(|(name, _)| *name == text(event, "by"));
        Some(Self {
            bytes: number(event, "bytes")?,
            size: number(event, "size")?,
            stack: number(event, "stack")?,
            life_ns: number(event, "lifeNs"),
            witness: named.map_or(AllocationWitness::Hook, |(_, witness)| *witness),
            is_left_over: event.field("leftOver") == Some(Value::Bool(true)),
        })
    }
}

/// A node in the tree of all stacks.
#[derive(Clone, Copy)]
pub(crate) struct AllocationCall {
    pub caller: Option<u64>,
    pub frame: u64,
}

impl AllocationCall {
    pub fn id(&self) -> u64 {
        id_of(&[&self.caller.unwrap_or(0).to_le_bytes(), &self.frame.to_le_bytes()])
    }

    pub fn fields(&self) -> AllocationFields<'static> {
        let numbers = [("id", self.id()), ("frame", self.frame)];
        let numbers = numbers.into_iter().chain(self.caller.map(|id| ("caller", id)));
        numbers.map(|(key, number)| (key, RecordedValue::Unsigned(number))).collect()
    }

    /// With its id.
    pub fn of(event: &Event) -> Option<(u64, Self)> {
        let call = Self { caller: number(event, "caller"), frame: number(event, "frame")? };
        Some((number(event, "id")?, call))
    }
}

pub(crate) fn frame_id(frame: &Frame) -> u64 {
    let Frame { function, file, binary, line, column, current_line, .. } = frame;
    let numbers = [line, column, current_line].map(|number| number.to_le_bytes());
    id_of(&[
        function.as_bytes(),
        &[0],
        file.as_bytes(),
        &[0],
        binary.as_bytes(),
        numbers.as_flattened(),
    ])
}

pub(crate) fn frame_fields(frame: &Frame) -> AllocationFields<'_> {
    vec![
        ("id", RecordedValue::Unsigned(frame_id(frame))),
        ("function", RecordedValue::Str(&frame.function)),
        ("file", RecordedValue::Str(&frame.file)),
        ("line", RecordedValue::Unsigned(frame.line.into())),
        ("column", RecordedValue::Unsigned(frame.column.into())),
        ("currentLine", RecordedValue::Unsigned(frame.current_line.into())),
        ("binary", RecordedValue::Str(&frame.binary)),
    ]
}

/// With its id.
pub(crate) fn frame_of(event: &Event) -> Option<(u64, Arc<Frame>)> {
    let small = |key| number(event, key).and_then(|number| number.try_into().ok()).unwrap_or(0);
    let [function, file, binary] =
        ["function", "file", "binary"].map(|key| text(event, key).into());
    let frame = Frame::new(function, file, small("line"), binary).at_column(small("column"));
    Some((number(event, "id")?, frame.at_position(small("currentLine"), 0)))
}

/// The source file, if the event defines a frame.
pub(crate) fn file_of<'a>(event: &Event<'a>) -> Option<&'a str> {
    (event.name == FRAME).then(|| text(event, "file"))
}

/// How much is known of a process's heap. The latest of its events holds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Heap {
    /// Its allocations were sampled, all of them alike.
    pub is_seen: bool,
    /// Its spans' allocations were counted.
    pub is_counted: bool,
}

impl Heap {
    pub fn fields(&self) -> AllocationFields<'static> {
        vec![
            ("seen", RecordedValue::Bool(self.is_seen)),
            ("counted", RecordedValue::Bool(self.is_counted)),
        ]
    }

    pub fn of(event: &Event) -> Self {
        let is_set = |key| event.field(key) == Some(Value::Bool(true));
        Self { is_seen: is_set("seen"), is_counted: is_set("counted") }
    }
}

/// JavaScript can hold it, as it can a span's.
fn id_of(parts: &[&[u8]]) -> u64 {
    stable_hash(parts) % (1 << SpanId::BITS)
}

fn number(event: &Event, key: &str) -> Option<u64> {
    event.field(key)?.as_u64()
}

fn text<'a>(event: &Event<'a>, key: &str) -> &'a str {
    event.field(key).and_then(|value| value.as_str()).unwrap_or_default()
}
