//! The names of functions, in real programs of each language, with no flag but `--sample`.

use std::{fs, ops::RangeInclusive, path::Path, process::Command};

use serde_json::Value;

use super::{
    machine::{Need, Runtime, lacks},
    processes::{Process, World, printed},
    sampling::HOT,
};
use crate::{
    files::cases::{fixture, row},
    samples::{Sample, UNSAMPLED, samples},
    trace::Trace,
};

pub fn world_with_source(source: &str) -> World {
    let world = World::new();
    world.copy(fixture("languages").join(source));
    world
}

#[track_caller]
pub fn run_shell(world: &World, command_line: &str) {
    let mut shell = world.command("sh", &["-ec", command_line]);
    let output =
        shell.env("GOCACHE", env!("CARGO_TARGET_TMPDIR").to_owned() + "/go").output().unwrap();
    assert!(output.status.success(), "{}", printed(&output));
}

pub struct Profile {
    pub summary: Value,
    pub samples: Vec<Sample>,
    /// By the command, and by `record`.
    pub printed: String,
}

impl Profile {
    /// `record` is the command line up to its subcommand's own flags.
    #[track_caller]
    pub fn by(mut record: Command, world: &World, words: &[&str]) -> Self {
        let output = record.args(["--sample", "-o", "a.json", "--"]).args(words).output().unwrap();
        assert!(output.status.success(), "{}", printed(&output));
        Self::load(world, printed(&output))
    }

    #[track_caller]
    pub fn of(world: &World, words: &[&str]) -> Self {
        Self::by(world.cli(&["record"]), world, words)
    }

    fn load(world: &World, printed: String) -> Self {
        let summary = world.json(&["summary", "a.json", "--json"]);
        Self { summary, samples: samples(&Trace::load(world.path("a.json"))), printed }
    }

    #[track_caller]
    pub fn function(&self, name: &str) -> &Value {
        row(&self.summary["functions"], name)
    }

    /// The milliseconds of CPU time in a function and those that it calls. As in a budget, time without
    /// a whole stack may be its own too. A busy virtual machine leaves a tenth of a second of that.
    #[track_caller]
    fn assert_cpu_ms(&self, name: &str, expected: RangeInclusive<u64>) {
        let functions = &self.summary["functions"];
        let least_ms = self.function(name)["totalNs"].as_u64().unwrap() / 1_000_000;
        let hides_callers = |sample: &&Sample| {
            !sample.is_waiting
                && sample.names().iter().any(|name| [UNSAMPLED, "(truncated)"].contains(name))
        };
        let hidden_ns: u64 =
            self.samples.iter().filter(hides_callers).map(|sample| sample.weight_ns).sum();
        let greatest_ms = least_ms + hidden_ns / 1_000_000;
        assert!(least_ms <= *expected.end(), "{name} has {least_ms} ms in {functions:#}");
        assert!(greatest_ms >= *expected.start(), "{name} has {greatest_ms} ms in {functions:#}");
    }

    /// The name and the location of each row.
    fn rows(&self) -> impl Iterator<Item = (&str, &str)> {
        let rows = self.summary["functions"].as_array().unwrap().iter();
        rows.map(|row| {
            (row["name"].as_str().unwrap(), row["location"].as_str().unwrap_or_default())
        })
    }

    /// The first name is the hottest function's. `location` is how its location ends.
    #[track_caller]
    fn assert_hottest(&self, names: &[&str], location: &str) {
        let hottest = self.summary["functions"]
            .as_array()
            .unwrap()
            .iter()
            .find(|row| row["name"] != "(kernel)" && row["name"] != UNSAMPLED)
            .unwrap();
        assert_eq!(hottest["name"], names[0], "{:#}", self.summary["functions"]);
        assert!(hottest["location"].as_str().unwrap().ends_with(location), "{hottest}");
        let mut stacks: Vec<_> = self.samples.iter().map(Sample::names).collect();
        stacks.retain(|stack| stack[0] == names[0]);
        let whole_count = stacks.iter().filter(|stack| *stack == names).count();
        assert!(whole_count > stacks.len() / 2, "{stacks:?}");
    }
}

/// `FILE:LINE` for the line of a fixture that begins with `start`.
fn place_of(file: &str, start: &str) -> String {
    let text = fs::read_to_string(fixture("languages").join(file)).unwrap();
    format!("{file}:{}", 1 + text.lines().position(|line| line.starts_with(start)).unwrap())
}

fn with_perf_trampolines(world: &World, python: &str) -> Profile {
    let script = format!("{python} -X perf planted.py 10 & wait; echo /tmp/perf-$!.map >map");
    let profile = Profile::of(world, &["sh", "-c", &script]);
    // The user asked for this map, so it is left.
    fs::remove_file(fs::read_to_string(world.path("map")).unwrap().trim()).unwrap();
    profile
}

fn first_and_last(runtime: Runtime) -> Vec<String> {
    let mut programs = runtime.programs();
    if programs.len() > 2 {
        programs.drain(1..programs.len() - 1);
    }
    programs
}

#[test]
fn python_has_its_functions_and_lines() {
    if lacks(Need::Sampling) {
        return;
    }
    let world = world_with_source("planted.py");
    for python in Runtime::Python.programs() {
        let profile = Profile::of(&world, &["sh", "-c", &format!("{python} planted.py 20; true")]);
        profile.assert_hottest(
            &["compute", "main", "<module>", "(root)"],
            &place_of("planted.py", "def compute"),
        );
        let line = place_of("planted.py", "        total +=");
        let mut innermost = profile.samples.iter().map(|sample| &sample.frames[0]);
        assert!(innermost.any(|frame| format!("planted.py:{}", frame["currentLine"]) == line));

        let probe = "import sys; sys.activate_stack_trampoline";
        if world.command(&python, &["-c", probe]).output().unwrap().status.success() {
            let profile = with_perf_trampolines(&world, &python);
            profile.assert_hottest(&["compute", "main", "<module>", "(root)"], "planted.py");
            let is_mixed = |stack: Vec<&str>| {
                stack.contains(&"nap") && stack.iter().any(|name| name.ends_with("nanosleep"))
            };
            assert!(profile.samples.iter().map(Sample::names).any(is_mixed));
        }
    }
}

#[test]
fn short_threads_and_forks_of_python_have_their_functions() {
    if lacks(Need::Sampling) {
        return;
    }
    let script = "import multiprocessing, sys, threading, time
def job():
    until = time.thread_time() + 0.04
    while time.thread_time() < until: sum(range(2000))
time.sleep(1)
for _ in range(15):
    worker = eval(sys.argv[1])(target=job)
    worker.start()
    worker.join()";
    let world = World::new();
    for python in first_and_last(Runtime::Python) {
        for kind in ["threading.Thread", "multiprocessing.get_context('fork').Process"] {
            let profile = Profile::of(&world, &[&python, "-c", script, kind]);
            let job = profile.function("job");
            assert!(job["totalNs"].as_u64() > Some(300_000_000), "{python}, {kind}: {job}");
        }
    }
}

#[test]
fn a_python_that_runs_already_is_named_by_its_pid() {
    if lacks(Need::Sampling) || lacks(Need::Root) {
        return;
    }
    let world = world_with_source("planted.py");
    let Some(python) = Runtime::Python.programs().pop() else { return };
    let python = Process::start(&mut world.command(python, &["planted.py", "20"]));
    let printed = world.succeed(&["record", "--pid", &python.pid().to_string(), "-o", "a.json"]);
    let profile = Profile::load(&world, printed);
    profile.assert_hottest(
        &["compute", "main", "<module>", "(root)"],
        &place_of("planted.py", "def compute"),
    );
}

#[test]
fn free_threaded_python_has_one_notice_whose_remedy_works() {
    if lacks(Need::Sampling) {
        return;
    }
    let world = world_with_source("planted.py");
    for python in Runtime::FreeThreadedPython.programs() {
        let script = format!("{python} planted.py 3; {python} planted.py 3");
        let printed = Profile::of(&world, &["sh", "-c", &script]).printed;
        assert_eq!(printed.matches("Notice").count(), 1, "{printed}");
        assert!(printed.contains("it is a free-threaded build"), "{printed}");

        if cfg!(target_arch = "x86_64") {
            let profile = with_perf_trampolines(&world, &python);
            profile.assert_hottest(&["compute", "main", "<module>", "(root)"], "planted.py");
        }
    }
}

#[test]
fn node_has_its_functions_and_leaves_no_files() {
    if lacks(Need::Sampling) {
        return;
    }
    for node in Runtime::Node.programs() {
        let world = world_with_source("planted.js");
        let script = r#"echo "$$ $NODE_OPTIONS" >seen; exec "$0" planted.js 20"#;
        let mut record = world.cli(&["record"]);
        record.env("NODE_OPTIONS", "--no-warnings");
        let profile = Profile::by(record, &world, &["sh", "-c", script, &node]);
        profile.assert_hottest(
            &["compute", "main", "(anonymous)", "(root)"],
            &(place_of("planted.js", "function compute") + ":17"),
        );
        let seen = fs::read_to_string(world.path("seen")).unwrap();
        let (pid, options) = seen.split_once(' ').unwrap();
        assert!(options.contains("--no-warnings"), "{options}");
        assert!(!Path::new(&format!("/tmp/perf-{pid}.map")).exists());
        assert_eq!(world.files(""), ["a.json", "planted.js", "seen"]);

        let untouched = Profile::by(
            world.cli(&["record", "--no-runtime-setup"]),
            &world,
            &[&node, "planted.js", "20"],
        );
        assert_eq!(
            untouched.printed.matches("--perf-basic-prof").count(),
            1,
            "{}",
            untouched.printed
        );
        assert!(untouched.function("(unknown)")["selfPercent"].as_f64() > Some(20.0));
    }
}

#[test]
fn a_loop_that_node_compiles_while_it_runs_stays_its_function() {
    if lacks(Need::Sampling) {
        return;
    }
    let world = world_with_source("hot_loop.js");
    for node in Runtime::Node.programs() {
        Profile::of(&world, &[&node, "hot_loop.js"]).assert_cpu_ms("looper", 400..=600);
    }
}

#[test]
fn two_functions_on_one_line_of_a_script_are_two_rows() {
    if lacks(Need::Sampling) {
        return;
    }
    let world = world_with_source("one_line.js");
    for node in Runtime::Node.programs() {
        let profile = Profile::of(&world, &[&node, "one_line.js"]);
        let rows = profile.summary["functions"].as_array().unwrap().iter();
        let is_on_line =
            |row: &&Value| row["location"].as_str().is_some_and(|at| at.contains("one_line.js:2"));
        let times: Vec<_> =
            rows.filter(is_on_line).map(|row| row["totalNs"].as_f64().unwrap()).collect();
        assert_eq!(times.len(), 2, "{:#}", profile.summary["functions"]);
        assert!((1.5..6.0).contains(&(times[0] / times[1])), "{times:?}");
    }
}

#[test]
fn java_has_its_methods_whether_it_ends_first_or_the_recording_does() {
    if lacks(Need::Sampling) || lacks(Need::Program("javac")) {
        return;
    }
    let world = world_with_source("Planted.java");
    run_shell(&world, "javac -Xlint -Werror Planted.java");
    for java in Runtime::Java.programs() {
        let script = r#"echo /tmp/perf-$$.map >map; exec "$0" Planted 20"#;
        let profile = Profile::of(&world, &["sh", "-c", script, &java]);
        profile.assert_hottest(&["Planted.compute()", "(root)"], "");
        assert!(!Path::new(fs::read_to_string(world.path("map")).unwrap().trim()).exists());

        let daemon = world.daemon_with(&["--", &java, "Planted", "100000"]);
        let mut client = daemon.connect();
        crate::client::eventually(|| {
            client.call("Tracing.start", serde_json::json!({ "traceConfig": { "enableSampling": true }, "bufferUsageReportingInterval": 50 }));
            client.wait_for("Tracing.bufferUsage");
            samples(&client.end()).iter().any(|sample| sample.names()[0] == "Planted.compute()")
        });
        daemon.process.signal(rustix::process::Signal::TERM);
        { daemon }.process.wait();
    }
}

#[test]
fn a_jvm_that_is_asked_for_a_large_map_has_all_its_names() {
    if lacks(Need::Sampling) || lacks(Need::Program("javac")) {
        return;
    }
    let Some(java) = Runtime::Java.programs().pop() else { return };
    let world = world_with_source("Formatting.java");
    run_shell(&world, "javac -Xlint -Werror Formatting.java");
    let profile = Profile::of(&world, &[&java, "Formatting"]);
    let count = |is_wanted: fn(&&str) -> bool| {
        profile.samples.iter().filter(|sample| sample.names().iter().any(is_wanted)).count()
    };
    let unknown = count(|name| *name == "(unknown)");
    let named = count(|name| name.starts_with("java.util."));
    assert!(named > 20 * unknown, "{named} samples have names, and {unknown} lack some");
}

#[test]
fn stripped_go_has_its_functions_and_their_callers() {
    if lacks(Need::Sampling) {
        return;
    }
    let world = world_with_source("planted.go");
    for go in Runtime::Go.programs() {
        run_shell(&world, &format!("'{go}' build -ldflags='-s -w' planted.go"));
        let names = ["main.compute", "main.callsCompute", "main.main", "(root)"];
        // On ARM64 it goes by frame pointers, and so misses the caller of a function that has no frame.
        if cfg!(target_arch = "x86_64") {
            Profile::of(&world, &["./planted", "10"])
                .assert_hottest(&names, &place_of("planted.go", "func compute"));
        }
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn go_that_calls_c_has_its_names_and_the_c_has_its_go_callers() {
    if lacks(Need::Sampling) {
        return;
    }
    let world = world_with_source("cgo.go");
    for go in Runtime::Go.programs() {
        for flags in ["", "-ldflags='-s -w'", "-ldflags='-s -w' -buildmode=pie"] {
            println!("{go} {flags}");
            run_shell(&world, &format!("CGO_ENABLED=1 CC=cc '{go}' build {flags} cgo.go"));
            let profile = Profile::of(&world, &["./cgo"]);
            profile.assert_cpu_ms("main.mix", 240..=360);
            profile.assert_cpu_ms("main.inC", 240..=360);
            profile.assert_cpu_ms("main.withoutFramePointers", 180..=360);
            profile.assert_cpu_ms("main.main", 720..=1080);
            let stacks: Vec<_> = profile.samples.iter().map(Sample::names).collect();
            let count = |names: &[&str]| {
                stacks.iter().filter(|stack| names.iter().all(|name| stack.contains(name))).count()
            };
            assert!(count(&["(waiting: sleep)", "main.asleepInC", "main.main"]) > 0);
            if flags.is_empty() {
                let right = count(&["count_long", "main.callLong"]);
                let wrong = count(&["count_long", "main.callShort"]);
                assert!(right > 5 * wrong, "{right} have the right caller, and {wrong} another's");
            }
        }
    }
}

#[test]
fn rusts_inlined_functions_have_their_own_rows_and_names_with_only_line_tables() {
    if lacks(Need::Sampling) {
        return;
    }
    let world = world_with_source("closures.rs");
    let compile = |level| {
        run_shell(
            &world,
            &format!("rustc --edition=2024 -O -Dwarnings -Cdebuginfo={level} closures.rs"),
        )
    };
    let own_rows = || {
        let profile = Profile::of(&world, &["./closures"]);
        let rows = profile.rows().filter(|(_, location)| location.contains("closures.rs"));
        let mut names: Vec<_> = rows.map(|(name, _)| name.to_owned()).collect();
        names.sort();
        names
    };
    let names = [
        "Cart::count",
        "Stock::count",
        "both",
        "both::{{closure}}",
        "both::{{closure}}",
        "main",
        "parse",
        "parse::{{closure}}",
        "render",
        "render::{{closure}}",
        "routes::order::{{closure}}",
        "routes::pay::{{closure}}",
        "routes::ship::{{closure}}",
    ];
    // Whole debug information has the compiler's own names.
    for level in ["full", "line-tables-only"] {
        compile(level);
        assert_eq!(own_rows(), names.map(|name| format!("closures::{name}")), "{level}");
    }

    let called_at = |call| format!("{{async_fn#0}} called at {}", place_of("closures.rs", call));
    let (pay, ship) = (called_at("        pay()"), called_at("        ship()"));
    fs::write(world.path("closures.rs"), "fn changed() {}").unwrap();
    let found = own_rows();
    for name in ["closures::parse::{closure#0}", "closures::render::{closure#0}", &pay, &ship] {
        assert!(found.iter().any(|found| found == name), "no {name} in {found:#?}");
    }
}

#[test]
fn optimised_c_is_named_wherever_its_debug_information_is() {
    if lacks(Need::Sampling) {
        return;
    }
    let world = world_with_source("planted.c");
    let compile =
        "cc -O2 -g -Wall -Wextra -Werror -pthread -fno-asynchronous-unwind-tables planted.c";
    let separate = "objcopy --only-keep-debug a.out a.debug; strip a.out; objcopy --add-gnu-debuglink=a.debug a.out";
    for after in [
        "true",
        "objcopy --compress-debug-sections=zlib a.out",
        "objcopy --compress-debug-sections=zstd a.out",
        separate,
    ] {
        run_shell(&world, &format!("{compile}; {after}"));
        let profile = Profile::of(&world, &["./a.out", "4"]);
        profile.assert_hottest(&["compute", "main", "(root)"], "");
        assert!(
            profile.function("compute")["location"].as_str().unwrap().contains("planted.c:"),
            "{after}"
        );
    }

    let embed = "objcopy --only-keep-debug a.out mini; xz mini; strip a.out; objcopy --add-section .gnu_debugdata=mini.xz a.out";
    if !lacks(Need::Program("xz")) {
        run_shell(&world, &format!("cc -O2 -pthread planted.c; {embed}"));
        Profile::of(&world, &["./a.out", "4"])
            .assert_hottest(&["compute", "main", "(root)"], "a.out");
    }

    run_shell(&world, &format!("{compile} -s"));
    let stripped = Profile::of(&world, &["./a.out", "16"]);
    let mut names =
        stripped.summary["functions"].as_array().unwrap().iter().map(|row| &row["name"]);
    assert_eq!(names.find(|name| *name != UNSAMPLED).unwrap(), "a.out+?");
    assert!(
        stripped.printed.contains("in a.out, have no names. That code has no symbols"),
        "{}",
        stripped.printed
    );
}

#[test]
fn an_inlined_function_has_a_frame_and_the_runtime_has_none_unless_asked() {
    if lacks(Need::Sampling) {
        return;
    }
    let world = World::new();
    let words = [HOT.to_str().unwrap(), "planted", "3"];
    let stacks = |profile: &Profile| {
        let stacks =
            profile.samples.iter().map(Sample::names).filter(|stack| stack[0] == "hot::compute");
        stacks.map(|stack| stack.join(" ")).collect::<Vec<_>>()
    };
    let folded = stacks(&Profile::of(&world, &words));
    assert!(folded.len() > 10, "{folded:?}");
    for stack in folded {
        assert!(stack.contains("hot::main"), "{stack}");
        assert!(!stack.contains("std::"), "{stack}");
    }
    let whole = stacks(&Profile::by(world.cli(&["record", "--all-frames"]), &world, &words));
    assert!(
        whole
            .iter()
            .any(|stack| stack.contains("std::rt::lang_start") && stack.ends_with("_start (root)")),
        "{whole:?}"
    );
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_jits_code_is_named_wherever_it_is_and_whenever_its_map_is_written() {
    if lacks(Need::Sampling) {
        return;
    }
    let world = world_with_source("jit.c");
    run_shell(&world, "cc -O1 -Wall -Wextra -Werror jit.c");
    for mode in ["private", "shared", "memfd", "stale", "late"] {
        let profile = Profile::of(&world, &["./a.out", mode]);
        fs::remove_file(profile.printed.lines().find(|line| line.ends_with(".map")).unwrap())
            .unwrap();
        profile.assert_hottest(&["countdown", "main", "(root)"], "");
    }
}

#[test]
fn a_program_that_runs_from_memory_is_named() {
    if lacks(Need::Sampling) {
        return;
    }
    // Its file can be opened only while it runs, so it must outlast the sampler's first look.
    let script = "import os, sys
file = os.memfd_create('hot')
os.write(file, open(sys.argv[1], 'rb').read())
os.execve(file, ['hot', 'split', '500'], {})";
    let Some(python) = Runtime::Python.programs().into_iter().next() else { return };
    let profile = Profile::of(&World::new(), &[&python, "-c", script, HOT.to_str().unwrap()]);
    assert!(profile.function("hot::heavy")["selfPercent"].as_f64() > Some(50.0));
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_32_bit_program_leaves_a_notice() {
    let world = World::new();
    let source = r#"void _start(void) { for (volatile int n = 0; n < 300000000; n++); __asm__("int $0x80" :: "a"(1), "b"(0)); }"#;
    fs::write(world.path("a.c"), source).unwrap();
    run_shell(&world, "cc -m32 -nostdlib -static a.c");
    if lacks(Need::Sampling) || lacks(Need::Running(&world.path("a.out"))) {
        return;
    }
    let profile = Profile::of(&world, &["./a.out"]);
    assert!(profile.printed.contains("32-bit code"), "{}", profile.printed);
}
