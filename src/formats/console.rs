//! Events as lines of text, safe to print on a terminal.
//!
//! ```text
//! 1234.000567 [4711:4712] db: query 1.5ms rows=3 table="users"
//! ```

use std::{
    fmt,
    io::{self, Write},
    time::Duration,
};

use crate::model::{Event, Trace, Value};

pub(crate) fn write(trace: &Trace, out: &mut dyn Write) -> io::Result<()> {
    // A line at a time, so that the program's own output never lands inside one.
    trace.events().try_for_each(|event| out.write_all(ConsoleLine(event).to_string().as_bytes()))
}

struct ConsoleLine<'a>(Event<'a>);

impl fmt::Display for ConsoleLine<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Event { pid, thread, site, name, start_ns, .. } = self.0;
        let tid = thread.id.number().unwrap_or_default();
        let seconds = start_ns / 1_000_000_000;
        let micros = start_ns / 1000 % 1_000_000;
        let category = site.category.escape_debug();
        let name = name.escape_debug();
        write!(out, "{seconds}.{micros:06} [{pid}:{tid}] {category}: {name}")?;
        if let Some(span) = self.0.span() {
            write!(out, " {:?}", Duration::from_nanos(span.duration_ns))?;
        }
        for (key, value) in self.0.fields() {
            let value: &dyn fmt::Debug = match &value {
                Value::Bool(value) => value,
                Value::Signed(value) => value,
                Value::Unsigned(value) => value,
                Value::Float(value) => value,
                Value::Str(value) | Value::Json(value) => value,
            };
            write!(out, " {}={value:?}", key.escape_debug())?;
        }
        writeln!(out)
    }
}
