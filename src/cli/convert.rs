//! `convert`: merges trace files, and writes them in any format.

use std::{
    env,
    iter::once,
    path::{self, Path, PathBuf},
};

use clap::Args;

use super::{
    Result, export, file_list, flavor::FlavorFlag, open, progress::ProgressBars, reading, say,
    sorted_trace::SortedTrace, stop_signals::StopSignals, trace_notices::say_notices_and_losses,
    units,
};
use crate::{
    export::Export,
    formats::{Encoding, Format, flavor_notice, json::Flavor},
    import::Archive,
    recording::{AllowedPaths, Destination, EarlierFile, TraceFile},
};

#[derive(Args)]
pub(super) struct Convert {
    /// Trace Event JSON, .pftrace, .fxt, OTLP or .cpuprofile, compressed or not; - is standard input
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// The file to write: .json, .pftrace or .fxt, with or without .gz. Or spans as .parquet, or samples
    /// as .pprof or .folded
    #[arg(short, long, value_name = "FILE")]
    output: String,
    #[command(flatten)]
    flavor_flag: FlavorFlag,
}

impl Convert {
    pub fn run(self) -> Result {
        let files = file_list::list_files(&self.inputs)?;
        self.check_output(&files)?;
        let flavor = self.flavor_flag.flavor;
        let format = Encoding::of_file(&self.output, flavor).map(|(encoding, _)| encoding.format);
        if let Some(notice) = flavor_notice(flavor, format) {
            say(format_args!("Notice: {notice}"));
        }
        match Export::of_file(self.output.as_ref()) {
            Some(format) => export::write(format, &files, self.output.as_ref()),
            None => self.write_trace(&files, flavor),
        }
    }

    fn check_output(&self, files: &[PathBuf]) -> Result {
        let output = path::absolute(&self.output)?;
        if !output.parent().is_some_and(Path::is_dir) {
            return Err(format!("cannot write {}: its folder does not exist", self.output).into());
        }
        let real_output = output.canonicalize().ok();
        if let Some(input) = files
            .iter()
            .find(|input| input.canonicalize().is_ok_and(|path| Some(path) == real_output))
        {
            return Err(format!("{} is an input; write to another file", input.display()).into());
        }
        if self.is_output_of_a_glob() {
            return Err(format!(
                "{} exists, and looks like an input that a pattern has put after -o. To replace it, \
                 put -o after the inputs",
                self.output
            )
            .into());
        }
        Ok(())
    }

    fn write_trace(&self, files: &[PathBuf], flavor: Flavor) -> Result {
        if Encoding::of_file(&self.output, flavor).is_none() {
            return Err(format!(
                "{:?} must end in {}, or else in {}",
                self.output,
                Encoding::EXTENSIONS,
                Export::EXTENSIONS
            )
            .into());
        }
        let destination =
            Destination::new(&self.output, Path::new("."), AllowedPaths::Anywhere, flavor)?;
        let mut archive = match destination.encoding.format {
            Format::Json(Flavor::DevTools) => Archive::for_possible_page(),
            _ => Archive::default(),
        };
        let mut rejected = 0;
        for input in files {
            rejected += reading::read_into(&mut archive, input, ProgressBars::Shown)?.rejected;
        }
        let mut sorted = SortedTrace::new(archive, ProgressBars::Shown)?;
        let path = destination.path.clone();
        let stop_signals = StopSignals::hold()?;
        let file = TraceFile::create(destination)?;
        let _exit = stop_signals.exit_at_once(Some(file.partial_path.clone()))?;
        let (trace, finished) = sorted.write_to(file)?;
        say_notices_and_losses(&trace);
        if finished.earlier_file == Some(EarlierFile::Kept) {
            return Err(format!(
                "the inputs have no events, so the earlier {} is kept",
                self.output
            )
            .into());
        }
        let size = units::size(finished.size);
        let events = units::counted(trace.event_count, "event");
        let left_out =
            if rejected > 0 { format!(", and {rejected} left out") } else { String::new() };
        say(format_args!("Wrote {}: {size}, {events}{left_out}", path.display()));
        say(open::hint(&path.to_string_lossy()));
        Ok(())
    }

    /// A shell turns `-o run?.json` into `-o run1.json run2.json run3.json`: the names of files of one
    /// kind, in order, straight after the flag.
    fn is_output_of_a_glob(&self) -> bool {
        let output = Path::new(&self.output);
        let words: Vec<_> = env::args_os().collect();
        let is_before_inputs =
            words.windows(2).any(|pair| pair[0] == output && pair[1] == self.inputs[0]);
        let names = || once(output).chain(self.inputs.iter().map(PathBuf::as_path));
        is_before_inputs
            && output.exists()
            && names().all(|name| name.extension() == output.extension())
            // Shells sort by the locale, which may ignore case and punctuation.
            && (names().is_sorted() || names().is_sorted_by_key(letters_and_digits))
    }
}

fn letters_and_digits(path: &Path) -> String {
    path.to_string_lossy().to_lowercase().replace(|it: char| !it.is_alphanumeric(), "")
}
