//! `compare --run`: records two commands in shuffled rounds.
//!
//! A machine's speed drifts. The two runs of a round share most of that, and their random order
//! keeps the rest from favouring either side.

use std::{
    ffi::OsString,
    fs::{self, File},
    io::{BufRead, BufReader, Seek},
    path::{Path, PathBuf},
    process::Stdio,
    thread,
    time::{Duration, Instant},
};

use clap::Args;
use tempfile::TempDir;

use super::{
    judge::judge,
    kept::{self, ROUND_PREFIX, SIDES},
    refusal::CompareRefusal,
    saved,
};
use crate::{
    analysis::{
        compare::{Criteria, Runs, schedule::LOOKS},
        summary::{Question, Summary},
    },
    cli::{
        Result,
        live::{CaptureArguments, Companions, Launcher, Mode, RequestArguments, RuntimeSetupFlag},
        masking::SecretsFlag,
        open,
        progress::ProgressBars,
        say,
    },
    os::child,
    secrets::Mask,
    temporary,
};

const SHOWN_OUTPUT_LINES: usize = 20;
/// `record` can be more exact, but here the daemon also remembers the processes of earlier runs.
const EMPTY_HINT: &str = "Either no process joined, or it reached no span of the categories that \
                          were recorded. `cdp-trace record -- COMMAND` says which.";
/// A script may end just after it has signalled a process of its own.
const STRAGGLER_TIMEOUT: Duration = Duration::from_secs(2);
const STRAGGLER_POLL_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Args)]
#[command(mut_group("CaptureArguments", |group| group.requires("run")))]
pub(super) struct RoundArguments {
    /// Run BASE and HEAD as shell commands, and record them
    #[arg(long)]
    pub run: bool,
    /// How often to run each, after one warm-up [default: until the gates are decided, from 15 to
    /// 480 times]
    #[arg(long, value_name = "N", requires = "run", value_parser = clap::value_parser!(u16).range(1..=9999))]
    runs: Option<u16>,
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
    question: Question,
    secrets: SecretsFlag,
    /// It has the trace of the run that is under way.
    scratch: TempDir,
}

impl RoundArguments {
    /// How often the runs may be judged.
    pub fn looks(&self) -> usize {
        if self.runs.is_some() { 1 } else { LOOKS.len() }
    }

    pub fn record(
        &self,
        commands: [&OsString; 2],
        criteria: &Criteria,
        secrets: SecretsFlag,
    ) -> Result<Runs> {
        self.check_enough_runs(criteria.least_rounds_needed())?;
        if let Some(folder) = &self.keep {
            kept::prepare(folder, criteria)?;
        }
        let parent_folder = self.keep.clone().unwrap_or_else(std::env::temp_dir);
        let companions = Companions { urls: &self.attach, pids: &[], browsers: self.browsers };
        let mut runner = Runner {
            launcher: Launcher::start(&self.capture, &self.runtime_setup, companions)?,
            arguments: self,
            commands,
            question: criteria.question(),
            secrets,
            scratch: temporary::private_folder_in(&parent_folder)?,
        };
        let bar = ProgressBars::Shown.bar("Warming up", Some(1));
        let base = vec![runner.run(0, None)?];
        let head = vec![runner.run(1, None)?];
        // A mistyped name, or more gates than the runs can decide, should not cost all the rounds.
        let warm_up = judge(&Runs { base, head, is_paired: true }, criteria)?;
        self.check_enough_runs(warm_up.runs_needed)?;

        let started = Instant::now();
        let mut runs = Runs { is_paired: true, ..Runs::default() };
        for last_round in self.runs.map_or(LOOKS.to_vec(), |count| vec![count.into()]) {
            bar.set_length(last_round as u64);
            for round in runs.base.len() + 1..=last_round {
                bar.set_message(format!("Round {round} of {last_round}"));
                for side in if fastrand::bool() { [0, 1] } else { [1, 0] } {
                    let summary = runner.run(side, Some(round))?;
                    [&mut runs.base, &mut runs.head][side].push(summary);
                }
                bar.inc(1);
            }
            if !judge(&runs, criteria)?.needs_more_rounds(started.elapsed()) {
                break;
            }
        }
        Ok(runs)
    }

    fn check_enough_runs(&self, needed: usize) -> Result {
        match self.runs.map(usize::from) {
            Some(asked) if asked < needed => {
                Err(CompareRefusal::TooFewRounds { asked, needed }.into())
            }
            _ => Ok(()),
        }
    }
}

impl Runner<'_> {
    /// The warm-up has no round.
    fn run(&mut self, side: usize, round: Option<usize>) -> Result<Summary> {
        let name = match round {
            Some(round) => format!("round {round} of {}", SIDES[side]),
            None => format!("the warm-up of {}", SIDES[side]),
        };
        let extension = self.arguments.capture.usual_extension();
        let trace = self.scratch.path().join("run").with_extension(extension);
        // An empty trace would leave the run before it in its place.
        _ = fs::remove_file(&trace);
        let recorded = self.record(self.commands[side], &trace, &name);
        let summary = recorded.and_then(|()| saved::summarise(&trace, &name, &self.question));
        if let Some(folder) = &self.arguments.keep
            && trace.exists()
        {
            let kept = match (&summary, round) {
                (Ok(_), Some(round)) => {
                    folder.join(SIDES[side]).join(format!("{ROUND_PREFIX}{round:04}"))
                }
                (Ok(_), None) => return summary,
                (Err(_), _) => folder.join("failed"),
            };
            let kept = kept.with_extension(extension);
            fs::rename(&trace, &kept)?;
            if summary.is_err() {
                say(format_args!("Kept the trace of {name} as {}", kept.display()));
                say(open::hint(&kept.to_string_lossy()));
            }
        }
        summary
    }

    fn record(&mut self, script: &OsString, trace: &Path, name: &str) -> Result {
        // It has no name, so nothing that the command prints outlives us.
        let output = tempfile::tempfile_in(&self.scratch)?;
        let words = child::shell_words(script);
        let mut command = self.launcher.command(&words);
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output.try_clone()?);
        let request =
            RequestArguments::to_file(trace, self.arguments.capture.clone(), self.secrets);
        self.launcher.forget_open_spans();
        let started = request.start(&mut self.launcher.client, Mode::Streaming, false, &words)?;
        let outcome = self.launcher.run(command, started, request.output_file())?;

        if outcome.was_interrupted || self.launcher.late_signal().is_some() {
            return Err(format!("interrupted in {name}").into());
        }
        if outcome.status != 0 {
            let mask = self.secrets.mask();
            say_last_lines(output, &mask)?;
            return Err(format!(
                "{name} failed with status {}: {}",
                outcome.status,
                mask.text(&script.to_string_lossy())
            )
            .into());
        }
        let report = outcome.report?;
        if let Some(error) = report.error {
            return Err(error.into());
        }
        if report.is_empty && !self.question.asks_about_memory() {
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

fn say_last_lines(mut output: File, mask: &Mask) -> Result {
    output.rewind()?;
    let mut last_lines = std::collections::VecDeque::new();
    for line in BufReader::new(output).split(b'\n') {
        if last_lines.len() == SHOWN_OUTPUT_LINES {
            last_lines.pop_front();
        }
        last_lines.push_back(line?);
    }
    for line in &last_lines {
        say(mask.text(&String::from_utf8_lossy(line)));
    }
    Ok(())
}
