//! Encodes `tracing`'s fields as arguments.

use std::{
    cell::Cell,
    fmt::{self, Write},
    panic::{AssertUnwindSafe, catch_unwind},
};

use tracing_core::{
    Event,
    field::{Field, Visit},
};

use crate::{
    event::{
        args::{Arg, Encode, Key, MAX_TEXT_BYTES},
        value::RecordedValue,
    },
    probe::memory::span_counts::Uncounted,
};

/// How much of an event's message becomes its name. The whole of it is an argument.
const MAX_NAME_BYTES: usize = 120;

thread_local! {
    /// Taken out while in use, because a field's `Debug` impl may itself trace.
    static SCRATCH: Cell<Option<Box<Encoder>>> = const { Cell::new(None) };
}

#[derive(Default)]
struct Encoder {
    words: Vec<u64>,
    text: String,
    name_after_message: bool,
}

pub(super) fn of_span(visit: impl FnOnce(&mut dyn Visit), write: impl FnOnce(&[u64])) {
    with_encoder(|encoder| {
        visit(encoder);
        write(&encoder.words);
    });
}

pub(super) fn of_event(event: &Event, write: impl FnOnce(&[u64])) {
    with_encoder(|encoder| {
        let metadata = event.metadata();
        // These are the names that `tracing` and its `log` bridge make up.
        encoder.name_after_message =
            metadata.name().starts_with("event ") || metadata.name() == "log event";
        event.record(encoder);
        if metadata.fields().field("level").is_none() {
            let level = RecordedValue::Str(metadata.level().as_str());
            Arg::Field(Key::Inline("level"), level).append_to(&mut encoder.words);
        }
        write(&encoder.words);
    });
}

fn with_encoder(action: impl FnOnce(&mut Encoder)) {
    let _uncounted = Uncounted::begin();
    let mut encoder = SCRATCH.try_with(Cell::take).ok().flatten().unwrap_or_default();
    encoder.words.clear();
    encoder.name_after_message = false;
    action(&mut encoder);
    _ = SCRATCH.try_with(|scratch| scratch.set(Some(encoder)));
}

impl Encoder {
    fn add(&mut self, field: &Field, value: RecordedValue) {
        if let (true, "message", RecordedValue::Str(message)) =
            (self.name_after_message, field.name(), value)
        {
            let line = message.lines().next().unwrap_or_default();
            let end = self.words.len();
            Arg::Name(&line[..line.floor_char_boundary(MAX_NAME_BYTES)]).append_to(&mut self.words);
            self.words.rotate_left(end);
        }
        Arg::Field(Key::Index(field.index() as u16), value).append_to(&mut self.words);
    }
}

impl Visit for Encoder {
    fn record_bool(&mut self, field: &Field, value: bool) {
        self.add(field, RecordedValue::Bool(value));
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.add(field, RecordedValue::Signed(value));
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add(field, RecordedValue::Unsigned(value));
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.add(field, RecordedValue::Float(value));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.add(field, RecordedValue::Str(value));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let mut text = std::mem::take(&mut self.text);
        text.clear();
        // If formatting fails, what it wrote until then is the best there is. It may be run only
        // because we are recording, so its panic must not become the program's.
        if catch_unwind(AssertUnwindSafe(|| write!(Bounded(&mut text), "{value:?}"))).is_err() {
            text.push_str("<panicked>");
        }
        self.add(field, RecordedValue::Str(&text));
        self.text = text;
    }
}

/// Keeps just more text than an argument can hold, so that the cut is marked.
///
/// It does not fail when full, because some `Debug` impls unwrap the result of writing.
struct Bounded<'a>(&'a mut String);

impl Write for Bounded<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let room = (MAX_TEXT_BYTES + 1).saturating_sub(self.0.len());
        self.0.push_str(&text[..text.ceil_char_boundary(room)]);
        Ok(())
    }
}
