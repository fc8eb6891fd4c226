//! Starts daemons and producers, and kills them when the test ends.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::SocketAddr,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Child, ChildStdout, Command, ExitStatus, Output, Stdio},
    sync::LazyLock,
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::{
    client::{Client, eventually},
    files::cases::fixture,
};
pub use crate::{
    programs::{CLI, example, printed},
    world::World,
};

pub const NOBODY: u32 = 65_534;
/// The system's, which any user can run.
pub const PYTHON: &str = "/usr/bin/python3";
pub static PRODUCER: LazyLock<PathBuf> = LazyLock::new(|| example("producer"));
pub static ALLOCATOR: LazyLock<PathBuf> = LazyLock::new(|| example("allocator"));
pub static SHOP: LazyLock<PathBuf> = LazyLock::new(|| example("shop"));
pub static REQUESTS: LazyLock<PathBuf> = LazyLock::new(|| example("requests"));
static SLOW_DISK: LazyLock<PathBuf> =
    LazyLock::new(|| example("slow_disk").with_file_name("libslow_disk.so"));

/// The ways to start what only Linux has.
impl World {
    pub fn open_to_everyone(&self) {
        fs::set_permissions(self.path(""), fs::Permissions::from_mode(0o1777)).unwrap();
    }

    pub fn daemon(&self) -> Daemon {
        self.daemon_with(&[])
    }

    pub fn daemon_with(&self, arguments: &[&str]) -> Daemon {
        Daemon::start(self.cli(&["serve", "--port", "0"]).args(arguments))
    }

    /// To a writer, a limit on the size of files is a disk that fills.
    pub fn daemon_with_small_disk(&self) -> Daemon {
        self.daemon_with_ulimit("-f 1000", &["--lossless"])
    }

    pub fn daemon_with_ulimit(&self, limit: &str, arguments: &[&str]) -> Daemon {
        let script = format!(r#"ulimit {limit}; exec "$0" serve --port 0 "$@""#);
        Daemon::start(self.command("sh", &["-c", &script, CLI]).args(arguments))
    }

    pub fn daemon_with_slow_disk(&self, arguments: &[&str]) -> Daemon {
        let mut command = self.cli(&["serve", "--port", "0"]);
        Daemon::start(command.args(arguments).env("LD_PRELOAD", &*SLOW_DISK))
    }

    /// By another process, or else a fork elsewhere in the tests could leave the copy busy.
    pub fn copy(&self, program: impl AsRef<Path>) -> PathBuf {
        assert!(self.command("cp", &[]).arg(program.as_ref()).arg(".").status().unwrap().success());
        self.path(program.as_ref().file_name().unwrap())
    }

    /// Compiles a C program among the fixtures, and gives its path.
    #[track_caller]
    pub fn compile(&self, source: &str, flags: &[&str]) -> String {
        let source = fixture(source);
        let program = self.path(source.file_stem().unwrap());
        let mut compiler = self.command("cc", &["-O2", "-g", "-pthread", "-o"]);
        let output = compiler.arg(&program).arg(source).args(flags).output().unwrap();
        assert!(output.status.success(), "{}", printed(&output));
        program.to_str().unwrap().into()
    }

    pub fn producer(&self, target: &str) -> Process {
        self.producer_with(&[target])
    }

    pub fn producer_with(&self, arguments: &[&str]) -> Process {
        Process::start_producer(&mut self.command(&*PRODUCER, arguments))
    }

    /// Runs `record` on a producer that obeys these commands, one on each line. It may fail.
    pub fn record_producer(&self, flags: &[&str], commands: &str) -> Output {
        let mut record = self.cli(&["record"]);
        record.args(flags).args(["--", "sh", "-c", r#"echo "$1" | "$0""#]);
        record.arg(&*PRODUCER).arg(commands).output().unwrap()
    }
}

pub struct Process {
    child: Child,
    stdout: BufReader<ChildStdout>,
    stderr: NamedTempFile,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let stderr = NamedTempFile::new().unwrap();
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr.reopen().unwrap());
        let mut child = command.spawn().unwrap();
        Self { stdout: BufReader::new(child.stdout.take().unwrap()), child, stderr }
    }

    /// Starts a command that runs the producer, and waits until that is ready.
    #[track_caller]
    pub fn start_producer(command: &mut Command) -> Self {
        let mut producer = Self::start(command);
        assert_eq!(producer.answer(), "done", "{}", producer.stderr());
        producer
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn tell(&mut self, command: &str) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{command}").unwrap();
    }

    pub fn answer(&mut self) -> String {
        let mut line = String::new();
        self.stdout.read_line(&mut line).unwrap();
        line.trim_end().into()
    }

    pub fn ask(&mut self, command: &str) -> String {
        self.tell(command);
        self.answer()
    }

    #[track_caller]
    pub fn run(&mut self, command: &str) {
        assert_eq!(self.ask(command), "done");
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(self.stderr.path()).unwrap()
    }

    /// Waits for a line on stderr that contains `text`.
    #[track_caller]
    pub fn logged(&self, text: &str) -> String {
        let find = || self.stderr().lines().find(|line| line.contains(text)).map(String::from);
        eventually(|| find().is_some());
        find().unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Returns whether it was.
    pub fn signal_if_running(&mut self, signal: Signal) -> bool {
        let is_running = self.child.try_wait().unwrap().is_none();
        if is_running {
            self.signal(signal);
        }
        is_running
    }

    /// Returns once every thread has stopped.
    pub fn freeze(&self) {
        self.signal(Signal::STOP);
        eventually(|| self.threads("status").iter().all(|status| status.contains("T (stopped)")));
    }

    /// Kills it at a moment when the condition holds. It is frozen while that is checked.
    #[track_caller]
    pub fn kill_when(&self, mut condition: impl FnMut() -> bool) {
        eventually(|| {
            self.freeze();
            let holds = condition();
            self.signal(if holds { Signal::KILL } else { Signal::CONT });
            holds
        });
    }

    /// The file of this name in `/proc`, for each thread.
    pub fn threads(&self, file: &str) -> Vec<String> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.pid())).unwrap();
        threads
            .filter_map(|thread| fs::read_to_string(thread.ok()?.path().join(file)).ok())
            .collect()
    }

    pub fn resident_megabytes(&self) -> u64 {
        self.status().vmrss.unwrap() >> 10
    }

    pub fn peak_megabytes(&self) -> u64 {
        self.status().vmhwm.unwrap() >> 10
    }

    fn status(&self) -> procfs::process::Status {
        procfs::process::Process::new(self.pid().cast_signed()).unwrap().status().unwrap()
    }

    /// Returns once it has computed for this many more hundredths of a second.
    pub fn wait_for_cpu_ticks(&self, ticks: u64) {
        let user_time = |stat: &String| stat.split(' ').nth(13).unwrap().parse::<u64>().unwrap();
        let total = || self.threads("stat").iter().map(user_time).sum::<u64>();
        let before = total();
        eventually(|| total() > before + ticks);
    }

    /// Leaves its input open.
    pub fn wait(&mut self) -> ExitStatus {
        eventually(|| self.child.try_wait().unwrap().is_some());
        self.child.try_wait().unwrap().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

pub struct Daemon {
    pub process: Process,
    pub url: String,
}

impl Daemon {
    pub fn start(command: &mut Command) -> Self {
        let process = Process::start(command);
        process.logged("Programs join at");
        let url = process.stderr().lines().next().unwrap().replace("DevTools listening on ", "");
        Self { process, url }
    }

    pub fn host(&self) -> &str {
        self.url.split('/').nth(2).unwrap()
    }

    pub fn address(&self) -> SocketAddr {
        self.host().parse().unwrap()
    }

    pub fn port(&self) -> &str {
        self.host().rsplit(':').next().unwrap()
    }

    pub fn connect(&self) -> Client {
        Client::connect(&self.url)
    }

    /// A client whose trace of everything has begun.
    pub fn record(&self) -> Client {
        self.record_with(json!({}))
    }

    pub fn record_with(&self, params: Value) -> Client {
        let mut client = self.connect();
        client.call("Tracing.start", params);
        client
    }

    #[track_caller]
    pub fn wait_for_producers(&self, count: usize) {
        let mut client = self.connect();
        eventually(|| {
            client.call("Inventory.getProviders", json!({}))["providers"].as_array().unwrap().len()
                == count
        });
    }
}
