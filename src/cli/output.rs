//! `--summary` and `--summary-file`: the form that a report takes, and where it goes.

use std::{
    env, fs,
    io::{self, IsTerminal, Write},
    path::{Path, PathBuf},
};

use clap::{Args, ValueEnum};

use super::{Result, markdown};
use crate::{real_path::resolve, recording::earlier_file};

const STEP_SUMMARY_VARIABLE: &str = "GITHUB_STEP_SUMMARY";
/// GitHub shows nothing of a larger one.
const MAX_STEP_SUMMARY_BYTES: usize = 1 << 20;

#[derive(Args, Default)]
pub(super) struct OutputArguments {
    /// Print the figures for each span, in this form
    #[arg(long = "summary", id = "summary", value_name = "FORMAT", num_args = 0..=1, default_missing_value = "table")]
    pub style: Option<ReportStyle>,
    /// Write the summary here, not to stdout. It is added to the end of $GITHUB_STEP_SUMMARY
    #[arg(long, value_name = "FILE", requires = "summary")]
    summary_file: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum ReportStyle {
    Table,
    Json,
    Markdown,
    /// One page that needs no other file
    Html,
}

impl OutputArguments {
    /// For a command that always prints a report.
    pub fn style_or_default(&mut self, as_json: bool) -> ReportStyle {
        *self.style.get_or_insert(if as_json { ReportStyle::Json } else { ReportStyle::Table })
    }

    /// Refuses to write the summary over a trace. `traces` is one file, or a folder of them.
    pub fn check_apart_from_traces(&self, traces: &Path) -> Result {
        self.check_apart_from(traces, "a trace, or be taken for one")
    }

    pub fn check_apart_from(&self, other: &Path, what_it_is: &str) -> Result {
        match &self.summary_file {
            Some(path) if resolve(path)?.starts_with(resolve(other)?) => Err(format!(
                "{} would replace {what_it_is}; write the summary elsewhere",
                path.display()
            )
            .into()),
            _ => Ok(()),
        }
    }

    /// Finds a mistake before the run, not after it. `stdout_is_free` is false if something else is
    /// printed there.
    pub fn check(&self, stdout_is_free: bool) -> Result {
        match &self.summary_file {
            Some(path) if earlier_file::is_trace(path).unwrap_or(false) => {
                return Err(
                    format!("{} is a trace; write the summary elsewhere", path.display()).into()
                );
            }
            Some(path) => {
                let file = fs::File::options().append(true).create(true).open(path);
                file.map_err(|error| format!("cannot write {}: {error}", path.display()))?;
            }
            None if self.style == Some(ReportStyle::Html)
                && (!stdout_is_free || io::stdout().is_terminal()) =>
            {
                return Err("name a file for the page, as with --summary-file report.html".into());
            }
            None => {}
        }
        Ok(())
    }

    pub fn write(&self, text: &str, stdout_is_free: bool) -> Result {
        match &self.summary_file {
            Some(path) => write_file(path, text)
                .map_err(|error| format!("cannot write {}: {error}", path.display()).into()),
            None if stdout_is_free => super::print(text),
            None => Ok(()),
        }
    }
}

fn write_file(path: &Path, text: &str) -> io::Result<()> {
    // Opening one of these again would empty the log that it has been redirected to.
    match path.to_str() {
        Some("/dev/stdout" | "/dev/fd/1") => return io::stdout().write_all(text.as_bytes()),
        Some("/dev/stderr" | "/dev/fd/2") => return io::stderr().write_all(text.as_bytes()),
        _ => {}
    }
    let step_summary = env::var_os(STEP_SUMMARY_VARIABLE).and_then(|it| resolve(it.as_ref()).ok());
    if step_summary != Some(resolve(path)?) {
        return fs::write(path, text);
    }
    // It is shared by all that a step runs. An empty line keeps a table apart from the text before it.
    let mut file = fs::File::options().append(true).create(true).open(path)?;
    let earlier_bytes = file.metadata()?.len() as usize;
    let text = if earlier_bytes == 0 { text.into() } else { format!("\n\n{text}") };
    file.write_all(
        markdown::cut_to(&text, MAX_STEP_SUMMARY_BYTES.saturating_sub(earlier_bytes)).as_bytes(),
    )
}
