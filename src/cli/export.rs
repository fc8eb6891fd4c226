//! `convert` to a file that is no trace.

use std::{
    fs::{self, File},
    io::BufWriter,
    path::{Path, PathBuf},
};

use super::{
    Result, progress::ProgressBars, reading, replacement::Replacement, say,
    stop_signals::StopSignals, trace_notices, units,
};
use crate::{export::Export, real_path};

/// The file gets its name only once it is whole.
pub(super) fn write(format: Export, inputs: &[PathBuf], output: &Path) -> Result {
    let cannot = |reason: &dyn ToString| {
        format!("cannot write {}: {}", output.display(), reason.to_string())
    };
    let path = real_path::resolve(output)?;
    let may_replace = match fs::metadata(&path) {
        Ok(earlier) if earlier.is_file() => {
            File::open(&path).and_then(|file| format.may_replace(&file))
        }
        Ok(_) => Ok(false),
        Err(_) => Ok(true),
    };
    if !may_replace.map_err(|error| cannot(&error))? {
        return Err(cannot(
            &"a file of another kind has that name; choose another, or remove the file",
        )
        .into());
    }
    let table = reading::read_table(inputs, ProgressBars::Shown)?;
    trace_notices::say_notices_and_losses(&table.trace);

    let stop_signals = StopSignals::hold()?;
    let replacement = Replacement::of(&path).map_err(|error| cannot(&error))?;
    let _exit = stop_signals.exit_at_once(Some(replacement.temporary.path().into()))?;
    let out = BufWriter::new(replacement.temporary.as_file());
    let count = format.write(&table, out).map_err(|error| cannot(&error))? as u64;
    let content = match format {
        Export::Parquet => units::counted(count, "span"),
        Export::Pprof => units::counted(count, "stack"),
        Export::Folded => format!("{}, in nanoseconds of CPU time", units::counted(count, "stack")),
    };
    let size = replacement.finish().map_err(|error| cannot(&error))?.metadata()?.len();
    say(format_args!("Wrote {}: {}, {content}", path.display(), units::size(size)));
    if !table.trace.is_complete() {
        say("The trace is incomplete, so the file leaves out what it lacks");
    }
    Ok(())
}
