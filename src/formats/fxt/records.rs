//! FXT's records, and its tables of strings and threads. A tick is a nanosecond.

use std::borrow::Cow;

use foldhash::HashMap;

use crate::event::value::Value;

const MAGIC: u64 = 0x0016_5478_4604_0010;
const METADATA: u64 = 0;
const INITIALIZATION: u64 = 1;
const STRING: u64 = 2;
const THREAD: u64 = 3;
const EVENT: u64 = 4;
const KERNEL_OBJECT: u64 = 7;

const PROVIDER_INFO: u64 = 1;
const PROCESS_OBJECT: u64 = 1;
const THREAD_OBJECT: u64 = 2;
const KOID: u64 = 8;
const INLINE: u64 = 0x8000;

const MAX_STRINGS: usize = 0x7fff;
const MAX_THREADS: usize = 0xff;
/// The most strings that one record refers to: a category, a name and 15 keys.
const STRINGS_PER_RECORD: usize = 17;
/// A record has at most 4095 words. This leaves room for everything but the text.
const MAX_TEXT_BYTES: usize = 31_000;

pub(super) type Argument<'a> = (&'a str, Value<'a>);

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
    threads: HashMap<(u32, u32), u64>,
}

impl Records {
    pub fn new() -> Self {
        const PROVIDER: &str = "cdp-trace";
        let mut records = Self::default();
        records.word(MAGIC);
        let provider = PROVIDER_INFO << 16 | 1 << 20 | (PROVIDER.len() as u64) << 52;
        records.record(METADATA | provider, |it| it.text(PROVIDER));
        records.record(INITIALIZATION, |it| it.word(1_000_000_000));
        records
    }

    pub fn process(&mut self, pid: u32, name: &str) {
        self.make_room();
        let header = KERNEL_OBJECT | PROCESS_OBJECT << 16 | self.string(name) << 24;
        self.record(header, |it| it.word(pid.into()));
    }

    pub fn thread(&mut self, pid: u32, tid: u32, name: &str) {
        self.make_room();
        let (name, key) = (self.string(name), self.string("process"));
        self.record(KERNEL_OBJECT | THREAD_OBJECT << 16 | name << 24 | 1 << 40, |it| {
            it.word(tid.into());
            it.record(KOID | key << 16, |it| it.word(pid.into()));
        });
    }

    /// `names` is the category and the name. There are at most 15 arguments.
    pub fn event(
        &mut self,
        kind: EventKind,
        thread: (u32, u32),
        names: [&str; 2],
        ns: u64,
        arguments: &[Argument],
    ) {
        let (kind, tail) = match kind {
            EventKind::Instant => (0, None),
            EventKind::Counter(id) => (1, Some(id)),
            EventKind::Complete { end_ns } => (4, Some(end_ns)),
            EventKind::AsyncBegin(id) => (5, Some(id)),
            EventKind::AsyncInstant(id) => (6, Some(id)),
            EventKind::AsyncEnd(id) => (7, Some(id)),
            EventKind::FlowBegin(id) => (8, Some(id)),
            EventKind::FlowEnd(id) => (10, Some(id)),
        };
        self.make_room();
        let ([category, name], thread) = (names.map(|it| self.string(it)), self.thread_ref(thread));
        let keys: Vec<_> = arguments.iter().map(|(key, _)| self.string(key)).collect();
        let count = keys.len() as u64;
        self.record(
            EVENT | kind << 16 | count << 20 | thread << 24 | category << 32 | name << 48,
            |it| {
                it.word(ns);
                let room = room_for_each_text(arguments);
                keys.iter()
                    .zip(arguments)
                    .for_each(|(key, (_, value))| it.argument(*key, *value, room));
                tail.into_iter().for_each(|word| it.word(word));
            },
        );
    }

    fn argument(&mut self, key: u64, value: Value, max_text_bytes: usize) {
        let key = key << 16;
        match value {
            Value::Signed(value) => self.record(3 | key, |it| it.word(value as u64)),
            Value::Unsigned(value) => self.record(4 | key, |it| it.word(value)),
            Value::Float(value) => self.record(5 | key, |it| it.word(value.to_bits())),
            Value::Bool(value) => self.record(9 | key | u64::from(value) << 32, |_| {}),
            Value::Str(text) | Value::Json(text) => {
                let text = cut(text, max_text_bytes);
                let reference = if text.is_empty() { 0 } else { INLINE | text.len() as u64 };
                self.record(6 | key | reference << 32, |it| it.text(&text));
            }
        }
    }

    /// So that no slot is defined again between the strings of one record.
    fn make_room(&mut self) {
        if self.strings.len() + STRINGS_PER_RECORD > MAX_STRINGS {
            self.strings.clear();
        }
    }

    fn string(&mut self, text: &str) -> u64 {
        let text = cut(text, MAX_TEXT_BYTES);
        if let Some(index) = self.strings.get(&*text).copied().or(text.is_empty().then_some(0)) {
            return index;
        }
        let index = self.strings.len() as u64 + 1;
        self.record(STRING | index << 16 | (text.len() as u64) << 32, |it| it.text(&text));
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
        self.record(THREAD | index << 16, |it| {
            [pid, tid].into_iter().for_each(|id| it.word(id.into()))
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
        self.bytes.extend(text.bytes());
        self.bytes.resize(self.bytes.len().next_multiple_of(8), 0);
    }
}

/// If the texts do not all fit, each gets an equal share.
fn room_for_each_text(arguments: &[Argument]) -> usize {
    let lengths = arguments.iter().filter_map(|it| {
        if let Value::Str(text) | Value::Json(text) = it.1 { Some(text.len()) } else { None }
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
