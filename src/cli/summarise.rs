//! `cdp-trace summary`: the figures and verdicts for trace files.

use std::path::PathBuf;

use clap::Args;

use super::{
    Result, Status, file_list,
    masking::{Maskable, SecretsFlag},
    progress::ProgressBars,
    reading, shell_word,
    summary::SummaryArguments,
    trace_notices::say_notices_and_losses,
};

#[derive(Args)]
pub(super) struct Summarise {
    /// Trace Event JSON, .pftrace, .fxt, OTLP or .cpuprofile, compressed or not; - is standard input.
    /// Several files, or those in a folder, are pooled
    #[arg(required = true, value_name = "FILE|FOLDER")]
    inputs: Vec<PathBuf>,
    /// The same as --summary json
    #[arg(long, conflicts_with = "summary")]
    json: bool,
    #[command(flatten)]
    summary: SummaryArguments,
    #[command(flatten)]
    secrets: SecretsFlag,
}

impl Summarise {
    pub fn run(mut self) -> Result<Status> {
        self.summary.output.style_or_default(self.json);
        for input in &self.inputs {
            self.summary.output.check_apart_from_traces(input)?;
        }
        let files = file_list::list_files(&self.inputs)?;
        self.summary.check(true)?;
        let table = reading::read_table(&files, ProgressBars::Shown)?;
        let mask = self.secrets.mask();
        let mut trace = table.trace.clone();
        trace.mask(&mask);
        say_notices_and_losses(&trace);
        let file = match &self.inputs[..] {
            [only] if only != reading::STDIN => shell_word(&only.to_string_lossy()),
            _ => "FILE".into(),
        };
        self.summary.print(&self.summary.judge(&table, &file, mask)?, &table, true)
    }
}
