//! `convert` and `summary`: commands that read trace files.

use std::path::{Path, PathBuf};

use clap::Args;

use super::{
    Result, Status,
    masking::{Maskable, SecretsFlag},
    open,
    reading::{self, Progress, SortedTrace, say_notices_and_losses},
    say,
    summary::SummaryArguments,
    units,
};
use crate::{
    formats::{Format, json::Flavor},
    import::Archive,
    recording::{AllowedPaths, Destination},
};

#[derive(Args)]
pub(super) struct Convert {
    /// Trace Event JSON, .pftrace, .fxt, OTLP or .cpuprofile, compressed or not; - is standard input
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// The file to write: .json, .pftrace or .fxt, with or without .gz
    #[arg(short, long, value_name = "FILE")]
    output: String,
    /// With devtools, JSON shows async spans and counters in the Performance panel
    #[arg(long, value_parser = ["standard", "devtools"], default_value = "standard")]
    flavor: String,
}

#[derive(Args)]
pub(super) struct Summarise {
    /// Trace Event JSON, .pftrace, .fxt, OTLP or .cpuprofile, compressed or not; - is standard input
    input: PathBuf,
    /// The same as --summary json
    #[arg(long, conflicts_with = "summary")]
    json: bool,
    #[command(flatten)]
    summary: SummaryArguments,
    #[command(flatten)]
    secrets: SecretsFlag,
}

impl Convert {
    pub fn run(self) -> Result {
        let flavor = if self.flavor == "devtools" { Flavor::DevTools } else { Flavor::Standard };
        let destination =
            Destination::new(&self.output, Path::new("."), AllowedPaths::Anywhere, flavor)?;
        if flavor == Flavor::DevTools && !matches!(destination.encoding.format, Format::Json(_)) {
            say("Notice: The DevTools flavour applies only to JSON");
        }
        if !destination.path.parent().is_some_and(Path::is_dir) {
            return Err(format!("cannot write {}: its folder does not exist", self.output).into());
        }
        if let Some(input) = self
            .inputs
            .iter()
            .find(|input| input.canonicalize().is_ok_and(|path| path == destination.path))
        {
            return Err(format!("{} is an input; write to another file", input.display()).into());
        }
        let mut archive = match destination.encoding.format {
            Format::Json(Flavor::DevTools) => Archive::for_possible_page(),
            _ => Archive::default(),
        };
        let mut rejected = 0;
        for input in &self.inputs {
            rejected += reading::read_into(&mut archive, input, Progress::Shown)?;
        }
        let path = destination.path.clone();
        let (trace, bytes) = SortedTrace::new(archive, Progress::Shown)?.write_to(destination)?;
        let size = units::size(bytes);
        say_notices_and_losses(&trace);
        let events = units::events(trace.event_count);
        let left_out =
            if rejected > 0 { format!(", and {rejected} left out") } else { String::new() };
        say(format_args!("Wrote {}: {size}, {events}{left_out}", path.display()));
        say(open::hint(&path.to_string_lossy()));
        Ok(())
    }
}

impl Summarise {
    pub fn run(mut self) -> Result<Status> {
        self.summary.output.style_or_default(self.json);
        self.summary.output.check_apart_from(&self.input)?;
        self.summary.output.check(true)?;
        let mut sorted = SortedTrace::read(&self.input, Progress::Shown)?;
        let (tables, mut trace) = sorted.summarise()?;
        let mask = self.secrets.mask();
        trace.mask(&mask);
        say_notices_and_losses(&trace);
        let findings = self.summary.judge(tables, mask);
        self.summary.print(&findings, || Ok(sorted), true)
    }
}
