//! `--summary` and `--summary-file`: the form that a report takes, and where it goes.

use std::{
    fs,
    io::{self, IsTerminal},
    path::{self, Path, PathBuf},
};

use clap::{Args, ValueEnum};

use super::Result;

#[derive(Args, Default)]
pub(super) struct OutputArguments {
    /// Print the figures for each span, in this form
    #[arg(long = "summary", id = "summary", value_name = "FORMAT", num_args = 0..=1, default_missing_value = "table")]
    pub style: Option<Style>,
    /// Write the summary here, not to stdout
    #[arg(long, value_name = "FILE", requires = "summary")]
    summary_file: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Style {
    Table,
    Json,
    Markdown,
    /// One page that needs no other file
    Html,
}

impl OutputArguments {
    /// For a command that always prints a report.
    pub fn style_or_default(&mut self, as_json: bool) -> Style {
        *self.style.get_or_insert(if as_json { Style::Json } else { Style::Table })
    }

    /// Refuses to write the summary over a trace. `traces` is one file, or a folder of them.
    pub fn check_apart_from(&self, traces: &Path) -> Result {
        let Some(summary_file) = &self.summary_file else { return Ok(()) };
        let summary_path = resolve(summary_file)?;
        let traces_path = resolve(traces)?;
        if summary_path == traces_path || summary_path.parent() == Some(&traces_path) {
            return Err(format!(
                "{} would replace a trace, or be taken for one; write the summary elsewhere",
                summary_file.display()
            )
            .into());
        }
        Ok(())
    }

    /// Finds a mistake before the run, not after it. `stdout_is_free` is false if something else is
    /// printed there.
    pub fn check(&self, stdout_is_free: bool) -> Result {
        match &self.summary_file {
            Some(path) => {
                let file = fs::File::options().append(true).create(true).open(path);
                file.map_err(|error| format!("cannot write {}: {error}", path.display()))?;
            }
            None if self.style == Some(Style::Html)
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
            Some(path) => fs::write(path, text)
                .map_err(|error| format!("cannot write {}: {error}", path.display()).into()),
            None if stdout_is_free => super::print(text),
            None => Ok(()),
        }
    }
}

/// Follows links, unless the file is yet to be made.
fn resolve(file: &Path) -> io::Result<PathBuf> {
    file.canonicalize().or_else(|_| path::absolute(file))
}
