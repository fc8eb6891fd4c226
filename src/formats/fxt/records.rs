//! FXT's records, and its tables of strings and threads. A tick is a nanosecond.

use std::borrow::Cow;

use foldhash::HashMap;

use crate::{
    model::Value,
    schema::fxt::{INLINE_STRING, MAGIC, argument, blob_name, event, metadata, object, record},
};

/// The kind of blob that is plain data.
const RAW_BLOB: u64 = 1;
pub(super) const MAX_ARGUMENTS: usize = 15;
const MAX_STRINGS: usize = 0x7fff;
/// Both the writer and a reader keep the table in memory.
const MAX_TABLE_BYTES: usize = 8 << 20;
const MAX_THREADS: usize = 0xff;
/// The most strings that one record refers to: a category, a name and 15 keys.
const STRINGS_PER_RECORD: usize = 17;
/// A record has at most 4095 words. This leaves room for everything but the text.
const MAX_TEXT_BYTES: usize = 31_000;

pub(super) type RecordArgument<'a> = (&'a str, Value<'a>);

#[derive(Clone, Copy)]
pub(super) enum EventKind {
    Instant,
    Counter(u64),
    Complete { end_ns: u64 },
    AsyncBegin(u64),
    AsyncInstant(u64),
    AsyncEnd(u64),
    FlowBegin(u64),
    FlowEnd(u64),
}

/// A table that is full starts afresh, since slots may be defined again.
#[derive(Default)]
pub(super) struct Records {
    pub bytes: Vec<u8>,
    strings: HashMap<String, u64>,
    table_bytes: usize,
    threads: HashMap<(u32, u32), u64>,
}

impl Records {
    pub fn new() -> Self {
        const PROVIDER: &str = "cdp-trace";
        let mut records = Self::default();
        records.word(MAGIC);
        let provider = metadata::PROVIDER_INFO << 16 | 1 << 20 | (PROVIDER.len() as u64) << 52;
        records.record(record::METADATA | provider, |out| out.text(PROVIDER));
        records.record(record::INITIALIZATION, |out| out.word(1_000_000_000));
        records
    }

    pub fn process(&mut self, pid: u32, name: &str) {
        self.make_room();
        let header = record::KERNEL_OBJECT | object::PROCESS << 16 | self.string(name) << 24;
        self.record(header, |out| out.word(pid.into()));
    }

    pub fn thread(&mut self, pid: u32, tid: u32, name: &str) {
        self.make_room();
        let name = self.string(name);
        let key = self.string("process");
        self.record(record::KERNEL_OBJECT | object::THREAD << 16 | name << 24 | 1 << 40, |out| {
            out.word(tid.into());
            out.record(argument::KOID | key << 16, |out| out.word(pid.into()));
        });
    }

    /// Writes as many records as the payload needs.
    pub fn blob(&mut self, name: &str, payload: &[u8]) {
        let mut pieces = payload.chunks(MAX_TEXT_BYTES).peekable();
        while let Some(piece) = pieces.next() {
            self.make_room();
            let name = self.string(if pieces.peek().is_some() { blob_name::MORE } else { name });
            let header = record::BLOB | name << 16 | (piece.len() as u64) << 32 | RAW_BLOB << 48;
            self.record(header, |out| out.padded(piece));
        }
    }

    /// `names` is the category and the name. There are at most 15 arguments.
    pub fn event(
        &mut self,
        kind: EventKind,
        thread: (u32, u32),
        names: [&str; 2],
        ns: u64,
        arguments: &[RecordArgument],
    ) {
        let (kind, tail) = match kind {
            EventKind::Instant => (event::INSTANT, None),
            EventKind::Counter(id) => (event::COUNTER, Some(id)),
            EventKind::Complete { end_ns } => (event::COMPLETE, Some(end_ns)),
            EventKind::AsyncBegin(id) => (event::ASYNC_BEGIN, Some(id)),
            EventKind::AsyncInstant(id) => (event::ASYNC_INSTANT, Some(id)),
            EventKind::AsyncEnd(id) => (event::ASYNC_END, Some(id)),
            EventKind::FlowBegin(id) => (event::FLOW_BEGIN, Some(id)),
            EventKind::FlowEnd(id) => (event::FLOW_END, Some(id)),
        };
        self.make_room();
        let ([category, name], thread) =
            (names.map(|text| self.string(text)), self.thread_ref(thread));
        let keys: Vec<_> = arguments.iter().map(|(key, _)| self.string(key)).collect();
        let count = keys.len() as u64;
        self.record(
            record::EVENT | kind << 16 | count << 20 | thread << 24 | category << 32 | name << 48,
            |out| {
                out.word(ns);
                let room = room_for_each_text(arguments);
                for (key, (_, value)) in keys.iter().zip(arguments) {
                    out.argument(*key, *value, room);
                }
                if let Some(word) = tail {
                    out.word(word);
                }
            },
        );
    }

    fn argument(&mut self, key: u64, value: Value, max_text_bytes: usize) {
        let key = key << 16;
        match value {
            Value::Signed(value) => {
                self.record(argument::INT64 | key, |out| out.word(value as u64))
            }
            Value::Unsigned(value) => self.record(argument::UINT64 | key, |out| out.word(value)),
            Value::Float(value) => {
                self.record(argument::DOUBLE | key, |out| out.word(value.to_bits()))
            }
            Value::Bool(value) => {
                self.record(argument::BOOL | key | u64::from(value) << 32, |_| {})
            }
            Value::Str(text) | Value::Json(text) => {
                let text = cut(text, max_text_bytes);
                let reference = if text.is_empty() { 0 } else { INLINE_STRING | text.len() as u64 };
                self.record(argument::STRING | key | reference << 32, |out| out.text(&text));
            }
        }
    }

    /// So that no slot is defined again between the strings of one record.
    fn make_room(&mut self) {
        if self.strings.len() + STRINGS_PER_RECORD > MAX_STRINGS
            || self.table_bytes > MAX_TABLE_BYTES
        {
            self.strings.clear();
            self.table_bytes = 0;
        }
    }

    fn string(&mut self, text: &str) -> u64 {
        let text = cut(text, MAX_TEXT_BYTES);
        if let Some(index) = self.strings.get(&*text).copied().or(text.is_empty().then_some(0)) {
            return index;
        }
        let index = self.strings.len() as u64 + 1;
        self.record(record::STRING | index << 16 | (text.len() as u64) << 32, |out| {
            out.text(&text)
        });
        self.table_bytes += text.len();
        self.strings.insert(text.into_owned(), index);
        index
    }

    fn thread_ref(&mut self, (pid, tid): (u32, u32)) -> u64 {
        if let Some(&index) = self.threads.get(&(pid, tid)) {
            return index;
        }
        if self.threads.len() == MAX_THREADS {
            self.threads.clear();
        }
        let index = self.threads.len() as u64 + 1;
        self.record(record::THREAD | index << 16, |out| {
            for id in [pid, tid] {
                out.word(id.into());
            }
        });
        self.threads.insert((pid, tid), index);
        index
    }

    /// Writes a record or an argument, and puts its size into its header.
    fn record(&mut self, header: u64, write_body: impl FnOnce(&mut Self)) {
        let start = self.bytes.len();
        self.word(0);
        write_body(self);
        let words = (self.bytes.len() - start) as u64 / 8;
        self.bytes[start..][..8].copy_from_slice(&(header | words << 4).to_le_bytes());
    }

    fn word(&mut self, word: u64) {
        self.bytes.extend(word.to_le_bytes());
    }

    fn text(&mut self, text: &str) {
        self.padded(text.as_bytes());
    }

    fn padded(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        self.bytes.resize(self.bytes.len().next_multiple_of(8), 0);
    }
}

/// Whether a reader would get these arguments back from one record as they are.
pub(super) fn can_hold(arguments: &[RecordArgument]) -> bool {
    let is_plain = |&(key, value): &RecordArgument| {
        key.len() <= MAX_TEXT_BYTES && !matches!(value, Value::Json(_))
    };
    let text_bytes: usize =
        arguments.iter().filter_map(|(_, value)| value.as_str()).map(str::len).sum();
    arguments.len() <= MAX_ARGUMENTS
        && text_bytes <= MAX_TEXT_BYTES
        && arguments.iter().all(is_plain)
}

/// If the texts do not all fit, each gets an equal share.
fn room_for_each_text(arguments: &[RecordArgument]) -> usize {
    let lengths = arguments.iter().filter_map(|&(_, value)| {
        if let Value::Str(text) | Value::Json(text) = value { Some(text.len()) } else { None }
    });
    let (count, total) = lengths.fold((0, 0), |(count, total), len| (count + 1, total + len));
    if total <= MAX_TEXT_BYTES { MAX_TEXT_BYTES } else { MAX_TEXT_BYTES / count }
}

fn cut(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        text.into()
    } else {
        format!("{}…", &text[..text.floor_char_boundary(max_bytes - 3)]).into()
    }
}
