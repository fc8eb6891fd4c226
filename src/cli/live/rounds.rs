//! `compare --run`: records two commands in shuffled rounds.
//!
//! A machine's speed drifts. The two runs of a round share most of that, and their random order
//! keeps the rest from favouring either side.

use std::{
    ffi::OsString,
    fs::{self, File},
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::Stdio,
    thread,
    time::{Duration, Instant},
};

use clap::Args;
use tempfile::TempDir;

use super::{
    record::{CaptureArguments, Companions, Launcher, Mode, RequestArguments},
    runtime_setup::RuntimeSetupFlag,
};
use crate::{
    analysis::{
        compare::{Gate, Runs},
        summary::Tables,
    },
    cli::{
        Result,
        compare::saved::{self, ROUND_PREFIX},
        open,
        reading::Progress,
        say,
    },
};

const DEFAULT_RUNS: u32 = 30;
const SIDES: [&str; 2] = ["base", "head"];
const SHOWN_OUTPUT_LINES: usize = 20;
/// `record` can be more exact, but here the daemon also remembers the processes of earlier runs.
const EMPTY_HINT: &str = "Either no process joined, or it reached no span of the categories that \
                          were recorded. `cdp-trace record -- COMMAND` says which.";
/// A script may end just after it has signalled a process of its own.
const STRAGGLER_TIMEOUT: Duration = Duration::from_secs(2);
const STRAGGLER_POLL_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Args)]
#[command(mut_group("CaptureArguments", |group| group.requires("run")))]
pub(in crate::cli) struct RoundArguments {
    /// Run BASE and HEAD as shell commands, and record them
    #[arg(long)]
    pub run: bool,
    /// How often to run each, after one warm-up
    #[arg(long, value_name = "N", requires = "run", default_value_t = DEFAULT_RUNS, value_parser = clap::value_parser!(u32).range(1..=9999))]
    runs: u32,
    /// Keep the traces in DIR/base and DIR/head
    #[arg(long, value_name = "DIR", requires = "run")]
    keep: Option<PathBuf>,
    /// Also record the Chromium or `node --inspect` that has this debugging port
    #[arg(long, value_name = "URL", requires = "run")]
    attach: Vec<String>,
    /// Also record every Chromium that the commands start, with all its tabs
    #[arg(long, requires = "run")]
    browsers: bool,
    #[command(flatten)]
    capture: CaptureArguments,
    #[command(flatten)]
    runtime_setup: RuntimeSetupFlag,
}

struct Runner<'a> {
    launcher: Launcher,
    arguments: &'a RoundArguments,
    commands: [&'a OsString; 2],
    /// It has the trace and the output of the run that is under way.
    scratch: TempDir,
}

impl RoundArguments {
    pub fn record(&self, commands: [&OsString; 2], gates: &[Gate]) -> Result<Runs> {
        let parent_folder = match &self.keep {
            Some(folder) => prepare_to_keep(folder)?,
            None => std::env::temp_dir(),
        };
        let companions = Companions { urls: &self.attach, pids: &[], browsers: self.browsers };
        let mut runner = Runner {
            launcher: Launcher::start(&self.capture, &self.runtime_setup, companions)?,
            arguments: self,
            commands,
            scratch: tempfile::Builder::new().prefix(".cdp-trace-").tempdir_in(parent_folder)?,
        };
        let bar = Progress::Shown.bar("Warming up", Some(2 * u64::from(self.runs)));
        let warm_ups = [runner.run(0, None)?, runner.run(1, None)?];
        check_gates(gates, &warm_ups)?;

        let mut by_side = [Vec::new(), Vec::new()];
        for round in 1..=self.runs {
            bar.set_message(format!("Round {round} of {}", self.runs));
            for side in if fastrand::bool() { [0, 1] } else { [1, 0] } {
                by_side[side].push(runner.run(side, Some(round))?);
                bar.inc(1);
            }
        }
        let [base, head] = by_side;
        Ok(Runs { base, head, is_paired: true })
    }
}

/// Earlier traces there would be taken for runs of this comparison.
fn prepare_to_keep(folder: &Path) -> Result<PathBuf> {
    for side in SIDES.map(|side| folder.join(side)) {
        let entries = fs::create_dir_all(&side).and_then(|()| fs::read_dir(&side));
        let mut entries =
            entries.map_err(|error| format!("cannot use {}: {error}", side.display()))?;
        if entries.next().is_some() {
            return Err(format!(
                "{} is not empty; remove it, or --keep another folder",
                side.display()
            )
            .into());
        }
    }
    Ok(folder.into())
}

/// A mistyped name should not cost all the rounds.
fn check_gates(gates: &[Gate], warm_ups: &[Tables]) -> Result {
    Ok(gates.iter().try_for_each(|gate| gate.check(warm_ups))?)
}

impl Runner<'_> {
    /// The warm-up has no round.
    fn run(&mut self, side: usize, round: Option<u32>) -> Result<Tables> {
        let name = match round {
            Some(round) => format!("round {round} of {}", SIDES[side]),
            None => format!("the warm-up of {}", SIDES[side]),
        };
        let extension = self.arguments.capture.usual_extension();
        let trace = self.scratch.path().join("run").with_extension(extension);
        let recorded = self.record(self.commands[side], &trace, &name);
        let tables = recorded.and_then(|()| saved::summarise(&trace, &name));
        if let Some(folder) = self.arguments.keep.as_ref().filter(|_| trace.exists()) {
            let kept = match (&tables, round) {
                (Ok(_), Some(round)) => {
                    folder.join(SIDES[side]).join(format!("{ROUND_PREFIX}{round:04}"))
                }
                (Ok(_), None) => return tables,
                (Err(_), _) => folder.join("failed"),
            };
            let kept = kept.with_extension(extension);
            fs::rename(&trace, &kept)?;
            if tables.is_err() {
                say(format_args!("Kept the trace of {name} as {}", kept.display()));
                say(open::hint(&kept.to_string_lossy()));
            }
        }
        tables
    }

    fn record(&mut self, script: &OsString, trace: &Path, name: &str) -> Result {
        let output_path = self.scratch.path().join("output");
        let output = File::create(&output_path)?;
        let words = ["sh".into(), "-c".into(), script.clone()];
        let mut command = self.launcher.command(&words);
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        let request = RequestArguments::to_file(trace, self.arguments.capture.clone());
        let started = request.start(&mut self.launcher.client, Mode::Streaming, false, &words)?;
        let outcome = self.launcher.run(command, started, request.output_file())?;

        if outcome.was_interrupted {
            return Err(format!("interrupted in {name}").into());
        }
        if outcome.status != 0 {
            say_last_lines(&output_path)?;
            return Err(format!(
                "{name} failed with status {}: {}",
                outcome.status,
                script.display()
            )
            .into());
        }
        let report = outcome.report?;
        if let Some(error) = report.error {
            return Err(error.into());
        }
        if report.is_empty {
            return Err(format!("{name} recorded nothing. {EMPTY_HINT}").into());
        }
        self.wait_for_stragglers(name)
    }

    /// They would slow the later runs, and write into their traces.
    fn wait_for_stragglers(&mut self, name: &str) -> Result {
        let deadline = Instant::now() + STRAGGLER_TIMEOUT;
        while let pids @ [_, ..] = &self.launcher.stragglers()?[..] {
            if Instant::now() > deadline {
                return Err(format!("{name} left these processes running: {pids:?}").into());
            }
            thread::sleep(STRAGGLER_POLL_INTERVAL);
        }
        Ok(())
    }
}

fn say_last_lines(path: &Path) -> Result {
    let mut last_lines = std::collections::VecDeque::new();
    for line in BufReader::new(File::open(path)?).split(b'\n') {
        if last_lines.len() == SHOWN_OUTPUT_LINES {
            last_lines.pop_front();
        }
        last_lines.push_back(line?);
    }
    for line in &last_lines {
        say(String::from_utf8_lossy(line));
    }
    Ok(())
}
