//! Knows a test program from any other, and works out which tests it ran.

use std::{
    env,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    process::{Command, ExitStatus, Stdio},
};

use foldhash::HashSet;

use super::log::{Log, LoggedThread};
use crate::{
    model::suite::PASSED,
    sources::suite::{SuiteNews, SuiteSubject},
};

/// The standard harness reads this variable, so its programs hold the name.
const SIGN_OF_HARNESS: &[u8] = b"RUST_TEST_THREADS";
const FAILED: &str = "failed";
/// So many fit in one line of the pipe.
const MAX_THREADS_OF_A_TEST: usize = 256;

pub(super) struct Harness {
    program: PathBuf,
    arguments: Vec<OsString>,
    /// nextest runs each test in a process of its own.
    only_test: Option<String>,
}

impl Harness {
    /// Another runner may come before the program. Gives nothing unless tests are about to run.
    pub fn of(words: &[OsString]) -> Option<Self> {
        let is_built_for_tests =
            |word: &OsString| Path::new(word).parent().is_some_and(|it| it.ends_with("deps"));
        let (program, arguments) =
            words[words.iter().position(is_built_for_tests)?..].split_first()?;
        if arguments.iter().any(|word| word == "--list" || word == "--bench") {
            return None;
        }
        let exact = arguments.iter().skip_while(|word| *word != "--exact").nth(1);
        let only_test = env::var_os("NEXTEST").and(exact).map(|name| name.to_string_lossy().into());
        let has_standard_harness =
            || Some(memchr::memmem::find(&fs::read(program).ok()?, SIGN_OF_HARNESS).is_some());
        (only_test.is_some() || has_standard_harness()?).then(|| Self {
            program: program.into(),
            arguments: arguments.into(),
            only_test,
        })
    }

    pub fn runs_one_test(&self) -> bool {
        self.only_test.is_some()
    }

    pub fn tests(&self, log: &Log, status: ExitStatus) -> Vec<SuiteNews> {
        let file = self.root_file();
        let program_name = self.program_name(Path::new(&file));
        let news = |name: &str, status: &str, threads, start_ns, end_ns| {
            let attempt =
                env::var("NEXTEST_ATTEMPT").ok().and_then(|number| number.parse::<u32>().ok());
            let (title, retry) =
                (format!("{program_name}::{name}"), attempt.unwrap_or(1).saturating_sub(1));
            let subject = SuiteSubject::Test {
                title,
                file: file.clone(),
                line: 0,
                status: status.into(),
                retry,
            };
            SuiteNews { pid: log.pid, threads, start_ns, end_ns, subject }
        };
        if let Some(name) = &self.only_test {
            let status = if status.success() { PASSED } else { FAILED };
            return vec![news(name, status, Vec::new(), log.time_ns.start, log.time_ns.end)];
        }
        // The harness starts a thread for each test in the order of its list, and gives it the test's name.
        let threads = log
            .threads
            .iter()
            .filter(|thread| thread.creator == log.pid && !thread.name.is_empty());
        let tests: Vec<_> = self.names().into_iter().zip(threads).collect();
        if !tests.iter().all(|(name, thread)| name.as_bytes().starts_with(&thread.name)) {
            return Vec::new();
        }
        let output = String::from_utf8_lossy(&log.output);
        let failures = output
            .rsplit_once("\nfailures:\n")
            .map(|(_, list)| list.lines().map(str::trim).collect::<HashSet<_>>());
        let news_of = |(name, thread): &(String, &LoggedThread)| {
            let status = match &failures {
                _ if status.success() => PASSED,
                Some(failures) if failures.contains(name.as_str()) => FAILED,
                Some(_) => PASSED,
                None => "unknown",
            };
            let end_ns = thread.end_ns.unwrap_or(log.time_ns.end);
            news(name, status, own_threads(log, thread, end_ns), thread.start_ns, end_ns)
        };
        tests.iter().map(news_of).collect()
    }

    /// The tests that these arguments run, in order. There are none if that order is random.
    fn names(&self) -> Vec<String> {
        let has =
            |flag: &str| self.arguments.iter().any(|word| word.to_string_lossy().starts_with(flag));
        if has("--shuffle") || env::var_os("RUST_TEST_SHUFFLE").is_some() {
            return Vec::new();
        }
        let list = |flags: &[&str]| -> Vec<String> {
            let mut command = Command::new(&self.program);
            let output = command.args(flags).args(&self.arguments).stdin(Stdio::null()).output();
            let text = String::from_utf8_lossy(&output.map(|it| it.stdout).unwrap_or_default())
                .into_owned();
            text.lines()
                .filter_map(|line| line.strip_suffix(": test").or(line.strip_suffix(": benchmark")))
                .map(String::from)
                .collect()
        };
        let mut names = list(&["--list"]);
        if !has("--ignored") && !has("--include-ignored") {
            let ignored: HashSet<_> = list(&["--list", "--ignored"]).into_iter().collect();
            names.retain(|name| !ignored.contains(name));
        }
        names
    }

    /// As in nextest's names, a package's library, its binaries and its other tests are told apart.
    fn program_name(&self, root_file: &Path) -> String {
        // Cargo names the program after its crate, and adds a hash.
        let file_name = self.program.file_name().unwrap_or_default().to_string_lossy();
        let crate_name = file_name.rsplit_once('-').map_or(&*file_name, |(name, _)| name);
        let package = env::var("CARGO_PKG_NAME").unwrap_or_default();
        if root_file.ends_with("src/main.rs") || root_file.iter().any(|part| part == "bin") {
            format!("{package}::bin/{crate_name}")
        } else if package.replace('-', "_") == crate_name {
            package
        } else {
            format!("{package}::{crate_name}")
        }
    }

    /// The compiler lists a program's source files beside it, the crate's root first.
    fn root_file(&self) -> String {
        let list = fs::read_to_string(self.program.with_extension("d")).unwrap_or_default();
        list.split_once(": ")
            .and_then(|(_, files)| files.split_whitespace().next())
            .unwrap_or_default()
            .into()
    }
}

/// A test's thread, and those that it started and that ended with it. One that lives on may serve other tests.
fn own_threads(log: &Log, test: &LoggedThread, end_ns: u64) -> Vec<u32> {
    let mut own = vec![test.tid];
    for thread in &log.threads {
        if thread.end_ns.is_some_and(|ns| (test.start_ns..=end_ns).contains(&ns))
            && own.contains(&thread.creator)
        {
            own.push(thread.tid);
        }
    }
    own.truncate(MAX_THREADS_OF_A_TEST);
    own
}
